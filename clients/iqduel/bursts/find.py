"""Finds the bursts of an unbroken stream of samples, a block at a time, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from iqduel.bursts.background import TILE_ROWS
from iqduel.bursts.box import MUCH_STRONGER, SIDE_LOBE, Box
from iqduel.bursts.messages import Message, Messages
from iqduel.bursts.patches import PatchFinder
from iqduel.bursts.separate import separate
from iqduel.bursts.view import Signal, View
from iqduel.bursts.waterfall import Waterfall
from iqduel.frames import Array

_PART_SAMPLES, _PART_S = 1 << 20, 4.0
_MAX_PAUSE_S = 0.2
_USUAL_RATE_HZ = 1e6  # For a recording that states none.
_MIN_AREA = 24


@dataclass(frozen=True)
class Part:
    """A burst or, if it is long, the next stretch of it."""

    number: int
    """The same for all parts of a burst."""
    box: Box
    """The whole burst so far."""
    start: int
    """Where this part begins."""
    signal: Signal | None
    """The clearest stretch of this part. None if a long burst ended with the part before."""
    neighbours: tuple[Box, ...]
    is_last: bool


class Finder:
    """Each part must be cut out of `waterfall` before the next block is pushed."""

    def __init__(self, sample_rate_hz: float | None, *, whole_band: bool) -> None:
        rate = sample_rate_hz or _USUAL_RATE_HZ
        self.waterfall = Waterfall(int(np.clip(2 ** round(np.log2(rate / 200)), 64, 512)))
        self.min_block = 2 * TILE_ROWS * self.waterfall.hop
        self._part = int(np.clip(_PART_S * rate, 4 * self.min_block, _PART_SAMPLES))
        max_pause = min(round(_MAX_PAUSE_S * rate), self._part // 2)
        self._patches, self._whole_band = PatchFinder(self.waterfall.bins), whole_band
        self._messages = Messages(self.waterfall, max_pause, whole_band=whole_band)
        self._coming: list[Box] = []
        self._past: list[Box] = []
        self._recent: list[Box] = []

    def push(self, samples: Array, *, is_last: bool = False) -> Iterator[Part]:
        """Every block but the last needs `min_block` samples or more."""
        waterfall = self.waterfall
        if not waterfall.sample_count + len(samples):
            return
        start = waterfall.rows * waterfall.hop
        sizes = waterfall.extend(samples, is_last=is_last)
        now = waterfall.sample_count if is_last else (waterfall.rows - 1) * waterfall.hop
        found = self._patches.find(sizes, start, samples, waterfall.dc)
        ended = self._track(found, now, is_last)

        self._past += ended
        patches = [*self._past, *self._coming]
        signals: list[Signal] = []
        for patch in sorted(ended, key=lambda patch: -patch.power):
            over = [
                other
                for other in (*patches, *(signal.box for signal in signals))
                if other.power > patch.power or (patch.is_steady and not other.is_steady)
            ]
            signals += separate(waterfall, patch, over)
        around = [*self._coming, *self._recent, *(signal.box for signal in signals)]
        for signal in sorted(signals, key=lambda signal: signal.box.start):
            self._messages.add(signal, around)
        yield from self._report(now, is_last)

        unreported = (max(m.box.start, m.reported) for m in self._messages.open)
        needed = min([now, *unreported, *(patch.start for patch in self._coming)])
        self._recent = [box for box in self._recent if box.end > needed - self._part // 8]
        self._past = [box for box in self._past if box.end > needed]
        waterfall.forget(needed - 2 * waterfall.bins)

    def _track(self, found: list[Box], now: int, is_last: bool) -> list[Box]:
        """Joins patches across blocks. Returns those that ended, and the old part of long ones."""
        patches, bins = self._coming, self.waterfall.bins
        for patch in sorted(found, key=lambda box: -box.duration):
            joined = patch
            while old := next((old for old in patches if _touch(old, joined, bins)), None):
                patches.remove(old)
                joined = joined.union(old)
            patches.append(joined)
        ended, self._coming = [], []
        for patch in patches:
            if is_last or patch.end < now - bins:
                ended.append(patch.during(patch.start, min(patch.end, now)))
            elif patch.duration > 1.25 * self._part:
                cut = patch.end - self._part // 4
                ended.append(patch.during(patch.start, cut))
                # Its band starts afresh, or all that it ever touched would stay part of it.
                latest = [each for each in found if each.band_gap(patch) < 0 and each.is_steady]
                rest = reduce(Box.union, latest) if latest else patch
                band = max(rest.low, patch.low), min(rest.high, patch.high)
                self._coming.append(replace(patch, start=cut, low=band[0], high=band[1]))
            else:
                self._coming.append(patch)
        return [patch for patch in ended if patch.duration > 0]

    def _report(self, now: int, is_last: bool) -> Iterator[Part]:
        messages = self._messages
        ended = {m for m in messages.open if is_last or messages.has_ended(m, now, self._coming)}
        for message in sorted(messages.open, key=lambda message: message.box.end):
            start = max(message.box.start, message.reported)
            if message not in ended and message.box.end - start < 0.9 * self._part:
                continue
            own = message.box.during(start, message.box.end)
            others = (m.box for m in messages.open if m is not message)
            around = [b for b in (*others, *self._recent, *self._coming) if b.time_gap(own) < 0]
            if message in ended:
                messages.open.remove(message)
                self._recent.append(message.box)
            is_new = not message.reported or message.is_spur
            if is_new and (self._is_click(message) or messages.is_spur(own, around)):
                message.is_spur, message.reported = True, own.end
                continue
            signal = self._clearest(message, own, around) if own.duration > 0 else None
            message.is_spur, message.reported = False, own.end
            yield Part(message.number, message.box, start, signal, tuple(around), message in ended)

    def _is_click(self, message: Message) -> bool:
        box = message.box
        return box.duration < self.waterfall.hop and box.area < _MIN_AREA

    def _clearest(self, message: Message, own: Box, around: list[Box]) -> Signal:
        def drowns(other: Box) -> bool:
            if self._whole_band:
                return other.power > MUCH_STRONGER * own.power
            return other.drowns(own)

        clear = own.clear_of(filter(drowns, around))
        if clear == own and message.is_measured:
            return message.latest
        if self._whole_band:
            return Signal(clear, clear.centre, clear.width, clear.width, clear.centre)
        slack = own.width / 4 + 4 / max(clear.duration, 1)
        below = ((min(b.high, own.low) + own.low) / 2 for b in around if b.centre < own.low)
        above = ((max(b.low, own.high) + own.high) / 2 for b in around if b.centre > own.high)
        low, high = max(own.low - slack, -0.5, *below), min(own.high + slack, 0.5, *above)
        return View.of(self.waterfall, replace(clear, low=low, high=high)).signal()


def _touch(a: Box, b: Box, bins: int) -> bool:
    """Whether they are one patch, and not a burst across a longer, weaker signal."""
    if bins < a.start and a.duration < 32 * bins and a.coincides(b, 2 * bins):
        return a.band_gap(b) < max(a.width, b.width)  # A short burst's spectrum has notches.
    if a.time_gap(b) > bins // 2 or a.band_gap(b) > 1 / bins:
        return False
    narrow, wide = sorted((a, b), key=lambda box: box.width)
    if narrow.is_steady and not wide.is_steady and wide.width > 3 * narrow.width:
        places = wide.low, wide.centre, wide.high  # Where a carrier is, beside its sidebands.
        is_carrier = min(abs(narrow.centre - at) for at in places) < narrow.width / 2
        return (
            is_carrier
            and narrow.width < 16 / bins
            and wide.power < narrow.power
            and wide.duration > 4 * bins
        )
    weak, strong = sorted((a, b), key=lambda box: box.power)
    if strong.power > SIDE_LOBE * weak.power and weak.width > 2 * strong.width:
        return False  # A key click would make the patch as wide as itself.
    stands_out = strong.power > MUCH_STRONGER * weak.power or (
        strong.power > 2 * weak.power and strong.width > 3 * weak.width
    )
    return not (stands_out and weak.outlasts(strong, TILE_ROWS * bins // 2))
