"""Shares the false alarms among the labels, so that they are spent where they stop attacks.

A strict threshold is wasted on a label that an attacker reaches anyway, as QAM64 from QAM16.
"""

import keras
import numpy as np
import tensorflow as tf

from iqduel.frames import Array, Frames, to_iq
from iqduel_services.defences.learned import UNDISPUTED
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.inference import FastClassifier
from iqduel_services.nudge import nudged
from iqduel_services.target import Goal
from iqduel_services.training.adversarial import DEFAULT_PSR_DB

_FALSE_ALARM = 0.04
"""What is left of the default rate beside the detector's share."""
_MAX_FALSE_ALARM_A_LABEL = 0.25
_MAX_LEEWAY = 1.0
_MIN_FRAMES_A_LABEL = 100
_ATTACKED_SAMPLES = 1 << 21
_STEP_SIZES = (0.7, 0.5, 0.4, 0.3, 0.2, 0.1)
_SOFTNESS = 0.02  # In logits: a threshold must not rest on the last digits of a short attack.


def leeway(classifier: FastClassifier, witness: keras.Model, held_out: Frames) -> list[float]:
    """For each label, how much more of the witness's doubt it is allowed than the others."""
    frames, count = held_out.from_0_db(), len(classifier.card.classes)
    iq, labels = to_iq(frames.samples), classifier.predict(frames.samples).astype(np.int32)

    def doubt(iq: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
        return Goal(classes, False, None).margin(witness(iq))

    def least_doubt(iq: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
        goal = Goal(classes, True, None)
        return doubt(nudged(witness, iq, goal, DEFAULT_PSR_DB, _STEP_SIZES), classes)

    clean = in_batches(Compiled(doubt), iq, labels)
    right = np.flatnonzero(np.array(classifier.card.classes)[labels] == frames.labels)
    right = right[:: len(right) * count * frames.frame_length // _ATTACKED_SAMPLES + 1]
    aims = np.tile(np.arange(count, dtype=np.int32), len(right))
    reached = in_batches(Compiled(least_doubt), iq[right].repeat(count, 0), aims).reshape(-1, count)
    reached[np.arange(len(right)), labels[right]] = np.inf
    return share_out(clean, labels, reached).tolist()


def share_out(clean: Array, labels: Array, reached: Array) -> Array:
    """Each label's threshold, less the one that all would share.

    `clean` is the doubt about each clean frame's label. `reached`, `[frames, classes]`, is the
    least doubt that an attack can leave about each wrong class.
    """
    shared = max(float(np.quantile(clean, 1 - _FALSE_ALARM)), UNDISPUTED)
    own = {c: clean[labels == c] for c in np.unique(labels)}
    own = {c: doubts for c, doubts in own.items() if len(doubts) >= _MIN_FRAMES_A_LABEL}

    def cost(thresholds: Array, price: float) -> float:
        lost = (reached <= thresholds + _SOFTNESS).any(axis=1).sum() / max(len(reached), 1)
        return float(lost + price * np.mean(clean > thresholds[labels]))

    for price in np.geomspace(0.25, 16, 25):  # Of a false alarm, in frames lost to the attacker.
        thresholds = np.full(reached.shape[1], shared)
        for label in [*own] * 2:
            quantiles = np.quantile(own[label], np.linspace(1, 1 - _MAX_FALSE_ALARM_A_LABEL, 26))
            choices = quantiles.clip(max(shared - _MAX_LEEWAY, UNDISPUTED), shared + _MAX_LEEWAY)
            trials = np.where(np.arange(len(thresholds)) == label, choices[:, None], thresholds)
            thresholds = trials[np.argmin([cost(trial, price) for trial in trials])]
        if np.mean(clean > thresholds[labels]) <= _FALSE_ALARM:
            break
    return thresholds - shared
