"""Estimates a burst's symbol rate, and a finer centre for PSK and QAM, in cycles a sample."""

import numpy as np
import scipy
from scipy import fft

from iqduel.frames import Array

BANDWIDTH = 0.2
"""The bandwidth that the samples given to these functions must have."""
MAX_SAMPLES = 6144
_LINE = 22.0
"""A spectral line's least height over its surroundings. Noise reaches it once in 2**22 bins."""
_NEIGHBOURHOOD = 128


def symbol_rate(samples: Array) -> float | None:
    """From the line that symbols leave in the envelope or, for FSK, in the frequency."""
    if len(samples) < _NEIGHBOURHOOD:
        return None
    views = _low_passed(samples, (0.75, 1.3))
    turn, size = views[:, 2:] * views[:, :-2].conj(), np.abs(views)
    edges = np.abs(turn[:, 2:] - turn[:, :-2]) ** 2, (size[1:, 2:] - size[1:, :-2]) ** 2
    features = size, turn.imag**2, np.abs(np.angle(turn)), *edges
    rows = np.concatenate([feature[:, : len(samples) - 4] for feature in features])
    count = fft.next_fast_len(2 * len(samples), real=True)
    rows = (rows - rows.mean(axis=1, keepdims=True)) * _taper(rows.shape[1])
    heights = _prominence(np.abs(fft.rfft(rows, count)) ** 2).max(axis=0)
    frequency = np.arange(len(heights)) / count
    heights *= (frequency > BANDWIDTH / 24) & (frequency < 2.2 * BANDWIDTH)
    best = int(heights.argmax())
    if heights[best] < _LINE:
        return None
    # Sharp transitions leave a comb of lines, and its first tooth need not be the tallest.
    near, least = scipy.ndimage.maximum_filter1d(heights, 3), max(_LINE, heights[best] / 10)
    for teeth in range(12, 1, -1):
        if near[round(best / teeth)] > least:
            comb = near[np.round(best * np.arange(1, teeth) / teeth).astype(int)]
            if np.median(comb) > least:
                return float(frequency[best] / teeth)
    is_harmonic = frequency[best] > 1.1 * BANDWIDTH and near[round(best / 2)] > _LINE / 2
    return float(frequency[best] / (2 if is_harmonic else 1))


def residual_offset(samples: Array) -> float:
    """The fourth power of PSK, PAM and QAM has a line at four times the offset."""
    if len(samples) < _NEIGHBOURHOOD:
        return 0.0
    count = fft.next_fast_len(4 * len(samples))
    fourth = _low_passed(samples, (0.75,)) ** 4 * _taper(len(samples))
    (heights,) = _prominence(np.abs(fft.fft(fourth, count)) ** 2)
    frequency = fft.fftfreq(count)[: len(heights)]
    heights *= np.abs(frequency) < BANDWIDTH / 4
    return float(frequency[heights.argmax()] / 4) if heights.max() > _LINE else 0.0


def _low_passed(samples: Array, edges: tuple[float, ...]) -> Array:
    """At unit peak, once for each edge, which is in bandwidths."""
    size = fft.next_fast_len(len(samples))
    passed = np.abs(fft.fftfreq(size)) < BANDWIDTH * np.array(edges)[:, None]
    spectrum = fft.fft(samples / (np.abs(samples).max() + 1e-37), size)
    return fft.ifft(spectrum * passed)[:, : len(samples)]


def _taper(count: int) -> Array:
    return np.minimum(10 - np.abs(np.linspace(-10, 10, count, dtype=np.float32)), 1)


def _prominence(power: Array) -> Array:
    """Each bin's power over the median of the bins around it."""
    groups = max(power.shape[1] // _NEIGHBOURHOOD, 1)
    size = power.shape[1] // groups
    some = power[:, : groups * size].reshape(len(power), groups, size)[..., ::2]
    around = np.sort(some, axis=2)[..., size // 4]
    around = (around + scipy.ndimage.maximum_filter1d(around, 3, axis=1)) / 2
    around += 1e-3 * around.max(axis=1, keepdims=True) + 1e-30
    return power / around[:, np.minimum(np.arange(power.shape[1]) // size, groups - 1)]
