"""Moves a guard's thresholds to a user's clean captures, and measures what that changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iqduel.errors import BadFrame, InvalidInput
from iqduel.frames import Array, faults
from iqduel_services.attacks.perturber import Perturber
from iqduel_services.attacks.table import make_attack
from iqduel_services.defences.guard import Guard
from iqduel_services.defences.policy import CleanFrames, ScreenSettings
from iqduel_services.defences.thresholds import MIN_CLEAN_FRAMES
from iqduel_services.models.compiled import in_batches
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.target import Ensemble

ATTACK, ATTACK_PSR_DB = "pgd", -15.0
_HELD_OUT_SHARE = 0.25
_MAX_ATTACKED_FRAMES = 500


class Effect(NamedTuple):
    """Shares flagged by the default policy, at its default rate, of frames that were held out."""

    held_out_frames: int
    false_alarm_rate_before: float
    false_alarm_rate_after: float
    successful_attacks: int
    detection_rate_before: float | None
    detection_rate_after: float | None


def calibrated(model: Model, captures: Sequence[Array]) -> tuple[Model, Effect]:
    """The effect is measured with the end of each capture held out. Then all frames are used."""
    sizes = list(map(len, captures))
    clean = CleanFrames(np.concatenate(captures), np.repeat(np.arange(len(sizes)), sizes))
    if sum(sizes) < MIN_CLEAN_FRAMES:
        raise InvalidInput(f"calibration needs {MIN_CLEAN_FRAMES} clean frames; got {sum(sizes)}")
    if found := faults(clean.samples):
        raise BadFrame(*min(found.items()))
    classifier, old = FastClassifier(model), Guard(model)
    final = model.with_card(thresholds=old.calibrate(classifier, clean))

    held = np.concatenate([np.arange(n) >= n * (1 - _HELD_OUT_SHARE) for n in sizes])
    held[-1] = True
    trial = Guard(model.with_card(thresholds=old.calibrate(classifier, clean.only(~held))))
    tests = clean.samples[held]
    attacker = Perturber(make_attack(ATTACK, psr_db=ATTACK_PSR_DB), Ensemble(classifier))
    outcomes = attacker.run_all(tests[:: len(tests) // _MAX_ATTACKED_FRAMES + 1])
    attacked = np.array([outcome.samples for outcome in outcomes if outcome.succeeded])

    def flagged(guard: Guard, samples: Array) -> float:
        options = ScreenSettings()
        policy = guard.policy(None, options)
        flags = in_batches(lambda x: policy.screen(x, classifier.logits, options).flagged, samples)
        return float(flags.mean())

    before, after = (flagged(guard, attacked) if len(attacked) else None for guard in (old, trial))
    effect = Effect(
        len(tests), flagged(old, tests), flagged(trial, tests), len(attacked), before, after
    )
    return final.trained_on(clean.samples), effect
