"""The ways in which people scale each frame before they train on it."""

from collections.abc import Callable

import keras
import tensorflow as tf
from keras import ops

from iqduel_services.models.layers import UnitPower, UnitSum, frame_rms


@keras.saving.register_keras_serializable("iqduel")
class UnitVariance(keras.layers.Layer):
    """Gives the 2N real values an RMS of 1."""

    def call(self, iq: tf.Tensor) -> tf.Tensor:
        return iq * (2**0.5 / frame_rms(iq))


@keras.saving.register_keras_serializable("iqduel")
class UnitNorm(keras.layers.Layer):
    def call(self, iq: tf.Tensor) -> tf.Tensor:
        return iq * (iq.shape[1] ** -0.5 / frame_rms(iq))


@keras.saving.register_keras_serializable("iqduel")
class UnitPeak(keras.layers.Layer):
    """Gives each frame a largest magnitude of 1."""

    def call(self, iq: tf.Tensor) -> tf.Tensor:
        iq /= frame_rms(iq)
        powers = ops.sum(ops.square(iq), axis=2, keepdims=True)
        return iq * ops.rsqrt(ops.max(powers, axis=1, keepdims=True) + 1e-20)


SCALINGS: dict[str, Callable[[], keras.layers.Layer]] = {
    "rms": UnitPower,
    "sum": UnitSum,
    "std": UnitVariance,
    "l2": UnitNorm,
    "peak": UnitPeak,
    "none": keras.layers.Identity,
}
