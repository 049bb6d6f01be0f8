"""Differentiable measurements of frames and logits, shared by both policies."""

import numpy as np
import tensorflow as tf
from scipy import signal

NORMS = ("l1", "l2", "linf")
_KL_TEMPERATURE = 5.0


def reconstruction_errors(iq: tf.Tensor, reconstruction: tf.Tensor) -> tf.Tensor:
    """`[batch, 3]`: mean, root mean square and largest difference, in the order of `NORMS`."""
    error = tf.abs(iq - reconstruction)
    mean_square = tf.reduce_mean(tf.square(error), (1, 2))
    errors = (
        tf.reduce_mean(error, (1, 2)),
        tf.sqrt(mean_square + 1e-12),
        tf.reduce_max(error, (1, 2)),
    )
    return tf.stack(errors, axis=1)


def kl_divergence(logits: tf.Tensor, other_logits: tf.Tensor) -> tf.Tensor:
    """KL between two predictions, softened so that confident ones still differ."""
    log_p, log_q = (tf.nn.log_softmax(z / _KL_TEMPERATURE) for z in (logits, other_logits))
    return tf.maximum(tf.reduce_sum(tf.exp(log_p) * (log_p - log_q), axis=1), 0)


def top_gap(logits: tf.Tensor) -> tf.Tensor:
    """The best logit less the second best. Minimal attacks stop where this is zero."""
    best, second = tf.unstack(tf.math.top_k(logits, 2).values, axis=1)
    return best - second


def spectrogram(iq: tf.Tensor) -> tf.Tensor:
    """Power `[batch, windows, bins]`, averaging about 1 for a frame of unit power."""
    length = iq.shape[1]
    size, stride = (32, 16) if length <= 512 else (64, 64)
    window = signal.get_window("hann", size)
    dft = np.fft.fft(np.eye(size)) * window[:, None] / np.linalg.norm(window)
    # One real product takes interleaved I and Q to all real parts, then all imaginary parts.
    matrix = np.stack([np.c_[dft.real, dft.imag], np.c_[-dft.imag, dft.real]], axis=1)
    windows = tf.signal.frame(tf.reshape(iq, (-1, 2 * length)), 2 * size, 2 * stride)
    parts = windows @ matrix.reshape(2 * size, 2 * size).astype(np.float32)
    real, imaginary = tf.split(tf.square(parts), 2, axis=2)
    return real + imaginary


def flatness(cells: tf.Tensor) -> tf.Tensor:
    """The log of a spectrogram's geometric mean over its mean, which falls as the SNR rises.

    The edges of the band are left out, since receivers' filters differ there.
    """
    inner = tf.gather(cells, np.flatnonzero(np.abs(np.fft.fftfreq(cells.shape[2])) < 1 / 3), axis=2)
    return tf.reduce_mean(tf.math.log(inner), (1, 2)) - tf.math.log(tf.reduce_mean(inner, (1, 2)))
