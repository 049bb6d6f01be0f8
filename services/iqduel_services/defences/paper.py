"""The defence paper's cascade: reconstruction error, then KL, then restoration."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq, rms, to_iq, unit_power
from iqduel_services.defences.scores import NORMS, kl_divergence, reconstruction_errors
from iqduel_services.defences.screening import Classify, Options, Screening
from iqduel_services.defences.thresholds import Thresholds
from iqduel_services.models.compiled import Compiled

MAX_REFINEMENTS = 10
_REFINEMENT_STEP = 0.05


class PaperPolicy:
    """`calibration` is what `calibrate` returned; only that method works without it."""

    def __init__(self, networks: Mapping[str, keras.Model], calibration: dict[str, Any]) -> None:
        self._networks = networks
        self._calibration = calibration
        self._reconstruct = Compiled(self._reconstruction)
        self._kl = Compiled(kl_divergence)
        self._restore = Compiled(self._restoration)

    def check(self, options: Options) -> None:
        self._thresholds(options)

    def screen(self, samples: Array, classify: Classify, options: Options) -> Screening:
        max_error, max_kl = self._thresholds(options)
        errors, kl, logits = self._measure(samples, classify)
        error = errors[:, NORMS.index(options.norm)]
        by_gradient = ~(error <= max_error)
        by_optimization = ~by_gradient & ~(kl <= max_kl)

        restored, classes = samples.copy(), logits.argmax(1)
        if by_optimization.any():
            attacked = samples[by_optimization]
            repaired = from_iq(self._restore(iq=to_iq(unit_power(attacked))))
            restored[by_optimization] = repaired * rms(attacked)
            classes[by_optimization] = classify(to_iq(restored[by_optimization])).argmax(1)
        return Screening(
            flagged=by_gradient | by_optimization,
            rejected=by_gradient,
            unfamiliar=np.zeros_like(by_gradient),
            by_optimization=by_optimization,
            restored=restored,
            classes=classes,
            scores={
                "suspicion": np.maximum(error / max_error, kl / max(max_kl, 1e-12)) - 1,
                "reconstruction_error": error,
                "kl": kl,
            },
        )

    def calibrate(self, batches: list[Array], classify: Classify) -> dict[str, Any]:
        """Thresholds and the latent prior, from batches of clean frames."""
        measured = [self._measure(samples, classify) for samples in batches]
        errors, kl, _ = map(np.concatenate, zip(*measured, strict=True))
        encode = Compiled(lambda iq: tf.nn.moments(self._networks["encoder"](iq), axes=1))
        moments = [encode(iq=to_iq(unit_power(samples))) for samples in batches]
        means, variances = map(np.concatenate, zip(*moments, strict=True))
        prior = means.mean(0), variances.mean(0) + means.var(0)
        return {
            "kl": asdict(Thresholds.calibrate(kl)),
            **{norm: asdict(Thresholds.calibrate(errors[:, i])) for i, norm in enumerate(NORMS)},
            "latent_prior": [moment.tolist() for moment in prior],
            "max_latent_kl": float(np.quantile(_gaussian_kl(means, variances, *prior), 0.95)),
        }

    def _thresholds(self, options: Options) -> tuple[float, float]:
        """Each stage gets half of the false alarms, so together they stay within the rate."""
        if options.norm not in NORMS:
            raise InvalidInput(f"unknown norm {options.norm!r}; choose from {', '.join(NORMS)}")
        error, kl = (Thresholds(**self._calibration[score]) for score in (options.norm, "kl"))
        if not 2 * kl.rates[0] <= options.false_alarm <= kl.rates[-1]:
            raise InvalidInput(
                f"the paper policy is calibrated for false_alarm {2 * kl.rates[0]:g} to "
                f"{kl.rates[-1]:g}; got {options.false_alarm:g}"
            )
        return error.at(options.false_alarm / 2).item(), kl.at(options.false_alarm / 2).item()

    def _measure(self, samples: Array, classify: Classify) -> tuple[Array, Array, Array]:
        reconstruction, errors = self._reconstruct(iq=to_iq(unit_power(samples)))
        reconstruction = reconstruction * rms(samples)[..., None].astype(np.float32)
        logits, other = np.split(classify(np.concatenate([to_iq(samples), reconstruction])), 2)
        return errors, self._kl(logits=logits, other_logits=other), logits

    def _reconstruction(self, iq: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        reconstruction = self._networks["hybrid"](iq)
        return reconstruction, reconstruction_errors(iq, reconstruction)

    def _restoration(self, iq: tf.Tensor) -> tf.Tensor:
        """Algorithm 3: nudge each latent code towards the clean prior until it is near enough."""
        prior = tf.unstack(tf.constant(self._calibration["latent_prior"]))
        latent = self._networks["encoder"](iq)
        scale = _REFINEMENT_STEP * latent.shape[1] * prior[1]  # The same step at any code size.
        for _ in range(MAX_REFINEMENTS):
            with tf.GradientTape() as tape:
                tape.watch(latent)
                divergence = _gaussian_kl(*tf.nn.moments(latent, axes=1), *prior)
            too_far = divergence[:, None, None] > self._calibration["max_latent_kl"]
            latent -= tf.where(too_far, scale * tape.gradient(divergence, latent), 0.0)
        return self._networks["decoder"](latent)


def _gaussian_kl(
    mean: tf.Tensor, variance: tf.Tensor, prior_mean: tf.Tensor, prior_variance: tf.Tensor
) -> tf.Tensor:
    ratio = variance / prior_variance + 0.01
    shift = tf.square(mean - prior_mean) / prior_variance
    return tf.reduce_sum(ratio + shift - 1 - tf.math.log(ratio), axis=-1) / 2
