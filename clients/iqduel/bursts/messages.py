"""Joins the signals that make one message: pulses, tones, sidebands, or parts of a long one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from iqduel.bursts.box import MUCH_STRONGER, SIDE_LOBE, SPLATTER, Box
from iqduel.bursts.separate import PAUSE
from iqduel.bursts.spurs import is_key_click_of, is_spur_of
from iqduel.bursts.view import Signal, kinship
from iqduel.bursts.waterfall import Waterfall

_NEAR_WIDTHS, _NEAR_BINS = 12, 2000
_SPEECH_PAUSE = 500
"""Over the bandwidth: a fifth of a second for a voice."""


@dataclass(eq=False)
class Message:
    number: int
    box: Box
    patience: float
    """The longest pause after which it may go on, in samples."""
    latest: Signal
    is_measured: bool = True
    """Whether `latest` is all of it that has not been reported."""
    reported: int = 0
    """The sample up to which it has been."""
    is_spur: bool = False
    """Whether it has so far been passed over."""


class Messages:
    """With `whole_band`, all that is alike in power and follows on in time is one message."""

    def __init__(self, waterfall: Waterfall, max_pause: int, *, whole_band: bool) -> None:
        self._waterfall, self._max_pause, self._whole_band = waterfall, max_pause, whole_band
        self._margin, self._numbers = 2 * waterfall.bins, count()
        self.open: list[Message] = []

    def add(self, signal: Signal, around: Sequence[Box]) -> None:
        """`around` is all else that is on the air near that time."""
        box = signal.box
        # A sideband is far weaker than its carrier too, so only the plainest spurs go at once.
        if any(
            is_key_click_of(box, other, self._margin)
            or (other.power > SPLATTER * box.power and is_spur_of(box, other, self._margin))
            for other in around
        ):
            return
        pause = self._margin if self._whole_band else min(PAUSE / signal.core, self._max_pause)
        new = Message(next(self._numbers), signal.box, pause, signal)
        while old := next((m for m in self.open if self._are_one(m, new, around)), None):
            self.open.remove(old)
            first = min(old, new, key=lambda message: (not message.reported, message.number))
            patience = min(old.patience, new.patience)
            reported = max(old.reported, new.reported)
            is_measured = new.is_measured and old.reported >= old.box.end
            box = old.box.union(new.box)
            new = Message(first.number, box, patience, signal, is_measured, reported, first.is_spur)
        self.open.append(new)

    def has_ended(self, message: Message, now: int, coming: Sequence[Box]) -> bool:
        """`coming` is the patches that have not ended yet."""
        box = message.box
        limit: float = self._last_heard(box, [*coming, *(m.box for m in self.open)])
        limit += self._breath(box) if message.latest.is_uneven else message.patience

        def may_join(patch: Box) -> bool:
            follows = box.start - self._margin < patch.start < limit
            is_close = self._whole_band or patch.band_gap(box) < 0
            return follows and (is_close or (now < box.end + self._max_pause and _near(patch, box)))

        return now > limit and not any(map(may_join, coming))

    def is_spur(self, box: Box, around: Iterable[Box]) -> bool:
        return any(
            is_spur_of(box, other, self._margin)
            or (
                self._whole_band
                and other.power > MUCH_STRONGER * box.power
                and not box.outlasts(other, 2 * self._margin)
            )
            for other in around
        )

    def _are_one(self, old: Message, new: Message, around: Sequence[Box]) -> bool:
        first, second = sorted((old, new), key=lambda message: message.box.start)
        a, b = first.box, second.box
        if a.time_gap(b) > 2 * self._max_pause or (old.reported and new.reported):
            return False
        is_speech = old.latest.is_uneven and new.latest.is_uneven and a.band_gap(b) < 0
        patience = self._breath(a.union(b)) if is_speech else min(old.patience, new.patience)
        if b.start > a.end + patience and b.start > self._last_heard(a, around) + patience:
            return False
        narrow, wide = sorted((a, b), key=lambda box: box.width)
        overlaps = -a.time_gap(b) > min(a.duration, b.duration) / 2
        is_inside = abs(narrow.centre - wide.centre) < wide.width / 2 + 0.25 / self._waterfall.bins
        crosses = overlaps and wide.width > 4 * narrow.width and narrow.duration > 2 * wide.duration
        if old.latest.is_tone and new.latest.is_tone and a.time_gap(b) > self._margin:
            apart = abs(old.latest.core_centre - new.latest.core_centre)
            is_inside = (
                apart < 2 * max(old.latest.core, new.latest.core) + 0.5 / self._waterfall.bins
            )
        if self._whole_band or (is_inside and not crosses):
            is_alike = a.is_like(b) or is_speech
            if is_alike or self._whole_band or not overlaps:
                return is_alike
        if not overlaps:  # One tone of slow FSK ends as the next begins.
            are_tones = old.latest.is_tone and new.latest.is_tone and a.is_like(b, 3)
            return are_tones and abs(old.latest.box.time_gap(new.latest.box)) < self._margin / 2
        return _near(a, b) and not crosses and self._are_kin(old, new, is_inside)

    def _are_kin(self, old: Message, new: Message, is_inside: bool) -> bool:
        """Of two that are on the air together."""
        a, b = old.box, new.box
        tones = [message.latest.is_tone and message.is_measured for message in (old, new)]
        is_keyed = a.start > self._margin and not (old.reported or new.reported)
        if any(tones) and a.coincides(b, self._margin) and (is_keyed or is_inside):
            return True
        start = max(a.start, b.start, old.reported, new.reported)
        is_likely = (a.is_like(b, 8) and a.coincides(b, self._margin + a.duration // 8)) or (
            a.is_like(b, SIDE_LOBE)
            and all(m.latest.is_tone or m.latest.is_uneven for m in (old, new))
        )
        if not is_likely or min(a.end, b.end) - start < self._margin:
            return False
        both = (replace(box, start=start) for box in (a, b))
        return a.band_gap(b) >= 0 and kinship(self._waterfall, *both) >= 1

    def _breath(self, box: Box) -> float:
        return min(_SPEECH_PAUSE / box.width, self._max_pause)

    def _last_heard(self, box: Box, around: Iterable[Box]) -> int:
        """Its end or, if a stronger burst drowned it there, that burst's."""
        drowning = (
            other.end + 2 * self._margin
            for other in around
            if abs(other.start - box.end) < 2 * self._margin
            and other.power > MUCH_STRONGER * box.power
        )
        return min(max(drowning, default=box.end), box.end + self._max_pause)


def _near(a: Box, b: Box) -> bool:
    """In frequency. A bare tone has no width to go by, so its duration counts too."""
    shorter = max(min(a.duration, b.duration), 1)
    return a.band_gap(b) < _NEAR_WIDTHS * max(a.width, b.width) + _NEAR_BINS / shorter
