"""Adaptive whitening, equation 13 of the attack paper, along a delay line."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from iqduel.frames import Array, unit_power

_BLOCKS = 8


def whitening_matrix(samples: Array, taps: int, step: float) -> Array:
    """Runs W ← W + μ(I − yyᴴ)W over each frame, from W = I. Returns `[n, taps, taps]`.

    y is W times `taps` consecutive samples. A block of samples shares one update, which is
    damped by the block's output power: that keeps any step size stable.
    """
    lines = sliding_window_view(unit_power(samples), taps, axis=1)
    identity = np.eye(taps, dtype=np.complex64)
    matrix = np.tile(identity, (len(samples), 1, 1))
    for block in np.array_split(lines, _BLOCKS, axis=1):
        covariance = block.mT @ block.conj() / block.shape[1]
        output = matrix @ covariance @ matrix.conj().mT
        rate = step * block.shape[1]
        damping = 1 + rate * (1 + np.linalg.trace(output).real[:, None, None])
        matrix = matrix + rate / damping * (identity - output) @ matrix
    return matrix


def whitening_response(samples: Array, taps: int, step: float) -> Array:
    """The frequency response `[n, N]` of W's middle row: a filter that adds no delay."""
    impulse = np.zeros_like(samples)
    impulse[:, taps // 2 - np.arange(taps)] = whitening_matrix(samples, taps, step)[:, taps // 2]
    return fft.fft(impulse)
