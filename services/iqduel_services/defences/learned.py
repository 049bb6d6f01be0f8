"""The default policy: restore every frame, and learn from what changes whether it was attacked."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq, rms, to_iq, unit_power
from iqduel_services.defences.policy import Classify, CleanFrames, Findings, Policy, ScreenSettings
from iqduel_services.defences.scores import (
    flatness,
    kl_divergence,
    reconstruction_errors,
    spectrogram,
    top_gap,
)
from iqduel_services.defences.thresholds import MIN_CLEAN_FRAMES, Thresholds
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.frozen import frozen
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.layers import frame_rms
from iqduel_services.models.model import Model
from iqduel_services.target import Goal

MIN_TRUST = 0.2
"""A flagged frame is rejected when its restored class is less likely than this to be right."""
_CLEAN_BUT_UNFAMILIAR = 0.001


class Examination(NamedTuple):
    """What the samples alone show, before the classifier is asked."""

    restored: tf.Tensor
    restorer_logits: tf.Tensor
    """The restorer's own guess at the class."""
    frame_features: tf.Tensor
    noise_level: tf.Tensor
    """Spectral flatness, a blind stand-in for the SNR."""
    error: tf.Tensor


class Judgement(NamedTuple):
    excess: tf.Tensor
    """The detector's logit less its threshold: positive flags the frame."""
    optimization: tf.Tensor
    trust: tf.Tensor
    """Log odds that the restored frame's class is right."""
    novelty: tf.Tensor
    """Positive makes the frame unfamiliar."""
    kl: tf.Tensor


def examine(restorer: keras.Model, iq: tf.Tensor) -> Examination:
    iq = iq * tf.math.reciprocal(frame_rms(iq))
    restored, context, restorer_logits = restorer(iq)
    errors = reconstruction_errors(iq, restored)
    cells = spectrogram(iq) + 1e-6
    level = tf.math.log(cells)
    spread = [tf.reduce_mean(shape, (1, 2)) for shape in (tf.sqrt(cells), tf.square(cells))]
    features = [
        tf.math.log(tf.concat([errors, tf.stack(spread, 1), tf.reduce_mean(cells, 1)], 1) + 1e-6),
        tf.reduce_mean(level, 1),
        tf.reduce_mean(level, (1, 2))[:, None],
        context,
    ]
    return Examination(
        restored, restorer_logits, tf.concat(features, 1), flatness(cells), errors[:, 1]
    )


def detector_features(
    examined: Examination, logits: tf.Tensor, restored_logits: tf.Tensor
) -> tf.Tensor:
    """The frame's own features, three predictions, and how far they agree."""
    views = logits, restored_logits, examined.restorer_logits
    pairs = list(combinations(views, 2))
    columns = [tf.math.log(kl_divergence(a, b) + 1e-4) for a, b in pairs]
    columns += [tf.reduce_sum(tf.nn.softmax(a) * tf.nn.softmax(b), 1) for a, b in pairs]
    columns += [tf.math.log(top_gap(z) + 0.01) for z in views]
    predictions = [tf.asinh(tf.nn.log_softmax(z)) for z in views]
    return tf.concat([examined.frame_features, tf.stack(columns, 1), *predictions, logits], 1)


def measure(
    restorer: keras.Model, classifier: FastClassifier, iq: tf.Tensor, gain: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Unit-power frames and amplitudes to detector features, noise level and restored class."""
    examined = examine(restorer, iq)
    logits, restored_logits = (classifier.network(x * gain) for x in (iq, examined.restored))
    features = detector_features(examined, logits, restored_logits)
    return features, examined.noise_level, tf.argmax(restored_logits, axis=1)


class LearnedPolicy(Policy):
    name = "learned"
    routes = 2

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._restorer = frozen(self._networks["restorer"])
        self._examine = Compiled(partial(examine, self._restorer))
        self._judge = Compiled(self._judgement)

    def thresholds(self, options: ScreenSettings) -> Array:
        return self._thresholds.at(options.false_alarm)

    def screen(self, samples: Array, classify: Classify, options: ScreenSettings) -> Findings:
        iq = to_iq(samples)
        examined = self._examine(iq)
        restored = from_iq(examined.restored) * rms(samples).astype(np.float32)
        logits, restored_logits = np.split(classify(np.concatenate([iq, to_iq(restored)])), 2)
        judged = self._judge(
            examined._replace(restored=None), logits, restored_logits, self.thresholds(options)
        )
        unfamiliar = judged.novelty > 0
        flagged = ~(judged.excess <= 0) & ~unfamiliar
        trust = (1 + np.tanh(judged.trust / 2)) / 2
        return Findings(
            flagged=flagged,
            rejected=flagged & ~(trust >= MIN_TRUST),
            unfamiliar=unfamiliar,
            by_optimization=judged.optimization > 0,
            restored=restored,
            classes=np.where(flagged, restored_logits.argmax(1), logits.argmax(1)),
            scores={
                "suspicion": judged.excess,
                "reconstruction_error": examined.error,
                "kl": judged.kl,
                "trust": trust,
                "novelty": judged.novelty,
            },
        )

    def margins(
        self, iq: tf.Tensor, classify: Classify, goal: Goal, thresholds: Any, route: int
    ) -> Sequence[tf.Tensor]:
        examined = examine(self._restorer, iq)
        logits, restored_logits = classify(iq), classify(examined.restored)
        judged = self._judgement(examined, logits, restored_logits, thresholds)
        fooled, familiar = goal.margin(logits), -judged.novelty
        if route:  # Be misclassified without being flagged.
            return fooled, familiar, -judged.excess
        # Be restored to a wrong class and trusted, or else be wrong already if not flagged.
        trusted = judged.trust - np.log(MIN_TRUST / (1 - MIN_TRUST))
        return tf.maximum(fooled, judged.excess), familiar, goal.margin(restored_logits), trusted

    def calibrate(self, classifier: FastClassifier, clean: CleanFrames) -> dict[str, Any]:
        """What counts as unfamiliar is set once: new thresholds teach no new signals."""
        samples = np.concatenate(clean.captures)
        features, noise_level, _ = in_batches(
            Compiled(partial(measure, self._restorer, classifier)),
            to_iq(unit_power(samples)),
            rms(samples)[..., None],
        )
        scores, _, _, novelty = np.asarray(self._networks["detector"](features)).T
        rare = max(0.0, float(np.quantile(novelty, 1 - _CLEAN_BUT_UNFAMILIAR)))
        max_novelty = self._calibration.get("novelty", rare)

        familiar = novelty <= max_novelty
        if familiar.sum() < MIN_CLEAN_FRAMES - 1:
            raise InvalidInput(
                f"calibration needs {MIN_CLEAN_FRAMES} clean frames of signals that the model "
                f"knows; got {familiar.sum()}, and {(~familiar).sum()} unfamiliar ones"
            )
        scores, noise_level = scores[familiar], noise_level[familiar]
        found = Thresholds.calibrate(scores, noise_level)
        if clean.snr_db is not None:
            found = found.evened_out(scores, noise_level, clean.snr_db[familiar])
        sizes = [len(capture) for capture in clean.captures]
        capture_of = np.repeat(np.arange(len(sizes)), sizes)[familiar]
        for capture in np.unique(capture_of) if len(sizes) > 1 else ():
            own = capture_of == capture
            found = found.raised_for(scores[own], noise_level[own])
        return {self.name: asdict(found), "novelty": max_novelty}

    def _judgement(
        self,
        examined: Examination,
        logits: tf.Tensor,
        restored_logits: tf.Tensor,
        thresholds: tf.Tensor,
    ) -> Judgement:
        found = self._networks["detector"](detector_features(examined, logits, restored_logits))
        attacked, optimization, trust, novelty = tf.unstack(found, axis=1)
        edges = tf.constant([*self._thresholds.edges, np.inf])
        excess = attacked - tf.gather(thresholds, tf.searchsorted(edges, examined.noise_level))
        kl = kl_divergence(logits, restored_logits)
        return Judgement(excess, optimization, trust, novelty - self._calibration["novelty"], kl)

    @cached_property
    def _thresholds(self) -> Thresholds:
        return Thresholds(**self._calibration[self.name])
