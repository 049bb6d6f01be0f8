"""Complex arithmetic on pairs of real tensors, which is all that Keras's operations take."""

import tensorflow as tf
from keras import ops

Complex = tuple[tf.Tensor, tf.Tensor]


def times(first: Complex, second: Complex) -> Complex:
    (a, b), (c, d) = first, second
    return a * c - b * d, b * c + a * d


def times_conjugate(first: Complex, second: Complex) -> Complex:
    (a, b), (c, d) = first, second
    return a * c + b * d, b * c - a * d


def scaled(value: Complex, gain: tf.Tensor) -> Complex:
    return value[0] * gain, value[1] * gain


def power(value: Complex) -> tf.Tensor:
    return ops.square(value[0]) + ops.square(value[1])


def magnitude(value: Complex) -> tf.Tensor:
    """Rounded at zero, so that its gradient is finite there."""
    return ops.sqrt(power(value) + 1e-3)


def inverse_fft(spectrum: Complex) -> Complex:
    """Not divided by the length."""
    imaginary, real = ops.fft(spectrum[::-1])
    return real, imaginary
