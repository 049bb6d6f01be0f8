"""Measures the band that a burst occupies."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy import fft

from iqduel.frames import Array

LINE_BINS = 40
"""A band of fewer FFT bins than this, one bin being one over the duration, is a bare tone."""
_LOBE_DEPTH = 12.0
_OUTWEIGHED, _SIDEBANDS = 0.15, 0.004
"""The least power outside a main lobe, and outside a bare carrier, that is part of the signal."""


class Occupied(NamedTuple):
    """In FFT bins, counted from the lowest frequency."""

    centre: float
    lobe: float
    """The width of the main lobe. Noise, side lobes and a carrier hardly change it."""
    low: float
    high: float
    """With `low`, the edges that hold 99% of the power in and around the main lobe."""
    core: float
    """The width of a tone that holds nearly all of the power, or else that of the main lobe."""
    core_centre: float


def excess_spectrum(samples: Array, noise_power: float = 1.0) -> Array:
    """Each bin's power over the noise's, less 1, from the lowest frequency up."""
    ramp = np.linspace(0, 1, len(samples) // 10 + 2, dtype=np.float32)[1:-1]
    tapered = samples.copy()
    tapered[: len(ramp)] *= ramp
    tapered[len(samples) - len(ramp) :] *= ramp[::-1]
    size = fft.next_fast_len(len(samples))
    power = np.abs(fft.fftshift(fft.fft(tapered, size))) ** 2
    return power.astype(float) / (noise_power * (len(samples) - 4 / 3 * len(ramp))) - 1


def occupied(excess: Array) -> Occupied:
    low, high, power = main_lobe(excess)
    core, core_centre = max(high - low, 2.0), (low + high) / 2
    # A carrier can outweigh its sidebands, and one tone of FSK the others.
    rest, reach = excess.copy(), core / 2 + 3
    rest[max(int(low - reach), 0) : int(high + reach) + 1] = 0
    if core < LINE_BINS or rest.sum() > _OUTWEIGHED * power:
        rest_low, rest_high, rest_power = main_lobe(rest)
        wider = min(low, rest_low), max(high, rest_high)
        if rest_power > _OUTWEIGHED * power:
            (low, high), core = wider, wider[1] - wider[0]
        elif (
            core < LINE_BINS and wider[1] - wider[0] > 10 * core and rest_power > _SIDEBANDS * power
        ):
            low, high = wider
    centre, lobe = (low + high) / 2, max(high - low, 2.0)
    first = max(int(centre - lobe), 0)
    lowest, highest = _quantiles(excess[first : int(centre + lobe) + 1], 0.005) + first
    edges = min(lowest, centre - lobe / 2), max(highest, centre + lobe / 2)
    return Occupied(centre, lobe, *edges, core, core_centre)


def main_lobe(excess: Array) -> tuple[float, float, float]:
    """The edges of 95% of the power that is near the peak's density, and that power."""
    size = int(np.diff(_quantiles(excess, 0.1))[0] / 6) | 1
    smooth = scipy.ndimage.uniform_filter1d(excess, max(size, 3), mode="constant")
    noise = 0.25 + 4 / size**0.5 + 4 / size
    kept = excess * (smooth > max(smooth.max() / _LOBE_DEPTH, noise))
    low, high = _quantiles(kept if kept.any() else excess, 0.025)
    return low, high, float(kept.sum())


def _quantiles(excess: Array, share: float) -> Array:
    """The positions that leave that share of the power on either side."""
    total = np.maximum.accumulate(np.concatenate([[0], np.cumsum(excess)]))
    wanted = np.array([share, 1 - share]) * total[-1]
    after = np.searchsorted(total, wanted).clip(1, len(excess))
    return after - 0.5 - (total[after] - wanted) / (total[after] - total[after - 1] + 1e-30)
