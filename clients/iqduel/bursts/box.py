"""A patch of a waterfall, and how two patches can stand to each other."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

MUCH_STRONGER = 16.0
SIDE_LOBE, SPLATTER = 100.0, 500.0
"""How much weaker than a burst its products are: beside it, and anywhere in the band."""


@dataclass(frozen=True)
class Box:
    """Time is in samples, and frequency in cycles a sample."""

    start: int
    end: int
    low: float
    high: float
    power: float
    """Its mean, less the noise."""
    floor: float
    """The noise density there, as the power that it would have over the whole band."""
    is_steady: bool = False
    """Whether it has gone on for so long that it is no burst, with edges that splatter."""

    @property
    def duration(self) -> int:
        return self.end - self.start

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def centre(self) -> float:
        return (self.low + self.high) / 2

    @property
    def area(self) -> float:
        """Duration times bandwidth: about a count of symbols, or a few for a bare tone."""
        return self.duration * self.width

    def time_gap(self, other: Box) -> int:
        """Negative where they overlap."""
        return max(self.start, other.start) - min(self.end, other.end)

    def band_gap(self, other: Box) -> float:
        return max(self.low, other.low) - min(self.high, other.high)

    def outlasts(self, other: Box, margin: int) -> bool:
        return self.start < other.start - margin or self.end > other.end + margin

    def coincides(self, other: Box, margin: int) -> bool:
        return not (self.outlasts(other, margin) or other.outlasts(self, margin))

    def is_like(self, other: Box, ratio: float = MUCH_STRONGER) -> bool:
        """In power."""
        return self.power < ratio * other.power and other.power < ratio * self.power

    def drowns(self, other: Box) -> bool:
        """Whether it, or its splatter, spoils the band of `other` for a while."""
        shared = -self.band_gap(other)
        lies_over = shared > min(self.width, other.width) / 2
        is_brief = self.duration < other.duration / 3
        return self.time_gap(other) < 0 and (
            (lies_over and (is_brief or self.power * shared / self.width > other.power))
            or (is_brief and not self.is_steady and self.power > SIDE_LOBE * other.power)
        )

    def during(self, start: int, end: int) -> Box:
        return replace(self, start=start, end=end)

    def union(self, other: Box) -> Box:
        start, end = min(self.start, other.start), max(self.end, other.end)
        energy = self.power * self.duration + other.power * other.duration
        active = max(min(self.duration + other.duration, end - start), 1)
        band = min(self.low, other.low), max(self.high, other.high)
        floor, is_steady = min(self.floor, other.floor), self.is_steady or other.is_steady
        return Box(start, end, *band, energy / active, floor, is_steady)

    def clear_of(self, others: Iterable[Box]) -> Box:
        """Its longest stretch that none of `others` overlaps, or all of it if that is too short."""
        stretches, position = [], self.start
        ringing = int(min(4 / self.width, self.duration / 100))
        for other in sorted(others, key=lambda box: box.start):
            stretches.append((position, min(other.start - ringing, self.end)))
            position = max(position, other.end + ringing)
        best = self.during(*max([*stretches, (position, self.end)], key=lambda s: s[1] - s[0]))
        return best if best.duration > self.duration / 64 else self
