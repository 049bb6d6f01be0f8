"""A front end that follows a narrow signal wherever it hops, and describes it at baseband."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from scipy import linalg, signal

from iqduel.frames import Array
from iqduel_services.models.complex_ops import Complex, magnitude, times_conjugate
from iqduel_services.models.layers import patches

WINDOW = 128
_BINS = 16
_SHARPNESS = 12.0
_LAGS = (1, 3)


@keras.saving.register_keras_serializable("iqduel")
class Dehop(keras.layers.Layer):
    """Unit-power frames to features for each half-overlapping window, whatever the carrier.

    The strongest eighth of the band is kept, decimated, and centred. That band is chosen softly,
    so that gradients are true and an attack can aim at the choice too.
    """

    def call(self, iq: tf.Tensor) -> tf.Tensor:
        halves = patches(iq, WINDOW // 2)
        windows = ops.concatenate([halves[:, :-1], halves[:, 1:]], axis=2)
        real, imaginary = (_times(windows, part) for part in _analysis())
        cells = ops.square(real) + ops.square(imaginary)

        bins = np.abs(np.fft.fftfreq(WINDOW)) * WINDOW
        level = _times(cells, linalg.circulant(np.exp(-0.5 * (bins / 3.5) ** 2)))
        around = ops.pad(level, [(0, 0), (1, 1), (0, 0)])
        level = level + 0.25 * (around[:, 2:] + around[:, :-2])
        centre = ops.softmax(_SHARPNESS * ops.log(level + 1e-3))
        passed = _times(centre, linalg.circulant(np.clip((_BINS / 2 + 0.5 - bins) / 2, 0, 1)))

        # Folding the spectrum decimates. Time counts from the middle of the window.
        time = np.arange(_BINS) - _BINS // 2
        synthesis = np.exp(2j * np.pi * np.outer(np.arange(WINDOW), time + _BINS // 2) / _BINS)
        samples = _complex_times(real * passed, imaginary * passed, synthesis / _BINS)
        x, y = (_times(centre, part) for part in _parts(synthesis[:, 1:2]))
        certainty = ops.sqrt(ops.square(x) + ops.square(y) + 1e-4)
        turn = _times(ops.arctan2(y, x + 1e-9), time[None])
        i, q = times_conjugate(samples, (ops.cos(turn) * certainty, ops.sin(turn) * certainty))

        spectrum = _complex_times(i, q, np.fft.fft(np.eye(_BINS)) / _BINS**0.5)
        envelope = magnitude((i, q))
        features = [
            envelope,
            magnitude(spectrum),
            certainty,
            ops.sqrt(ops.mean(cells, 2, True) + 1e-4),
        ]
        root = ops.rsqrt(envelope + 0.05)
        i, q = i * root, q * root
        for lag in _LAGS:
            features += times_conjugate(
                (i[..., lag:], q[..., lag:]), (i[..., :-lag], q[..., :-lag])
            )
        return ops.concatenate(features, axis=2)


def _analysis() -> tuple[Array, Array]:
    """Takes a window's interleaved I and Q to the real, and the imaginary, parts of its DFT."""
    taper = signal.get_window("hann", WINDOW)
    dft = np.fft.fft(np.eye(WINDOW)) * taper[:, None] / np.linalg.norm(taper)
    return _parts(np.stack([dft, 1j * dft], axis=1).reshape(2 * WINDOW, WINDOW))


def _parts(values: Array) -> tuple[Array, Array]:
    return values.real, values.imag


def _times(rows: tf.Tensor, matrix: Array) -> tf.Tensor:
    flat = ops.matmul(ops.reshape(rows, (-1, rows.shape[2])), matrix.astype(np.float32))
    return ops.reshape(flat, (-1, rows.shape[1], matrix.shape[1]))


def _complex_times(real: tf.Tensor, imaginary: tf.Tensor, matrix: Array) -> Complex:
    both = _times(real, np.hstack(_parts(matrix))) + _times(
        imaginary, np.hstack(_parts(1j * matrix))
    )
    return both[..., : matrix.shape[1]], both[..., matrix.shape[1] :]
