"""The default policy of a stored guard that has no witness.

It restores every frame, and a detector learns from what changes whether it was attacked.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import special

from iqduel.frames import Array, from_iq, rms, to_iq
from iqduel_services.defences.policy import Classify, CleanFrames, Findings, Policy, ScreenSettings
from iqduel_services.defences.restoration import MIN_TRUST, Examination, detector_features, examine
from iqduel_services.defences.scores import kl_divergence
from iqduel_services.defences.thresholds import Scored, ThresholdTable
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.frozen import frozen
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.layers import frame_rms
from iqduel_services.models.model import Model
from iqduel_services.target import Goal


class _Judgement(NamedTuple):
    scored: Scored
    """Of the detector's logit."""
    optimization: tf.Tensor
    trust: tf.Tensor
    """Log odds that the restored frame's class is right."""
    novelty: tf.Tensor
    """Positive makes the frame unfamiliar."""
    kl: tf.Tensor


class DetectorPolicy(Policy):
    name = "learned"
    routes = 2

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._restorer = frozen(self._networks["restorer"])
        self._examine, self._judge = Compiled(self._examination), Compiled(self._judgement)

    @classmethod
    def fits(cls, model: Model) -> bool:
        return not model.card.has_witness

    def thresholds(self, options: ScreenSettings) -> ThresholdTable:
        return self._stored(self.name).at(options.false_alarm)

    def screen(self, samples: Array, classify: Classify, options: ScreenSettings) -> Findings:
        examined, restored, restored_logits, judged = self._measure(samples, classify)
        excess = self.thresholds(options).excess(judged.scored)
        unfamiliar, trust = judged.novelty > 0, special.expit(judged.trust)
        flagged = ~(excess <= 0) & ~unfamiliar
        return Findings(
            flagged=flagged,
            rejected=flagged & ~(trust >= MIN_TRUST),
            unfamiliar=unfamiliar,
            by_optimization=judged.optimization > 0,
            restored=restored,
            classes=np.where(flagged, restored_logits.argmax(1), judged.scored.classes),
            scores={
                "suspicion": excess,
                "reconstruction_error": examined.error,
                "kl": judged.kl,
                "trust": trust,
                "novelty": judged.novelty,
            },
        )

    def margins(
        self, iq: tf.Tensor, classify: Classify, goal: Goal, thresholds: ThresholdTable, route: int
    ) -> Sequence[tf.Tensor]:
        examined = self._examination(iq)
        logits, restored_logits = classify(iq), classify(examined.restored)
        judged = self._judgement(examined, logits, restored_logits)
        fooled, familiar = goal.margin(logits), -judged.novelty
        excess = thresholds.excess(judged.scored)
        if route:  # Be misclassified without being flagged.
            return fooled, familiar, -excess
        # Be restored to a wrong class and trusted, or else be wrong already if not flagged.
        trusted = judged.trust - special.logit(MIN_TRUST)
        return tf.maximum(fooled, excess), familiar, goal.margin(restored_logits), trusted

    def calibrate(self, classifier: FastClassifier, clean: CleanFrames) -> dict[str, Any]:
        judged = in_batches(lambda x: self._measure(x, classifier.logits)[-1], clean.samples)
        return {self.name: self._calibrated(self.name, judged.scored, clean, judged.novelty <= 0)}

    def _measure(
        self, samples: Array, classify: Classify
    ) -> tuple[Examination, Array, Array, _Judgement]:
        examined = self._examine(iq := to_iq(samples))
        restored = from_iq(examined.restored) * rms(samples).astype(np.float32)
        logits, restored_logits = np.split(classify(np.concatenate([iq, to_iq(restored)])), 2)
        judged = self._judge(examined._replace(restored=None), logits, restored_logits)
        return examined, restored, restored_logits, judged

    def _examination(self, iq: tf.Tensor) -> Examination:
        iq = iq * tf.math.reciprocal(frame_rms(iq))
        return examine(iq, self._restorer(iq))

    def _judgement(
        self, examined: Examination, logits: tf.Tensor, restored_logits: tf.Tensor
    ) -> _Judgement:
        found = self._networks["detector"](detector_features(examined, logits, restored_logits))
        attacked, optimization, trust, novelty = tf.unstack(found, axis=1)
        scored = Scored(attacked, examined.noise_level, tf.argmax(logits, 1, tf.int32))
        kl = kl_divergence(logits, restored_logits)
        return _Judgement(scored, optimization, trust, novelty - self._calibration["novelty"], kl)
