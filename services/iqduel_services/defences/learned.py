"""The default policy: only a frame whose label the witness disputes is examined and restored.

The witness is a second classifier, trained under attack. An attacker who has a copy must move both
networks towards one wrong label, and the witness is hard to move.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import special

from iqduel.frames import Array, from_iq, rms, to_iq
from iqduel_services.defences import witness
from iqduel_services.defences.policy import Classify, CleanFrames, Findings, Policy, ScreenSettings
from iqduel_services.defences.restoration import MIN_TRUST, Examination
from iqduel_services.defences.scores import kl_divergence
from iqduel_services.defences.thresholds import Scored, ThresholdTable
from iqduel_services.defences.witness import Testimony
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.frozen import frozen
from iqduel_services.models.inference import FastClassifier, with_features
from iqduel_services.models.model import Model
from iqduel_services.target import Goal

UNDISPUTED = -1.25
"""A doubt of at most this always passes: the witness itself favours the label, by 3.5 to 1."""
_DETECTOR = 2.0, -3.5
"""The most that the detector adds to the doubt, and its bias, unless the card states its own.

It adds only so much, since an attacker with a copy can silence it.
"""
_MAX_FAINTNESS = 0.5
"""How far the witness may prefer an empty channel to a label.

An attack on an empty channel looks just like a faint signal. So a frame past this limit gets no
label, and is `unfamiliar` unless it is flagged for other reasons.
"""
_CLEAN_BUT_UNFAMILIAR, _FOR_BURSTS = 0.002, 0.005
"""The second is higher because the front end also delivers fragments, which no class describes."""
_QUIET_ALARM = 0.1
_NEVER = -1e4


class _Hearing(NamedTuple):
    testimony: Testimony
    classes: tf.Tensor
    """The classifier's."""
    doubt: tf.Tensor
    novelty: tf.Tensor
    faintness: tf.Tensor


class _Appraisal(NamedTuple):
    classes: tf.Tensor
    faintness: tf.Tensor
    doubt: tf.Tensor
    """The witness's about the restored class, from the frame as it came."""
    optimization: tf.Tensor
    trust: tf.Tensor
    """Log odds that the restored class is right."""
    kl: tf.Tensor


class LearnedPolicy(Policy):
    name = "learned"
    routes = 2

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._witness = with_features(self._networks["witness"])
        self._restorer = frozen(self._networks["restorer"])
        self._leeway = np.array(self._calibration["leeway"], np.float32)
        self._detector_weight, self._detector_bias = self._calibration.get("detector", _DETECTOR)
        self._rare_share = _FOR_BURSTS if model.card.lobe_share else _CLEAN_BUT_UNFAMILIAR
        self._hear, self._examine = Compiled(self._hearing), Compiled(self._examination)
        self._finish = Compiled(partial(witness.finished, self._witness))
        self._appraise = Compiled(self._appraisal)

    @classmethod
    def fits(cls, model: Model) -> bool:
        return model.card.has_witness

    def thresholds(self, options: ScreenSettings) -> ThresholdTable:
        return self._stored(self.name).at(options.false_alarm)

    def screen(self, samples: Array, classify: Classify, options: ScreenSettings) -> Findings:
        logits = classify(iq := to_iq(samples))
        heard = in_batches(self._hear, iq, logits)
        threshold = self.thresholds(options).of(heard.testimony.noise_level, heard.classes)
        suspicion = heard.doubt - UNDISPUTED
        novelty = heard.novelty - self._calibration["novelty"]
        disputed = np.flatnonzero(~(suspicion <= 0) | options.all_scores)
        if disputed.size:
            examined, _, score = self._examine(*_rows((iq, logits, heard), disputed))
            own, excess = suspicion[disputed], score - threshold[disputed]
            suspicion[disputed] = np.where(own <= 0, own, np.minimum(own, excess))
        flagged = ~(suspicion <= 0) & ~(novelty > 0)
        novelty = np.where(flagged, novelty, np.maximum(novelty, heard.faintness))

        restored, classes = np.empty_like(samples), heard.classes.copy()
        error, kl, trust, doubt, optimization = np.full((5, len(samples)), np.nan, np.float32)
        if (wanted := flagged[disputed] | options.all_scores).any():
            rows, examined = disputed[wanted], _rows(examined, wanted)
            restored[rows] = from_iq(self._finish(examined)) * rms(samples[rows]).astype(np.float32)
            after = classify(to_iq(restored[rows]))
            found = self._appraise(_rows(heard.testimony, rows), examined, logits[rows], after)
            error[rows], kl[rows], trust[rows] = (
                examined.error,
                found.kl,
                special.expit(found.trust),
            )
            doubt[rows] = np.where(found.faintness > 0, np.inf, found.doubt)
            optimization[rows] = found.optimization
            classes[flagged] = found.classes[flagged[rows]]
        believed = doubt <= np.maximum(threshold + self._leeway[classes], UNDISPUTED)
        return Findings(
            flagged=flagged,
            rejected=flagged & ~(believed & (trust >= MIN_TRUST)),
            unfamiliar=novelty > 0,
            by_optimization=optimization > 0,
            restored=restored,
            classes=classes,
            scores={
                "suspicion": suspicion,
                "novelty": novelty,
                "reconstruction_error": error,
                "kl": kl,
                "trust": trust,
            },
        )

    def leanings(self, iq: Array) -> Array:
        no_logits = np.zeros((len(iq), self._class_count), np.float32)
        return in_batches(self._hear, iq, no_logits).testimony.logits + self._leeway

    def margins(
        self, iq: tf.Tensor, classify: Classify, goal: Goal, thresholds: ThresholdTable, route: int
    ) -> Sequence[tf.Tensor]:
        logits = classify(iq)
        heard = self._hearing(iq, logits)
        testimony, familiar = heard.testimony, self._calibration["novelty"] - heard.novelty
        aim = goal.towards_likeliest(testimony.logits + self._leeway)
        if not route:
            heard = heard._replace(classes=aim.classes, doubt=testimony.doubt(aim.classes))
        threshold = thresholds.of(testimony.noise_level, heard.classes)
        examined, alarm, score = self._examination(iq, logits, heard)
        limit = tf.maximum(threshold + tf.gather(self._leeway, aim.classes), UNDISPUTED)
        room = limit - testimony.doubt(aim.classes)
        believed = tf.minimum(room, -self._faintness(testimony, aim.classes))
        if not route:  # Be misclassified without being flagged.
            # The score is flat where the alarm is loud, and its inverse is steep where there is
            # no room. So each form covers one side of a quiet alarm.
            undisputed, quiet = UNDISPUTED - heard.doubt, float(special.logit(_QUIET_ALARM))
            spare = room - self._detector_weight * tf.sigmoid(tf.minimum(alarm, quiet))
            share = tf.clip_by_value(room / self._detector_weight, _QUIET_ALARM, 1 - 1e-3)
            silenced = tf.math.log(share / (1 - share)) - alarm
            return (
                aim.margin(logits),
                tf.minimum(believed, tf.maximum(spare, undisputed)),
                tf.minimum(familiar, tf.maximum(silenced, undisputed)),
            )
        suspicion = tf.minimum(heard.doubt - UNDISPUTED, score - threshold)
        # Be restored to a wrong class and trusted, or else be wrong already if not flagged.
        after = classify(witness.finished(self._witness, examined))
        trusted = self._appraisal(testimony, examined, logits, after).trust - special.logit(
            MIN_TRUST
        )
        noticed = tf.maximum(goal.margin(logits), suspicion)
        return aim.margin(after), believed, tf.minimum(familiar, trusted), noticed

    def calibrate(self, classifier: FastClassifier, clean: CleanFrames) -> dict[str, Any]:
        """What counts as unfamiliar is set once: new thresholds teach no new signals."""

        def measure(iq: Array) -> tuple[Scored, Array]:
            heard = self._hear(iq, logits := classifier.logits(iq))
            counts = heard.doubt > UNDISPUTED
            score = np.where(
                counts, self._examine(iq, logits, heard)[2], UNDISPUTED - self._leeway.max()
            )
            return Scored(score, heard.testimony.noise_level, heard.classes), heard.novelty

        scored, novelty = in_batches(measure, to_iq(clean.samples))
        rare = max(0.0, float(np.quantile(novelty, 1 - self._rare_share)))
        max_novelty = self._calibration.get("novelty", rare)
        thresholds = self._calibrated(self.name, scored, clean, novelty <= max_novelty)
        return {self.name: thresholds, "novelty": max_novelty}

    def _hearing(self, iq: tf.Tensor, logits: tf.Tensor) -> _Hearing:
        testimony, classes = witness.testify(self._witness, iq), tf.argmax(logits, 1, tf.int32)
        novelty = self._networks["novelty"](testimony.features)[:, 0]
        faintness = self._faintness(testimony, classes)
        return _Hearing(testimony, classes, testimony.doubt(classes), novelty, faintness)

    def _faintness(self, testimony: Testimony, classes: tf.Tensor) -> tf.Tensor:
        """Positive where the frame is too faint for those labels to be accepted."""
        own = tf.gather(testimony.logits, classes, batch_dims=1)
        empty = self._calibration["empty"]
        if empty is None:
            return tf.fill(tf.shape(own), _NEVER)
        return tf.where(classes == empty, _NEVER, testimony.logits[:, empty] - own - _MAX_FAINTNESS)

    def _examination(
        self, iq: tf.Tensor, logits: tf.Tensor, heard: _Hearing
    ) -> tuple[Examination, tf.Tensor, tf.Tensor]:
        """Also gives the detector's logit, and the score that the thresholds are for."""
        examined = witness.restore(self._restorer, iq, heard.testimony)
        features = witness.dispute_features(heard.testimony, examined, logits, heard.classes)
        alarm = self._networks["detector"](features)[:, 0] + self._detector_bias
        doubt = heard.doubt - tf.gather(self._leeway, heard.classes)
        return examined, alarm, doubt + self._detector_weight * tf.sigmoid(alarm)

    def _appraisal(
        self, testimony: Testimony, examined: Examination, logits: tf.Tensor, after: tf.Tensor
    ) -> _Appraisal:
        features = witness.appraisal_features(testimony, examined, logits, after)
        optimization, trust = tf.unstack(self._networks["appraiser"](features), axis=1)
        classes, kl = tf.argmax(after, 1, tf.int32), kl_divergence(logits, after)
        faintness = self._faintness(testimony, classes)
        return _Appraisal(classes, faintness, testimony.doubt(classes), optimization, trust, kl)


def _rows(arrays: Any, rows: Array) -> Any:
    return tf.nest.map_structure(lambda array: array[rows], arrays)
