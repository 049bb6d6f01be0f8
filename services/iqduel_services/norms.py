"""Per-frame geometry on tensors `[batch, N, 2]`."""

import tensorflow as tf


def length(iq: tf.Tensor) -> tf.Tensor:
    """The L2 norm of each frame, `[batch, 1, 1]`."""
    return tf.sqrt(tf.reduce_sum(tf.square(iq), (1, 2), keepdims=True))


def unit_length(iq: tf.Tensor) -> tf.Tensor:
    """Each frame scaled to an L2 norm of 1, however faint it is. Zeros stay zeros."""
    iq = iq * tf.math.reciprocal(tf.reduce_max(tf.abs(iq), (1, 2), keepdims=True) + 1e-30)
    return iq * tf.math.reciprocal_no_nan(length(iq))


def steepest(gradient: tf.Tensor, norm: str) -> tf.Tensor:
    """The step of unit `norm` that climbs fastest."""
    return tf.sign(gradient) if norm == "linf" else unit_length(gradient)


def project(delta: tf.Tensor, radius: tf.Tensor, norm: str) -> tf.Tensor:
    """The nearest perturbation within the budget."""
    if norm == "linf":
        return tf.maximum(tf.minimum(delta, radius), -radius)
    return delta * (radius / tf.maximum(length(delta), radius))


def within_peak(iq: tf.Tensor, delta: tf.Tensor, peak: tf.Tensor) -> tf.Tensor:
    """The nearest perturbation that keeps I and Q of the sum within `peak`."""
    return tf.maximum(tf.minimum(delta, peak - iq), -peak - iq)


def repeat_like(rows: tf.Tensor, views: tf.Tensor) -> tf.Tensor:
    """Each of `rows` several times in a row, so that there are as many as `views` has."""
    flat = tf.reshape(rows, (-1, 1, rows.shape[1] * rows.shape[2]))
    copies = tf.tile(flat, (1, tf.shape(views)[0] // tf.shape(rows)[0], 1))
    return tf.reshape(copies, (-1, *rows.shape[1:]))
