"""From a stream of samples to the frames that a model takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from iqduel.bursts import symbols
from iqduel.bursts.box import Box
from iqduel.bursts.find import Finder, Part
from iqduel.bursts.tune import Tuner
from iqduel.bursts.view import Signal
from iqduel.card import Card
from iqduel.errors import InvalidInput
from iqduel.files.recording import Recording
from iqduel.frames import Array

BLOCK_SAMPLES = 1 << 18
_JUDGED_SAMPLES, _MIN_JUDGED_FRAMES = 1 << 15, 32
_BANDWIDTHS_WITHOUT_SYMBOLS = 4
_MIN_FRAME_SHARE = 0.25
"""A bare tone has no bandwidth to go by, so it is resampled to this much of a frame."""
_MAX_UPSAMPLING = 16


@dataclass(frozen=True)
class Overrides:
    """What the caller knows of the signal. An offset also keeps only the bursts that cover it."""

    offset_hz: float | None = None
    bandwidth_hz: float | None = None
    symbol_rate_hz: float | None = None

    def in_cycles(self, sample_rate_hz: float | None) -> list[float | None]:
        given = {name: hz for name, hz in vars(self).items() if hz is not None}
        if given and not sample_rate_hz:
            raise InvalidInput(f"{min(given)} needs the recording's sample rate")
        rate = sample_rate_hz or 1
        for name, hz in given.items():
            low, high = (-rate / 2, rate / 2) if name == "offset_hz" else (rate / 65536, rate)
            if not low <= hz <= high:
                raise InvalidInput(f"{name} must be between {low:g} and {high:g}; got {hz:g}")
        return [None if hz is None else hz / rate for hz in vars(self).values()]


class Estimate(NamedTuple):
    """In cycles a sample."""

    offset: float
    bandwidth: float
    symbol_rate: float | None


class Tuned(NamedTuple):
    """One part of a burst, with its times counted from the start of the stream."""

    burst: tuple[int, int]
    """The same for all parts of a burst."""
    box: Box
    is_last: bool
    estimate: Estimate | None = None
    tuner: Tuner | None = None
    """Of all of the part, whereas `frames` are from its clearest stretch."""
    frames: Array = np.zeros((0, 0), np.complex64)


class FrontEnd:
    """For one unbroken stretch of a stream, which begins at sample `origin`."""

    def __init__(
        self,
        card: Card,
        overrides: Overrides,
        sample_rate_hz: float | None,
        origin: int = 0,
    ) -> None:
        self._card, self._origin = card, origin
        self._offset, self._bandwidth, self._symbol_rate = overrides.in_cycles(sample_rate_hz)
        self._band_rate = _band_rate(card, sample_rate_hz) if card.takes_whole_band else None
        if self._band_rate and (self._bandwidth or self._symbol_rate):
            raise InvalidInput("this model takes the whole band, so only an offset can be given")
        self._finder = Finder(sample_rate_hz, whole_band=card.takes_whole_band)
        self.min_block = self._finder.min_block

    def push(self, samples: Array, *, is_last: bool = False) -> list[Tuned]:
        """Every block but the last needs `min_block` samples or more."""
        if not np.isfinite(samples.view(np.float32)).all():
            position = self._origin + self._finder.waterfall.sample_count
            position += int(np.isfinite(samples).argmin())
            raise InvalidInput(f"sample {position:,} is NaN or infinity")
        parts = self._finder.push(samples, is_last=is_last)
        return [self._tuned(part) for part in parts if self._is_wanted(part.box)]

    def _is_wanted(self, box: Box) -> bool:
        if self._offset is None or self._band_rate:
            return True
        reach = (self._bandwidth or 0) / 2 + 1 / self._finder.waterfall.bins
        return box.low - reach <= self._offset <= box.high + reach

    def _tuned(self, part: Part) -> Tuned:
        whole = Tuned((self._origin, part.number), self._placed(part.box), part.is_last)
        if not (signal := part.signal):
            return whole
        estimate, box, waterfall = self._estimate(signal), signal.box, self._finder.waterfall
        rate = self._band_rate or self._rate(signal, estimate)
        neighbours = () if self._band_rate else part.neighbours
        tuner = Tuner(box, estimate.offset, rate, self._card.frame_length, neighbours, waterfall.dc)
        frames = tuner.frames(
            waterfall.excerpt(box.start, box.end, estimate.offset, rate),
            max(_JUDGED_SAMPLES // self._card.frame_length, _MIN_JUDGED_FRAMES),
        )
        tuner = replace(tuner, box=self._placed(box.during(part.start, part.box.end)))
        return whole._replace(estimate=estimate, tuner=tuner, frames=frames[frames.any(axis=1)])

    def _estimate(self, signal: Signal) -> Estimate:
        box = signal.box
        if self._band_rate:
            return Estimate(self._offset or 0.0, box.width, None)
        centre = signal.centre if self._offset is None else self._offset
        bandwidth = self._bandwidth or box.width
        rate = bandwidth / symbols.BANDWIDTH
        end = min(box.end, box.start + int(symbols.MAX_SAMPLES / rate))
        samples = self._finder.waterfall.excerpt(box.start, end, centre, rate).retuned(centre, rate)
        found = None if self._symbol_rate else symbols.symbol_rate(samples)
        if self._card.symbol_samples and self._offset is None:
            centre += symbols.residual_offset(samples) * rate
        symbol_rate = self._symbol_rate or (found and float(found * rate))
        return Estimate(float(centre), float(bandwidth), symbol_rate)

    def _rate(self, signal: Signal, estimate: Estimate) -> float:
        card = self._card
        if card.lobe_share:
            least = min(_MIN_FRAME_SHARE * card.frame_length / signal.box.duration, 1)
            return max((self._bandwidth or signal.lobe) / card.lobe_share, least)
        if estimate.symbol_rate and card.symbol_samples:
            return estimate.symbol_rate * card.symbol_samples
        return max(min(estimate.bandwidth * _BANDWIDTHS_WITHOUT_SYMBOLS, 1), 1 / 32)

    def _placed(self, box: Box) -> Box:
        return box.during(self._origin + box.start, self._origin + box.end)


def tuned_parts(
    recording: Recording,
    card: Card,
    overrides: Overrides,
    advance: Callable[[int], None] = lambda _samples: None,
) -> Iterator[list[Tuned]]:
    """The parts that each block of a recording completes."""
    with recording.open() as file:
        for capture in recording.captures:
            front_end = FrontEnd(card, overrides, recording.sample_rate_hz, capture.start)
            edges = np.linspace(capture.start, capture.stop, len(capture) // BLOCK_SAMPLES + 2)
            for start, end in pairwise(edges.astype(int).tolist()):
                samples = recording.layout.read(file, start, end - start)
                yield front_end.push(samples, is_last=end == capture.stop)
                advance(end - start)


def _band_rate(card: Card, sample_rate_hz: float | None) -> float:
    if not (sample_rate_hz and card.sample_rate_hz):
        return 1
    if card.sample_rate_hz > _MAX_UPSAMPLING * sample_rate_hz:
        raise InvalidInput(
            f"the model runs at {card.sample_rate_hz:g} S/s, "
            f"far above the recording's {sample_rate_hz:g}"
        )
    return card.sample_rate_hz / sample_rate_hz
