"""Finds where one block of a waterfall stands above its background."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from iqduel.bursts.background import TILE_ROWS, Background, BackgroundTracker
from iqduel.bursts.box import MUCH_STRONGER, Box
from iqduel.bursts.receiver import adc_step, is_modulated
from iqduel.frames import Array

_SEED, _EXTENT = 6.0, 2.5
"""Over the background: noise almost never reaches the first, and a patch ends at the second."""
_BROAD = ((1, 32, 2.3, 1.9), (TILE_ROWS // 2, 4, 2.3, 1.9), (TILE_ROWS // 2, 1, 3.2, 2.4))
"""The same for means over so many cells, down and across, after clipping at `_BROAD_CLIP`."""
_BROAD_CLIP = 4.0
_STEADY_SEED, _STEADY_EXTENT = 3.0, 1.7
_STEADY_ROWS = 256
_STEADY_EXCESS = 16.0
"""Summed over its bins. Every receiver has lines that are weaker."""
_DYNAMIC_RANGE = 1e-3
"""Whatever is this much weaker than a burst at the same moment is taken for its splatter."""
_MIN_WEAK_CELLS = 12
_DC_HUMP = 30.0


class _Patch(NamedTuple):
    rows: tuple[int, int]
    bins: tuple[int, int]
    power: float
    floor: float
    is_steady: bool


class PatchFinder:
    """Works on cells of two rows by two bins."""

    def __init__(self, bins: int) -> None:
        self._adc_step = 0.0
        self._bins, self._hop, self._unit = bins, bins // 2, 0.0
        self._background, self._was_steady = BackgroundTracker(), np.zeros(bins, bool)

    def find(self, sizes: Array, start: int, samples: Array, dc: complex) -> list[Box]:
        """`sizes`, the waterfall of `samples`, is overwritten. Its first row is at `start`."""
        self._unit = self._unit or float(sizes.max())  # So that no amplitude's square overflows.
        sizes *= np.float32(1 / (self._unit or 1))
        power = np.square(sizes, out=sizes)
        self._bridge_dc(power, abs(dc / (self._unit or 1)) ** 2)
        # Noise of less than one step comes in clumps, which would pass for bursts.
        self._adc_step = adc_step(samples) or self._adc_step
        least = (self._adc_step / (self._unit or 1)) ** 2
        if not (background := self._background.estimate(power, least, is_modulated(samples, dc))):
            return []
        patches = *self._steady(background, len(power)), *self._passing(power, background)
        return [self._box(patch, start) for patch in patches]

    def _box(self, patch: _Patch, start: int) -> Box:
        first, stop = (max(start + int((row - 0.5) * self._hop), 0) for row in patch.rows)
        low, high = ((edge - 0.5) / self._bins - 0.5 for edge in patch.bins)
        power, floor = (self._unit**2 * float(each) for each in (patch.power, patch.floor))
        return Box(first, stop, low, high, power, floor, patch.is_steady)

    def _bridge_dc(self, power: Array, dc_power: float) -> None:
        """The offset drifts, and has a hump of noise around it. Neither is a signal."""
        middle, some = self._hop, power[:: len(power) // 64 + 1]
        beside = (power[:, middle - 3] + power[:, middle + 3])[:, None] / 2
        own = power[:, middle - 2 : middle + 3]
        hump = min(
            8 * np.quantile(some[:, middle], 0.25), _DC_HUMP * np.quantile(some[:, ::4], 0.5)
        )
        allowed = 4 * hump + dc_power * self._bins
        own[...] = np.where(own > beside + allowed, own, np.minimum(own, beside))

    def _steady(self, background: Background, rows: int) -> Iterator[_Patch]:
        floor, steady, _ = background
        level = steady / floor
        runs, _ = scipy.ndimage.label(level > _STEADY_EXTENT)
        is_large = np.bincount(runs, level - 1)[runs] > _STEADY_EXCESS
        seeds = (is_large & (level > _STEADY_SEED + 8 / rows**0.5)) | self._was_steady
        before, self._was_steady = self._was_steady, np.isin(runs, runs[seeds & (runs > 0)])
        for (bins,) in scipy.ndimage.find_objects(scipy.ndimage.label(self._was_steady)[0]):
            is_steady = rows >= _STEADY_ROWS or bool(before[bins].any())
            power = (steady - floor)[bins].sum() / self._bins
            yield _Patch((0, rows), (bins.start, bins.stop), power, floor[bins].mean(), is_steady)

    def _passing(self, power: Array, background: Background) -> Iterator[_Patch]:
        power = np.pad(power, ((0, 1), (0, 0)), "edge") if len(power) % 2 else power
        pairs = power[::2] + power[1::2]
        under = (background.steady[::2] + background.steady[1::2]) / 2
        tile = np.minimum(np.arange(len(pairs)) // (TILE_ROWS // 2), len(background.gain) - 1)
        cells = pairs[:, ::2] + pairs[:, 1::2]
        cells *= 0.25 / under
        cells /= background.gain[tile, None]
        ceiling = np.maximum(_DYNAMIC_RANGE / _EXTENT * cells.max(axis=1, keepdims=True), 1)
        seeds, extent = _marks(cells / ceiling)

        for (rows,) in scipy.ndimage.find_objects(_busy_rows(seeds, extent)):
            for down, across in _places(cells, seeds, extent[rows], rows.start, 0):
                levels = cells[down, across].mean(axis=0) - 1
                excess = levels @ under[across] * 2 / self._bins
                across = _without_splatter(across, levels)  # noqa: PLW2901
                floor = under[across].mean() * background.gain[tile[down.start]]
                times, band = ((2 * part.start, 2 * part.stop) for part in (down, across))
                yield _Patch(times, band, max(excess, 1e-6 * floor), floor, False)


def _places(
    cells: Array, seeds: Array, mask: Array, row: int, column: int
) -> Iterator[tuple[slice, slice]]:
    """The regions of `mask`, whose corner is at that cell. Strong rows are cut from weak ones."""
    regions, _ = scipy.ndimage.label(mask)
    for number, (down, across) in enumerate(scipy.ndimage.find_objects(regions), 1):
        place = _moved(down, row), _moved(across, column)
        own = regions[down, across] == number
        if not (own & seeds[place]).any():
            continue
        power = ((cells[place] - 1) * own).sum(axis=1)
        is_strong = np.convolve(power > power.max() / MUCH_STRONGER, [1, 1, 1])[1:-1] > 0
        if np.count_nonzero(~is_strong) < _MIN_WEAK_CELLS or not is_strong.any():
            yield place
            continue
        for rows in (is_strong, ~is_strong):
            yield from _places(cells, seeds, own & rows[:, None], place[0].start, place[1].start)


def _without_splatter(columns: slice, levels: Array) -> slice:
    kept = np.flatnonzero(levels >= min(_DYNAMIC_RANGE * levels.max(), levels.max()))
    first, stop = max(kept[0] - 1, 0), min(kept[-1] + 2, len(levels))
    return _moved(slice(int(first), int(stop)), columns.start)


def _moved(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)


def _marks(level: Array) -> tuple[Array, Array]:
    """Where a patch surely is, and how far one may reach, at several scales."""
    tall = level[:-1] + level[1:]
    near = tall[:, :-1] + tall[:, 1:]
    seeds, extent = _spread(near > 4 * _SEED), _spread(near > 4 * _EXTENT)

    clipped, width = np.minimum(level, _BROAD_CLIP), level.shape[1]
    clipped[seeds] = 1.2  # Or strong signals would mark all that is around and between them.
    for rows, columns, *limits in _BROAD:
        shape = len(level) // rows, rows, width // columns, columns
        sums: Array = clipped[: shape[0] * rows].reshape(shape[0], rows, width)
        sums = (sums[:, 0] if rows == 1 else sums.sum(axis=1)).reshape(-1, columns)
        sums = (sums @ np.ones(columns, np.float32)).reshape(shape[::2])
        for marks, limit in zip((seeds, extent), limits, strict=True):
            down, across = np.nonzero(sums > limit * rows * columns)
            marks[: shape[0] * rows].reshape(shape)[down, :, across] = True
    return seeds, extent


def _spread(corners: Array) -> Array:
    """From a mark on each square of four cells, to a mark on each cell."""
    marks = np.zeros(np.add(corners.shape, 1), bool)
    marks[:-1, :-1] = corners
    marks[1:, :-1] |= corners
    marks[:, 1:] |= marks[:, :-1].copy()
    return marks


def _busy_rows(seeds: Array, extent: Array) -> Array:
    """Numbers the runs of rows that have a seed, so that no time goes on the others."""
    runs, _ = scipy.ndimage.label(extent.any(axis=1))
    return scipy.ndimage.label(np.isin(runs, runs[seeds.any(axis=1)]))[0]
