"""A model's guard: every policy, by name."""

from typing import Any

from iqduel.errors import InvalidInput, NotFound
from iqduel_services.defences import (
    detector,
    learned,
    paper,
)
from iqduel_services.defences.policy import CleanFrames, Policy, ScreenSettings
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model

POLICIES: tuple[type[Policy], ...] = (
    learned.LearnedPolicy,
    detector.DetectorPolicy,
    paper.PaperPolicy,
)
"""The first is the default."""


class Guard:
    """Safe across threads."""

    def __init__(self, model: Model) -> None:
        self._thresholds = model.card.thresholds
        self._policies = {policy.name: policy(model) for policy in POLICIES if policy.fits(model)}

    def policy(self, name: str | None, options: ScreenSettings) -> Policy:
        """Raises unless it can screen with `options`."""
        name = name or POLICIES[0].name
        if name not in self._policies:
            raise InvalidInput(f"unknown policy {name!r}; choose from {', '.join(self._policies)}")
        if name not in self._thresholds:
            raise NotFound(f"the {name} policy has no thresholds yet: run iqduel calibrate")
        policy = self._policies[name]
        if options.norm and not policy.takes_norm:
            raise InvalidInput(f"norm has no effect on the {name} policy")
        policy.thresholds(options)
        return policy

    def calibrate(self, classifier: FastClassifier, clean: CleanFrames) -> dict[str, Any]:
        """New `thresholds` for the card."""
        entries = (policy.calibrate(classifier, clean) for policy in self._policies.values())
        return self._thresholds | {key: value for each in entries for key, value in each.items()}
