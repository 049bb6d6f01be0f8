"""A closer look at one patch than the waterfall gives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from scipy import fft

from iqduel.bursts.box import Box
from iqduel.bursts.measure import LINE_BINS, excess_spectrum, occupied
from iqduel.bursts.waterfall import Waterfall
from iqduel.frames import Array

_SLOW_SYMBOLS = 32
_COMPARED_SYMBOLS, _COMPARED_SAMPLES = 2048, 1 << 15


class Signal(NamedTuple):
    box: Box
    """Its edges hold 99% of its power."""
    centre: float
    lobe: float
    """The width of its main lobe."""
    core: float
    """The width of a tone that holds nearly all of its power, or else that of the main lobe."""
    core_centre: float
    is_uneven: bool = False
    """Whether its level swells and fades, as that of speech does."""

    @property
    def is_tone(self) -> bool:
        return self.core * self.box.duration < LINE_BINS


@dataclass(frozen=True)
class View:
    """The samples of a box at just its bandwidth, so scaled that its noise has unit power."""

    box: Box
    samples: Array

    @classmethod
    def of(cls, waterfall: Waterfall, box: Box) -> View:
        excerpt = waterfall.excerpt(box.start, box.end, box.centre, box.width)
        samples = excerpt.retuned(box.centre, box.width)
        return cls(box, samples * np.float32((box.floor * box.width) ** -0.5))

    @cached_property
    def power(self) -> Array:
        return np.abs(self.samples).astype(float) ** 2

    @cached_property
    def excess(self) -> Array:
        return excess_spectrum(self.samples)

    def frequency(self, position: float) -> float:
        """Of a position in `excess`."""
        bins = len(self.excess)
        return self.box.centre + (position - bins // 2) / bins * self.box.width

    def index(self, sample: int) -> int:
        """Of the capture's `sample` in `samples`."""
        return round((sample - self.box.start) / self.box.duration * len(self.samples))

    def cropped(self, first: int, stop: int) -> View:
        step = self.box.duration / len(self.samples)
        start, end = (self.box.start + round(index * step) for index in (first, stop))
        return View(self.box.during(start, end), self.samples[first:stop])

    def signal(self) -> Signal:
        band, box = occupied(self.excess), self.box
        power = max(self.power.mean() - 1, 1e-3) * box.floor * box.width
        low, high, centre = map(self.frequency, (band.low, band.high, band.centre))
        lobe, core = (bins / len(self.excess) * box.width for bins in (band.lobe, band.core))
        spells = int(band.lobe / _SLOW_SYMBOLS)
        slow = self.power[: len(self.power) // max(spells, 1) * spells]
        is_uneven = spells > 3 and _varies(slow.reshape(spells, -1).mean(axis=1))
        box = replace(box, low=low, high=high, power=power)
        return Signal(box, centre, lobe, core, self.frequency(band.core_centre), is_uneven)


def kinship(waterfall: Waterfall, one: Box, other: Box) -> float:
    """How far their envelopes are linked, as those of two sidebands, or of FSK's tones, are.

    The sum of two unrelated signals fluctuates by a known amount. The result is 1 or more if they
    surely are linked, and near 0 if they are not.
    """
    both, narrower = one.union(other), min(one.width, other.width)
    start, end = max(one.start, other.start), min(one.end, other.end)
    end = min(end, start + int(min(_COMPARED_SYMBOLS / narrower, _COMPARED_SAMPLES / both.width)))
    spectrum = fft.fft(View.of(waterfall, both.during(start, end)).samples.astype(complex))
    frequency = both.centre + fft.fftfreq(len(spectrum)) * both.width
    a, b = (fft.ifft(spectrum * (abs(frequency - x.centre) <= x.width / 2)) for x in (one, other))
    powers = np.abs([a, b, a + b]) ** 2
    slow = scipy.ndimage.uniform_filter1d(powers, int(_SLOW_SYMBOLS * both.width / narrower))
    own_a, own_b, together = (powers - slow).var(axis=1)
    ratio = together / (own_a + own_b + 2 * np.mean(slow[0] * slow[1]) + 1e-300)
    chance = np.log(1 + min(max(0.35, 4 / ((end - start) * narrower) ** 0.5), 0.8))
    swell = np.corrcoef(slow[:2])[0, 1] if _varies(slow[0]) and _varies(slow[1]) else 0
    flutter = np.corrcoef((powers - slow)[:2])[0, 1]
    return float(max(abs(np.log(ratio + 1e-9)) / chance, 2 * abs(flutter), 2 * swell))


def _varies(power: Array) -> bool:
    return bool(power.std() > 0.55 * power.mean())
