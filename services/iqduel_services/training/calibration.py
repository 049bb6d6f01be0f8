"""A guard's thresholds for its card, from clean frames that no network was trained on."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array, rms, to_iq, unit_power
from iqduel_services.defences.learned import all_clues, examine
from iqduel_services.defences.paper import PaperPolicy
from iqduel_services.defences.thresholds import MIN_CLEAN_FRAMES, Thresholds
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.model import Model

_CLEAN_BUT_UNFAMILIAR = 0.001


def learned_thresholds(
    model: Model, captures: Sequence[Array], snr_db: Array | None = None
) -> dict[str, Any]:
    """The rates hold in each capture by itself.

    What counts as unfamiliar is set once, after training: new thresholds do not teach the
    classifier new signals.
    """
    clean = np.concatenate(captures)
    measure = compiled_clues(model, model.guard["restorer"])
    clues, noise_level, _ = in_batches(measure, to_iq(unit_power(clean)), rms(clean)[..., None])
    scores, _, _, novelty = np.asarray(model.guard["detector"](clues)).T
    rare = max(0.0, float(np.quantile(novelty, 1 - _CLEAN_BUT_UNFAMILIAR)))
    max_novelty = model.card.thresholds.get("novelty", rare)

    familiar = novelty <= max_novelty
    if familiar.sum() < MIN_CLEAN_FRAMES - 1:
        raise InvalidInput(
            f"calibration needs {MIN_CLEAN_FRAMES} clean frames of signals that the model knows; "
            f"got {familiar.sum()}, and {(~familiar).sum()} unfamiliar ones"
        )
    learned = Thresholds.calibrate(scores[familiar], noise_level[familiar])
    if snr_db is not None:
        learned = learned.evened_out(scores[familiar], noise_level[familiar], snr_db[familiar])
    capture_of = np.repeat(np.arange(len(captures)), [len(capture) for capture in captures])
    for capture in np.unique(capture_of[familiar]) if len(captures) > 1 else ():
        own = familiar & (capture_of == capture)
        learned = learned.raised_for(scores[own], noise_level[own])
    return {"learned": asdict(learned), "novelty": max_novelty}


def paper_thresholds(model: Model, clean: Array) -> dict[str, Any]:
    batches = np.array_split(clean, len(clean) // 256 + 1)
    policy = PaperPolicy(model.guard, {})
    return {"paper": policy.calibrate(batches, lambda iq: model.logits(iq=iq))}


def compiled_clues(model: Model, restorer: keras.Model) -> Compiled:
    """Unit-power frames and their amplitudes to the clues, noise level and restored class."""

    def measure(iq: tf.Tensor, gain: tf.Tensor) -> tuple[tf.Tensor, ...]:
        seen = examine(restorer, iq)
        logits, restored_logits = (model.network(x * gain) for x in (iq, seen.restored))
        clues = all_clues(seen.clues, seen.opinion, logits, restored_logits)
        return clues, seen.noise_level, tf.argmax(restored_logits, axis=1)

    return Compiled(measure)


def in_batches(measure: Compiled, iq: Array, gain: Array) -> list[Array]:
    starts = range(0, max(len(iq), 1), 256)
    results = [measure(iq=iq[i : i + 256], gain=gain[i : i + 256]) for i in starts]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
