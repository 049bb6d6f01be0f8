"""A loaded version as the perturbation service holds it, with all that is compiled for it."""

from functools import cached_property

from iqduel.errors import NotFound
from iqduel_services.attacks.attack import Attack
from iqduel_services.defences.guard import Guard
from iqduel_services.defences.guarded import Guarded
from iqduel_services.defences.policy import ScreenSettings
from iqduel_services.models.folder import load_model
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.version import Version
from iqduel_services.target import Ensemble, Target


class Attackable:
    def __init__(self, version: Version) -> None:
        self._name, self._model = version.name, load_model(version.extras)
        self.classifier = FastClassifier(self._model)
        self.bare = Ensemble(self.classifier)

    def target(self, attack: Attack) -> Target:
        if not attack.against_guard:
            return self.bare
        given = attack.false_alarm
        options = ScreenSettings() if given is None else ScreenSettings(given)
        return Guarded(self.bare, self._guard.policy(attack.policy, options), options)

    @cached_property
    def _guard(self) -> Guard:
        if not self._model.card.thresholds:
            raise NotFound(f"{self._name} has no guard to aim at")
        return Guard(self._model)
