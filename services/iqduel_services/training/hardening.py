"""Trains a copy of a classifier under attack, and measures what that costs and buys."""

from typing import NamedTuple

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Frames
from iqduel_services.attacks.perturber import Perturber
from iqduel_services.attacks.table import make_attack
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model, copy_of
from iqduel_services.models.programs.program import holds_program
from iqduel_services.target import Ensemble
from iqduel_services.training.adversarial import train_under_attack
from iqduel_services.training.classifier import with_accuracy
from iqduel_services.training.fit import Run
from iqduel_services.training.sources import FrameSource

_ATTACKED_SAMPLES = 1 << 17
_MIN_ATTACKED_FRAMES = 200


class Robustness(NamedTuple):
    """Accuracies on the same frames."""

    frames: int
    clean: float
    noise: float
    attacked: float
    """Under `auto`."""


def harden(run: Run, model: Model, source: FrameSource, steps: int, psr_db: float) -> Model:
    """The old guard was trained for the old weights, so the result has none."""
    network = copy_of(model.classifier)
    # Its owner may have frozen some layers for fine-tuning.
    for layer in () if holds_program(network) else network._flatten_layers():
        layer.trainable = True
    if not network.trainable_weights:
        raise InvalidInput(
            "the model's weights are constants in its graph, so it cannot be trained"
        )
    train_under_attack(run, "hardening", network, source, steps, psr_db)
    recipe = {k: v for k, v in model.card.recipe.items() if k not in ("witness", "guard_steps")}
    recipe["hardened"] = {"steps": steps, "psr_db": psr_db, "seed": run.seed}
    hardened = Model(model.card, network, {}, model.training_fingerprints)
    return with_accuracy(hardened.with_card(recipe=recipe, thresholds={}), source.held_out)


def robustness(model: Model, frames: Frames, psr_db: float) -> Robustness:
    """On a sample of the frames from 0 dB up or, if there are none, of all."""
    frames = frames.from_0_db()
    rows = np.random.default_rng(0).permutation(len(frames))
    frames = frames[rows[: max(_ATTACKED_SAMPLES // frames.frame_length, _MIN_ATTACKED_FRAMES)]]
    classifier = FastClassifier(model)

    def accuracy_under(attack: str) -> float:
        attacker = Perturber(make_attack(attack, psr_db=psr_db), Ensemble(classifier))
        outcomes = attacker.run_all(frames.samples, frames.labels)
        return float(np.mean([not outcome.succeeded for outcome in outcomes]))

    clean = classifier.accuracy(frames.samples, frames.labels)
    return Robustness(len(frames), clean, accuracy_under("noise"), accuracy_under("auto"))
