"""Radio-specific Keras layers. Frames are float32 `[batch, samples, 2]`, I then Q."""

from typing import Any

import keras
import tensorflow as tf


def frame_rms(iq: tf.Tensor) -> tf.Tensor:
    """Root mean power of each frame, `[batch, 1, 1]`, at any amplitude that float32 holds."""
    peak = tf.stop_gradient(tf.reduce_max(tf.abs(iq), axis=(1, 2), keepdims=True)) + 1e-35
    mean_square = tf.reduce_mean(tf.square(iq / peak), axis=(1, 2), keepdims=True)
    return peak * tf.sqrt(2 * mean_square + 1e-12)


def to_complex(iq: tf.Tensor) -> tf.Tensor:
    return tf.complex(*tf.unstack(iq, axis=-1))


def to_real(samples: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.math.real(samples), tf.math.imag(samples)], axis=-1)


def rotate(iq: tf.Tensor, radians: tf.Tensor) -> tf.Tensor:
    """Turn each sample by `radians`, which broadcasts against `[batch, samples]`."""
    i, q = tf.unstack(iq, axis=-1)
    cos, sin = tf.cos(radians), tf.sin(radians)
    return tf.stack([i * cos - q * sin, i * sin + q * cos], axis=-1)


@keras.saving.register_keras_serializable("iqduel")
class UnitPower(keras.layers.Layer):
    """Scales each frame to unit mean power, so that callers may send any amplitude."""

    def call(self, iq: tf.Tensor) -> tf.Tensor:
        return iq * tf.math.reciprocal(frame_rms(iq))


@keras.saving.register_keras_serializable("iqduel")
class Patches(keras.layers.Layer):
    """Groups `size` samples into each step, padding the end with zeros.

    A convolution over patches equals a strided one, and its gradient is far cheaper on a CPU.
    """

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def call(self, steps: tf.Tensor) -> tf.Tensor:
        _, length, channels = steps.shape
        if missing := -length % self.size:
            steps = tf.pad(steps, [(0, 0), (0, missing), (0, 0)])
        return tf.reshape(steps, (-1, (length + missing) // self.size, self.size * channels))


@keras.saving.register_keras_serializable("iqduel")
class UnitSum(keras.layers.Layer):
    """Divides each frame by its sum of magnitudes, as RadioML 2016.10a does."""

    def call(self, iq: tf.Tensor) -> tf.Tensor:
        iq /= frame_rms(iq)
        magnitudes = tf.sqrt(tf.reduce_sum(tf.square(iq), axis=2, keepdims=True) + 1e-20)
        return iq / tf.reduce_sum(magnitudes, axis=1, keepdims=True)
