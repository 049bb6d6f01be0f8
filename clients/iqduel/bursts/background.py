"""What lies under the bursts of a waterfall: the noise floor, and signals that never pause."""

from typing import NamedTuple

import numpy as np
import scipy

from iqduel.frames import Array

TILE_ROWS = 16
_WIDEST, _WIDEST_IF_MODULATED = 0.5, 0.85
"""The share of the band beyond which a steady rise is taken for the shape of the floor."""
_RIPPLE = 1.8
_STOPBAND = 1e-2
_STEADY_RANGE, _FLOAT_RANGE = 1e-5, 1e-10
_MIN_GAIN_TILES = 5


class Background(NamedTuple):
    floor: Array
    """`[bins]`: the noise."""
    steady: Array
    """`[bins]`: the floor, and all that lasts through the block."""
    gain: Array
    """`[tiles]`: how far the receiver's gain has lifted both."""


class BackgroundTracker:
    """Remembers the floor from block to block, so that a long, wide signal does not become it."""

    def __init__(self) -> None:
        self._latest: Background | None = None

    def estimate(self, cells: Array, least: float, is_modulated: bool) -> Background | None:
        """From a block's power `[rows, bins]`. None if it holds only dead rows."""
        if self._latest and len(cells) < 1.5 * TILE_ROWS:  # Too few to tell noise from signal.
            return self._latest._replace(gain=self._latest.gain[-1:])
        tiles, is_live = _tiles(cells)
        if not is_live.any():
            return None
        tiles = tiles[is_live]
        smooth = scipy.ndimage.uniform_filter1d(tiles, 9, axis=1, mode="nearest")
        is_quiet = smooth <= 1.6 * np.maximum(smooth.min(axis=0), 0)
        shares = is_quiet / np.maximum(is_quiet.sum(axis=0, dtype=np.float32), 1)
        quiet, steady = (np.einsum("tb,tb->b", shares, each) for each in (smooth, tiles))
        quiet = np.maximum(quiet, max(least, _FLOAT_RANGE * tiles.max(), 1e-30))

        floor = _under(quiet, _WIDEST)
        if is_modulated and (quiet < 3 * floor).all():
            floor = _under(quiet, _WIDEST_IF_MODULATED)
        passband = floor > _STOPBAND * floor.max()
        floor = self._remembered(np.maximum(floor, _STOPBAND * floor.max()), passband)

        gain = np.ones(len(is_live), np.float32)
        lift = _low_end(smooth[:, passband] / floor[passband])
        gain[is_live] = scipy.ndimage.grey_opening(lift, _MIN_GAIN_TILES, mode="nearest").clip(1)
        floor = np.maximum(floor, _STEADY_RANGE * steady.max())
        self._latest = Background(floor, np.maximum(steady * is_live.all(), floor), gain)
        return self._latest

    def _remembered(self, floor: Array, passband: Array) -> Array:
        if not self._latest:
            return floor
        held = self._latest.floor * _low_end(floor[passband] / self._latest.floor[passband])
        return np.where(floor > 2.5 * held, held, floor)


def _tiles(cells: Array) -> tuple[Array, Array]:
    """Means over the live rows of each tile, and which tiles have enough of those."""
    starts = np.arange(max(len(cells) // TILE_ROWS, 1)) * TILE_ROWS
    live_rows = np.add.reduceat(cells[:, ::16].any(axis=1), starts, dtype=np.float32)
    whole = cells[: starts[-1]].reshape(-1, TILE_ROWS, cells.shape[1]).sum(axis=1)
    sums = np.concatenate([whole, cells[starts[-1] :].sum(axis=0, keepdims=True)])
    is_live = live_rows >= max(min(live_rows.max(), 0.75 * TILE_ROWS), 1)
    return sums / np.maximum(live_rows, 1)[:, None], is_live


def _under(spectrum: Array, widest: float) -> Array:
    """Follows slopes, passbands and ripple, but no hump that is narrower than `widest`."""
    size = int(widest * len(spectrum)) | 1
    padded = np.pad(spectrum, size, mode="edge")
    edge = len(spectrum) // 16  # A signal that reaches the band's edge is no slope.
    padded[:size] = min(spectrum[0], 4 * spectrum[: 4 * edge].min())
    padded[-size:] = min(spectrum[-1], 4 * spectrum[-4 * edge :].min())
    opened = scipy.ndimage.grey_opening(padded, size)[size:-size]
    return np.where(spectrum < _RIPPLE * opened, spectrum, np.minimum(spectrum, 1.2 * opened))


def _low_end(ratios: Array) -> Array:
    """Along the last axis: what the parts that no signal covers have in common."""
    rank = ratios.shape[-1] // 8
    return np.partition(ratios, rank, axis=-1)[..., rank] * 1.1
