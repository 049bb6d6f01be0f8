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

    # Eight samples to the bandwidth, with the noise outside it filtered off.
    narrow = fft.fft(mix(samples / scale, -centre))
    narrow[np.abs(fft.fftfreq(len(samples))) > 0.75 * bandwidth] = 0
    count = fft.next_fast_len(round(8 * min(bandwidth, 0.5) * len(samples)))
    narrow = scipy.signal.resample(narrow, count, domain="freq")
    per_input = count / len(samples)
    symbol_rate = _symbol_rate(narrow, bandwidth / per_input)
    if offset is None:
        centre += _residual_offset(narrow, bandwidth / per_input) * per_input
    return Estimate(float(centre), float(bandwidth), symbol_rate and symbol_rate * per_input)


def _symbol_rate(samples: Array, bandwidth: float) -> float | None:
    """From the line that symbols leave in the envelope or, for FSK, in the frequency."""
    turn = samples[2:] * samples[:-2].conj()
    features = np.abs(samples), turn.imag**2, np.abs(turn[3:] - turn[:-3]) ** 2
    size = fft.next_fast_len(4 * len(samples))
    frequency = fft.fftfreq(size)
    plausible = (frequency > bandwidth / 12) & (frequency < 2 * bandwidth)
    heights = np.max([_prominence(feature - feature.mean(), size) for feature in features], axis=0)
    heights *= plausible
    if heights.max() < _LINE:
        return None
    best = int(heights.argmax())
    for harmonic in (4, 3, 2):  # Sharp transitions can make a multiple of the rate the tallest.
        near = heights[max(best // harmonic - 2, 0) : best // harmonic + 3]
        if (
            near.max() > max(_LINE, heights[best] / 2)
            and frequency[best] > 0.45 * bandwidth * harmonic / 4
        ):
            return float(frequency[best] / harmonic)
    return float(frequency[best])


def _residual_offset(samples: Array, bandwidth: float) -> float:
    """The fourth power of PSK, PAM and QAM has a line at four times the offset."""
    size = fft.next_fast_len(4 * len(samples))
    heights = _prominence(samples**4, size) * (np.abs(fft.fftfreq(size)) < 0.25 * bandwidth)
    return float(fft.fftfreq(size)[heights.argmax()] / 4) if heights.max() > _LINE else 0.0


def _prominence(signal: Array, size: int) -> Array:
    """Each bin's power over the median of the bins around it."""
    power = np.abs(fft.fft(signal, size)) ** 2
    step = max(4, size // 4096)
    around = scipy.ndimage.median_filter(power[::step], 65, mode="wrap")
    return power / (np.repeat(around, step)[:size] + 1e-9 * power.max() + 1e-30)
