"""The one transform of a capture. Bursts are found in its power, and cut out of its bins."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from iqduel.frames import Array
from iqduel.signals.baseband import phasor

_ROWS_AT_ONCE = 64  # So that each step's result is still in the cache for the next.
_GUARD_BINS = 4
_PADDING = 16  # So that one end of an excerpt does not ring into the other.


class Excerpt(NamedTuple):
    """Part of a capture, mixed down by `centre` and decimated by `step`."""

    samples: Array
    start: int
    step: int = 1
    centre: float = 0.0

    def spectrum(self, centre: float, rate: float, size: int) -> Array:
        """The FFT bins, in FFT order, of `size` samples retuned to `centre` and `rate`."""
        own = fft.fft(self.samples, size, norm="forward")
        count = max(round(rate * self.step * size), 1)
        kept = min(count, size)
        bins = np.arange(-(kept // 2), kept - kept // 2)
        moved = np.zeros(count, np.complex64)
        moved[bins] = own.take(bins + self._shift(centre, size), mode="wrap")
        return moved

    def retuned(self, centre: float, rate: float) -> Array:
        """Its samples, around `centre` and at `rate` samples for each of the capture's."""
        size = self.padded_size
        spectrum = self.spectrum(centre, rate, size)
        return fft.ifft(spectrum, norm="forward")[: self.retuned_count(rate)]

    def untuned(self, samples: Array, centre: float, rate: float) -> Array:
        """The reverse of `retuned`."""
        size = self.padded_size
        padded = np.zeros(max(round(rate * self.step * size), 1), np.complex64)
        padded[: len(samples)] = samples
        restored = Excerpt(padded, 0).spectrum(0, size / len(padded), len(padded))
        restored = np.roll(restored, self._shift(centre, size))
        return fft.ifft(restored, norm="forward")[: len(self.samples)]

    def retuned_count(self, rate: float) -> int:
        return max(round(len(self.samples) * self.step * rate), 1)

    @property
    def padded_size(self) -> int:
        return int(fft.next_fast_len(len(self.samples) + _PADDING))

    def _shift(self, centre: float, size: int) -> int:
        return round((centre - self.centre) * self.step * size)


class Waterfall:
    """Hann windows that overlap by half, so that they add up to the samples again.

    Row r is centred on sample `r * hop`, and its bins run from the lowest frequency up.
    """

    def __init__(self, bins: int) -> None:
        self.bins, self.hop = bins, bins // 2
        self.rows = self.sample_count = 0
        self.dc = 0j
        """The receiver's offset in the latest rows. It has been taken out of them."""
        self._window = np.hanning(bins + 1)[:-1] * phasor(np.pi * np.arange(bins)).real.round()
        self._window = self._window.astype(np.float32).repeat(2)
        self._blocks: deque[tuple[int, Array]] = deque()
        self._tail = np.zeros(0, np.complex64)

    def extend(self, samples: Array, *, is_last: bool) -> Array:
        """The new rows' magnitudes, scaled as the samples' own. A dead row is all zeros."""
        parts = [self._tail, samples]
        if not self.sample_count:  # Padding with zeros would make a step of the offset.
            parts[0] = np.full(self.hop, samples[: self.bins].mean())
        self.sample_count += len(samples)
        if is_last:
            last = np.concatenate([self._tail, samples[-self.bins :]]).mean()
            parts.append(np.full(self.hop + -self.sample_count % self.hop, last))
        joined = np.concatenate(parts, dtype=np.complex64)
        count = len(joined) // self.hop - 1
        self._tail = joined[count * self.hop :].copy()

        windows = sliding_window_view(joined.view(np.float32), 2 * self.bins)[:: self.bins]
        rows = np.empty((count, self.bins), np.complex64)
        sizes = np.empty(rows.shape, np.float32)
        for first in range(0, count, _ROWS_AT_ONCE):
            some = slice(first, min(first + _ROWS_AT_ONCE, count))
            np.multiply(windows[some], self._window, out=rows[some].view(np.float32))
            rows[some] = fft.fft(rows[some], overwrite_x=True)
            np.abs(rows[some], out=sizes[some])

        probes = joined[: (count + 1) * self.hop].reshape(count + 1, -1)[:, :: self.hop // 16]
        is_flat = (probes == probes[:, :1]).all(axis=1)
        is_dead = is_flat[:-1] & is_flat[1:] & (sizes[:, ::8].min(axis=1) <= 1e-5 * sizes.max(1))
        self._remove_dc(rows, sizes, is_dead)
        sizes[is_dead] = 0
        self._blocks.append((self.rows, rows))
        self.rows += count
        return np.multiply(sizes, np.float32((3 * self.bins / 8) ** -0.5), out=sizes)

    def forget(self, before: int) -> None:
        while self._blocks and (self._blocks[0][0] + len(self._blocks[0][1])) * self.hop < before:
            self._blocks.popleft()

    def excerpt(self, start: int, end: int, centre: float, width: float) -> Excerpt:
        """It holds at least that band, and costs in proportion to it."""
        bins = min(1 << int(width * self.bins + _GUARD_BINS).bit_length(), self.bins)
        middle, step = 2 * round(centre * self.bins / 2), self.bins // bins  # Even: no row turns.
        columns = np.arange(bins) + middle + (self.bins - bins) // 2
        first, stop = start // self.hop, -(-end // self.hop) + 1
        pieces = [
            rows[max(first - row, 0) : stop - row].take(columns, axis=1, mode="wrap")
            for row, rows in self._blocks
            if row < stop and first < row + len(rows)
        ]
        windows = fft.ifft(np.concatenate(pieces), overwrite_x=True)
        samples = (windows[:-1, bins // 2 :] + windows[1:, : bins // 2]).ravel() / step
        samples[1::2] *= -1
        skip = (start - first * self.hop) // step
        samples = samples[skip : skip + max((end - start) // step, 1)]
        return Excerpt(samples, first * self.hop + skip * step, step, middle / self.bins)

    def _remove_dc(self, rows: Array, sizes: Array, is_dead: Array) -> None:
        """Goes by the quietest rows, since a signal may be keyed at the centre."""
        if not (live := np.flatnonzero(~is_dead)).size:
            return
        middle = slice(self.hop - 1, self.hop + 2)
        quietest = live[np.argsort(sizes[live, self.hop - 8 : self.hop + 9].sum(axis=1))]
        at_dc = rows[quietest[: len(live) // 4 + 1], self.hop]
        self.dc = complex(np.median(at_dc.real), np.median(at_dc.imag)) / self.hop
        rows[live, middle] -= (self.dc * self.hop * np.array([-0.5, 1, -0.5])).astype(np.complex64)
        sizes[:, middle] = np.abs(rows[:, middle])
