"""Differentiable measurements of frames and logits, shared by the policies."""

from typing import NamedTuple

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


class SpectrumSummary(NamedTuple):
    features: tf.Tensor
    noise_level: tf.Tensor
    """Spectral flatness, a blind stand-in for the SNR."""


def spectrum_summary(iq: tf.Tensor) -> SpectrumSummary:
    """Of frames at unit power. Flatness leaves out the band's edges, where filters differ."""
    cells = _spectrogram(iq) + 1e-6
    power, level = (tf.reduce_mean(each, axis=1) for each in (cells, tf.math.log(cells)))
    spread = [tf.reduce_mean(shape, (1, 2)) for shape in (tf.sqrt(cells), tf.square(cells))]
    moments = tf.math.log(tf.concat([tf.stack(spread, 1), power], 1) + 1e-6)
    features = tf.concat([moments, level, tf.reduce_mean(level, 1, keepdims=True)], 1)

    inner = np.abs(np.fft.fftfreq(cells.shape[2])) < 1 / 3
    mean = (inner / inner.sum()).astype(np.float32)[:, None]
    return SpectrumSummary(features, (level @ mean - tf.math.log(power @ mean))[:, 0])


def _spectrogram(iq: tf.Tensor) -> tf.Tensor:
    """Power `[batch, windows, bins]`, averaging about 1 for a frame of unit power."""
    length = iq.shape[1]
    size, stride = (32, 16) if length <= 512 else (64, 64)
    window = signal.get_window("hann", size)
    dft = np.fft.fft(np.eye(size)) * window[:, None] / np.linalg.norm(window)
    # One real product takes interleaved I and Q to all real parts, then all imaginary parts.
    matrix = np.stack([np.c_[dft.real, dft.imag], np.c_[-dft.imag, dft.real]], axis=1)
    windows = tf.reshape(iq[:, : length // stride * stride], (-1, length // stride, 2 * stride))
    if size > stride:
        windows = tf.concat([windows[:, :-1], windows[:, 1:]], axis=2)
    parts = tf.reshape(windows, (-1, 2 * size)) @ matrix.reshape(2 * size, -1).astype(np.float32)
    real, imaginary = tf.split(tf.square(parts), 2, axis=1)
    return tf.reshape(real + imaginary, (-1, windows.shape[1], size))
