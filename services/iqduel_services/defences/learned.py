"""The default policy: restore every frame, and learn from what changes whether it was attacked."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from iqduel.frames import Array, from_iq, rms, to_iq
from iqduel_services.defences.scores import (
    flatness,
    kl_divergence,
    reconstruction_errors,
    spectrogram,
    top_gap,
)
from iqduel_services.defences.screening import Classify, Options, Screening
from iqduel_services.defences.thresholds import Thresholds
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.frozen import frozen
from iqduel_services.models.layers import frame_rms
from iqduel_services.models.model import Model

MIN_TRUST = 0.2
"""A flagged frame is rejected when its restored class is less likely than this to be right."""


class Examination(NamedTuple):
    """What the samples alone show, before the classifier is asked."""

    restored: tf.Tensor
    opinion: tf.Tensor
    clues: tf.Tensor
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
    restored, context, opinion = restorer(iq)
    errors = reconstruction_errors(iq, restored)
    cells = spectrogram(iq) + 1e-6
    level = tf.math.log(cells)
    spread = [tf.reduce_mean(shape, (1, 2)) for shape in (tf.sqrt(cells), tf.square(cells))]
    clues = [
        tf.math.log(tf.concat([errors, tf.stack(spread, 1), tf.reduce_mean(cells, 1)], 1) + 1e-6),
        tf.reduce_mean(level, 1),
        tf.reduce_mean(level, (1, 2))[:, None],
        context,
    ]
    return Examination(restored, opinion, tf.concat(clues, 1), flatness(cells), errors[:, 1])


def all_clues(
    clues: tf.Tensor, opinion: tf.Tensor, logits: tf.Tensor, restored_logits: tf.Tensor
) -> tf.Tensor:
    """The detector's input: the frame's clues, three predictions, and how far they agree."""
    views = logits, restored_logits, opinion
    pairs = (logits, restored_logits), (logits, opinion), (restored_logits, opinion)
    columns = [tf.math.log(kl_divergence(a, b) + 1e-4) for a, b in pairs]
    columns += [tf.reduce_sum(tf.nn.softmax(a) * tf.nn.softmax(b), 1) for a, b in pairs]
    columns += [tf.math.log(top_gap(z) + 0.01) for z in views]
    predictions = [tf.asinh(tf.nn.log_softmax(z)) for z in views]
    return tf.concat([clues, tf.stack(columns, 1), *predictions, logits], 1)


class LearnedPolicy:
    def __init__(self, model: Model) -> None:
        self.thresholds = Thresholds(**model.card.thresholds["learned"])
        self._max_novelty = model.card.thresholds["novelty"]
        self._restorer = frozen(model.guard["restorer"])
        self._detector = model.guard["detector"]

    def check(self, options: Options) -> None:
        self.thresholds.check(options.false_alarm)

    def screen(self, samples: Array, classify: Classify, options: Options) -> Screening:
        iq = to_iq(samples)
        seen = self._examine(iq=iq)
        restored = from_iq(seen.restored) * rms(samples).astype(np.float32)
        logits, restored_logits = np.split(classify(np.concatenate([iq, to_iq(restored)])), 2)
        judged = self._judge(
            clues=seen.clues,
            opinion=seen.opinion,
            noise_level=seen.noise_level,
            logits=logits,
            restored_logits=restored_logits,
            thresholds=self.thresholds.at(options.false_alarm),
        )
        unfamiliar = judged.novelty > 0
        flagged = ~(judged.excess <= 0) & ~unfamiliar
        trust = (1 + np.tanh(judged.trust / 2)) / 2
        return Screening(
            flagged=flagged,
            rejected=flagged & ~(trust >= MIN_TRUST),
            unfamiliar=unfamiliar,
            by_optimization=judged.optimization > 0,
            restored=restored,
            classes=np.where(flagged, restored_logits.argmax(1), logits.argmax(1)),
            scores={
                "suspicion": judged.excess,
                "reconstruction_error": seen.error,
                "kl": judged.kl,
                "trust": trust,
                "novelty": judged.novelty,
            },
        )

    def assess(
        self, iq: tf.Tensor, classify: Callable[[tf.Tensor], tf.Tensor], thresholds: tf.Tensor
    ) -> tuple[Judgement, tf.Tensor, tf.Tensor]:
        """`screen` as one differentiable graph: the judgement, logits and restored logits."""
        seen = examine(self._restorer, iq)
        logits, restored_logits = classify(iq), classify(seen.restored)
        judged = self.judge(
            seen.clues, seen.opinion, seen.noise_level, logits, restored_logits, thresholds
        )
        return judged, logits, restored_logits

    def judge(
        self,
        clues: tf.Tensor,
        opinion: tf.Tensor,
        noise_level: tf.Tensor,
        logits: tf.Tensor,
        restored_logits: tf.Tensor,
        thresholds: tf.Tensor,
    ) -> Judgement:
        findings = self._detector(all_clues(clues, opinion, logits, restored_logits))
        attacked, optimization, trust, novelty = tf.unstack(findings, axis=1)
        group = tf.searchsorted(tf.constant([*self.thresholds.edges, np.inf]), noise_level)
        excess = attacked - tf.gather(thresholds, group)
        kl = kl_divergence(logits, restored_logits)
        return Judgement(excess, optimization, trust, novelty - self._max_novelty, kl)

    @cached_property
    def _examine(self) -> Compiled:
        return Compiled(lambda iq: examine(self._restorer, iq))

    @cached_property
    def _judge(self) -> Compiled:
        return Compiled(self.judge)
