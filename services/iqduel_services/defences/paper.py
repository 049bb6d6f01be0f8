"""The defence paper's cascade: reconstruction error, then KL, then restoration."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq, rms, to_iq, unit_power
from iqduel_services.defences.policy import Classify, CleanFrames, Findings, Policy, ScreenSettings
from iqduel_services.defences.scores import (
    NORMS,
    kl_divergence,
    reconstruction_errors,
    spectrum_summary,
)
from iqduel_services.defences.thresholds import Scored, Thresholds, ThresholdTable
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.layers import frame_rms
from iqduel_services.models.model import Model
from iqduel_services.target import Goal

MAX_REFINEMENTS = 10
_REFINEMENT_STEP = 0.05


class _Limits(NamedTuple):
    norm: int
    """Its position in `NORMS`."""
    error: ThresholdTable
    kl: ThresholdTable


class PaperPolicy(Policy):
    name = "paper"
    routes = 2
    takes_norm = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._reconstruct = Compiled(self._reconstruction)
        self._kl = Compiled(kl_divergence)
        self._restore = Compiled(self._restoration)

    def thresholds(self, options: ScreenSettings) -> _Limits:
        """Each stage gets half of the false alarms, so together they stay within the rate."""
        if (norm := options.norm or "linf") not in NORMS:
            raise InvalidInput(f"unknown norm {norm!r}; choose from {', '.join(NORMS)}")
        error, kl = (self._stored(self.name, score) for score in (norm, "kl"))
        if not 2 * kl.rates[0] <= options.false_alarm <= kl.rates[-1]:
            raise InvalidInput(
                f"the paper policy is calibrated for false_alarm {2 * kl.rates[0]:g} to "
                f"{kl.rates[-1]:g}; got {options.false_alarm:g}"
            )
        each = options.false_alarm / 2
        return _Limits(NORMS.index(norm), error.at(each), kl.at(each))

    def screen(self, samples: Array, classify: Classify, options: ScreenSettings) -> Findings:
        limits = self.thresholds(options)
        errors, kl, *conditions = self._measure(samples, classify)
        error, classes = errors[:, limits.norm], conditions[1]
        max_error, max_kl = (table.of(*conditions) for table in limits[1:])
        by_gradient = ~(error <= max_error)
        by_optimization = ~by_gradient & ~(kl <= max_kl)

        restored = samples.copy()
        if by_optimization.any():
            attacked = samples[by_optimization]
            repaired = from_iq(self._restore(to_iq(unit_power(attacked))))
            restored[by_optimization] = repaired * rms(attacked)
            classes[by_optimization] = classify(to_iq(restored[by_optimization])).argmax(1)
        return Findings(
            flagged=by_gradient | by_optimization,
            rejected=by_gradient,
            unfamiliar=np.zeros_like(by_gradient),
            by_optimization=by_optimization,
            restored=restored,
            classes=classes,
            scores={
                "suspicion": np.maximum(error / max_error, kl / np.maximum(max_kl, 1e-12)) - 1,
                "reconstruction_error": error,
                "kl": kl,
            },
        )

    def margins(
        self, iq: tf.Tensor, classify: Classify, goal: Goal, thresholds: _Limits, route: int
    ) -> Sequence[tf.Tensor]:
        amplitude = frame_rms(iq)
        reconstruction, errors, noise_level = self._reconstruction(iq / amplitude)
        logits = classify(iq)
        kl = kl_divergence(logits, classify(reconstruction * amplitude))
        conditions = noise_level, tf.argmax(logits, 1, tf.int32)
        max_error, max_kl = (tf.maximum(t.of(*conditions), 0) + 1e-6 for t in thresholds[1:])
        # As log ratios, steep enough to stand beside logits.
        kept = 10 * tf.math.log(max_error / errors[:, thresholds.norm])
        unflagged = tf.math.log(max_kl / (kl + 1e-6))
        if route:  # Be flagged by the second stage, and restored to a wrong class.
            restored = self._restoration(iq / amplitude) * amplitude
            return kept, -unflagged, goal.margin(classify(restored))
        return kept, unflagged, goal.margin(logits)

    def calibrate(self, classifier: FastClassifier, clean: CleanFrames) -> dict[str, Any]:
        errors, kl, *conditions = in_batches(
            lambda samples: self._measure(samples, classifier.logits), clean.samples
        )
        scores = {"kl": kl, **dict(zip(NORMS, errors.T, strict=True))}
        if self.name in self._calibration:
            # The paper's thresholds ignore the noise level, but a capture speaks only for its own.
            edges, calibration = self._stored("learned").edges, dict(self._calibration[self.name])
            for key, score in scores.items():
                old = self._stored(self.name, key).regrouped(edges)
                calibration[key] = self._updated(old, Scored(score, *conditions), clean.capture)
            return {self.name: calibration}

        encode = Compiled(lambda iq: tf.nn.moments(self._networks["encoder"](iq), axes=1))
        means, variances = in_batches(encode, to_iq(unit_power(clean.samples)))
        prior = means.mean(0), variances.mean(0) + means.var(0)
        calibration = {
            **{key: asdict(Thresholds.calibrate(score)) for key, score in scores.items()},
            "latent_prior": [moment.tolist() for moment in prior],
            "max_latent_kl": float(np.quantile(_gaussian_kl(means, variances, *prior), 0.95)),
        }
        return {self.name: calibration}

    def _measure(self, samples: Array, classify: Classify) -> tuple[Array, ...]:
        """Each frame's errors, KL divergence, noise level and class."""
        reconstruction, errors, noise_level = self._reconstruct(to_iq(unit_power(samples)))
        reconstruction = reconstruction * rms(samples)[..., None].astype(np.float32)
        logits, other = np.split(classify(np.concatenate([to_iq(samples), reconstruction])), 2)
        return errors, self._kl(logits, other), noise_level, logits.argmax(1)

    def _reconstruction(self, iq: tf.Tensor) -> tuple[tf.Tensor, ...]:
        reconstruction = self._networks["hybrid"](iq)
        errors = reconstruction_errors(iq, reconstruction)
        return reconstruction, errors, spectrum_summary(iq).noise_level

    def _restoration(self, iq: tf.Tensor) -> tf.Tensor:
        """Algorithm 3: nudge each latent code towards the clean prior until it is near enough."""
        calibration = self._calibration[self.name]
        prior = tf.unstack(tf.constant(calibration["latent_prior"]))
        latent = self._networks["encoder"](iq)
        scale = _REFINEMENT_STEP * latent.shape[1] * prior[1]  # The same step at any code size.
        for _ in range(MAX_REFINEMENTS):
            with tf.GradientTape() as tape:
                tape.watch(latent)
                divergence = _gaussian_kl(*tf.nn.moments(latent, axes=1), *prior)
            too_far = divergence[:, None, None] > calibration["max_latent_kl"]
            latent -= tf.where(too_far, scale * tape.gradient(divergence, latent), 0.0)
        return self._networks["decoder"](latent)


def _gaussian_kl(
    mean: tf.Tensor, variance: tf.Tensor, prior_mean: tf.Tensor, prior_variance: tf.Tensor
) -> tf.Tensor:
    ratio = variance / prior_variance + 0.01
    shift = tf.square(mean - prior_mean) / prior_variance
    return tf.reduce_sum(ratio + shift - 1 - tf.math.log(ratio), axis=-1) / 2
