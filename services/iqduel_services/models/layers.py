"""Radio-specific Keras layers. Frames are float32 `[batch, samples, 2]`, I then Q.

Each `call` uses Keras's own operations alone, so that `iqduel export` can spell it out in them.
"""

import math
from typing import Any

import keras
import tensorflow as tf
from keras import ops


def frame_rms(iq: tf.Tensor) -> tf.Tensor:
    """Root mean power of each frame, `[batch, 1, 1]`, at any amplitude that float32 holds."""
    peak = ops.stop_gradient(ops.max(ops.abs(iq), axis=(1, 2), keepdims=True)) + 1e-35
    mean_square = ops.mean(ops.square(iq / peak), axis=(1, 2), keepdims=True)
    return peak * ops.sqrt(2 * mean_square + 1e-12)


def to_complex(iq: tf.Tensor) -> tf.Tensor:
    return tf.complex(*tf.unstack(iq, axis=-1))


def to_real(samples: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.math.real(samples), tf.math.imag(samples)], axis=-1)


def patches(steps: tf.Tensor, size: int) -> tf.Tensor:
    """Groups `size` samples into each step, padding the end with zeros."""
    _, length, channels = steps.shape
    if missing := -length % size:
        steps = ops.pad(steps, [(0, 0), (0, missing), (0, 0)])
    return ops.reshape(steps, (-1, (length + missing) // size, size * channels))


@keras.saving.register_keras_serializable("iqduel")
class UnitPower(keras.layers.Layer):
    """Scales each frame to unit mean power, so that callers may send any amplitude."""

    def call(self, iq: tf.Tensor) -> tf.Tensor:
        return iq * ops.reciprocal(frame_rms(iq))


@keras.saving.register_keras_serializable("iqduel")
class Patches(keras.layers.Layer):
    """A convolution over patches equals a strided one, and its gradient is far cheaper on a CPU."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def call(self, steps: tf.Tensor) -> tf.Tensor:
        return patches(steps, self.size)


@keras.saving.register_keras_serializable("iqduel")
class UnitSum(keras.layers.Layer):
    """Divides each frame by its sum of magnitudes, as RadioML 2016.10a does."""

    def call(self, iq: tf.Tensor) -> tf.Tensor:
        iq /= frame_rms(iq)
        magnitudes = ops.sqrt(ops.sum(ops.square(iq), axis=2, keepdims=True) + 1e-20)
        return iq / ops.sum(magnitudes, axis=1, keepdims=True)


@keras.saving.register_keras_serializable("iqduel")
class Magnitudes(keras.layers.Layer):
    """Takes the first half of the channels as real parts, and the second as imaginary parts."""

    def call(self, steps: tf.Tensor) -> tf.Tensor:
        real, imaginary = ops.split(ops.square(steps), 2, axis=2)
        return ops.sqrt(real + imaginary + 1e-3)


@keras.saving.register_keras_serializable("iqduel")
class AmplitudeAndPhase(keras.layers.Layer):
    """The magnitude, and the angle over π, in place of I and Q. Both have a gradient at zero."""

    def call(self, iq: tf.Tensor) -> tf.Tensor:
        i, q = ops.split(iq, 2, axis=2)
        amplitude = ops.sqrt(ops.square(i) + ops.square(q) + 1e-30)
        i = ops.where(amplitude < 1e-14, 1.0, i)
        return ops.concatenate([amplitude, ops.arctan2(q, i) / math.pi], axis=2)
