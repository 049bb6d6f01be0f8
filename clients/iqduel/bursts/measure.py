"""Estimates a burst's centre, bandwidth and symbol rate. Frequencies are in cycles a sample."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy import fft

from iqduel.bursts.find import Box
from iqduel.frames import Array
from iqduel.signals.baseband import phasor

MEASURED_SAMPLES = 1 << 18
_LINE = 22.0
"""A spectral line's least height over its surroundings. Noise reaches it once in 2**22 bins."""


class Estimate(NamedTuple):
    offset: float
    bandwidth: float
    symbol_rate: float | None


def mix(samples: Array, cycles: float) -> Array:
    return samples * phasor(2 * np.pi * ((cycles * np.arange(len(samples))) % 1))


def measure(samples: Array, box: Box, offset: float | None, bandwidth: float | None) -> Estimate:
    """`offset` and `bandwidth`, where given, are taken as true."""
    samples = samples - box.dc
    scale = np.abs(samples).max()
    spectrum = fft.fftshift(fft.fft(samples / scale, norm="ortho"))
    frequency = fft.fftshift(fft.fftfreq(len(samples)))
    inside = (frequency >= box.low) & (frequency <= box.high)
    share = np.cumsum(np.abs(spectrum[inside]) ** 2 - box.floor / float(scale) ** 2)
    share = np.maximum.accumulate(share)
    lowest, low, high, highest = np.interp(
        np.array([0.01, 0.05, 0.95, 0.99]) * share[-1], share, frequency[inside]
    )
    centre = (low + high) / 2 if offset is None else offset
    bandwidth = bandwidth or max(highest - lowest, 16 / len(samples), 1 / 1024)

    count = fft.next_fast_len(round(8 * min(bandwidth, 0.5) * len(samples)))
    per_input = count / len(samples)
    narrow = scipy.signal.resample(mix(samples / scale, -centre), count)
    views = [_low_pass(narrow, edge * bandwidth / per_input) for edge in (0.75, 1.3)]
    symbol_rate = _symbol_rate(views, bandwidth / per_input)
    if offset is None:
        centre += _residual_offset(views[0], bandwidth / per_input) * per_input
    return Estimate(float(centre), float(bandwidth), symbol_rate and symbol_rate * per_input)


def _low_pass(samples: Array, edge: float) -> Array:
    return fft.ifft(fft.fft(samples) * (np.abs(fft.fftfreq(len(samples))) < edge))


def _symbol_rate(views: list[Array], bandwidth: float) -> float | None:
    """From the line that symbols leave in the envelope or, for FSK, in the frequency."""
    size = fft.next_fast_len(4 * len(views[0]))
    frequency = fft.fftfreq(size)
    heights = np.zeros(size)
    for samples in views:
        turn = samples[2:] * samples[:-2].conj()
        tone = np.angle(turn)
        for feature in (
            np.abs(samples),
            turn.imag**2,
            np.abs(tone),
            np.abs(turn[3:] - turn[:-3]) ** 2,
        ):
            heights = np.maximum(heights, _prominence(feature - feature.mean(), size))
    heights *= (frequency > bandwidth / 12) & (frequency < 2.2 * bandwidth)
    best = int(heights.argmax())
    if heights[best] < _LINE:
        return None
    # Sharp transitions leave a comb of lines, and its first tooth need not be the tallest.
    near = scipy.ndimage.maximum_filter1d(heights, 5)
    for teeth in range(12, 1, -1):
        comb = near[np.round(best * np.arange(1, teeth) / teeth).astype(int)]
        if min(comb[0], np.median(comb)) > max(_LINE, heights[best] / 10):
            return float(frequency[best] / teeth)
    return float(frequency[best])


def _residual_offset(samples: Array, bandwidth: float) -> float:
    """The fourth power of PSK, PAM and QAM has a line at four times the offset."""
    size = fft.next_fast_len(4 * len(samples))
    heights = _prominence(samples**4, size) * (np.abs(fft.fftfreq(size)) < 0.25 * bandwidth)
    return float(fft.fftfreq(size)[heights.argmax()] / 4) if heights.max() > _LINE else 0.0


def _prominence(signal: Array, size: int) -> Array:
    """Each bin's power over the median of the bins around it."""
    power = np.abs(fft.fft(signal * scipy.signal.windows.tukey(len(signal), 0.2), size)) ** 2
    step = max(2, size // 4096)
    around = scipy.ndimage.median_filter(power[::step], 65, mode="wrap")
    return power / (np.repeat(around, step)[:size] + 1e-3 * around.max() + 1e-30)
