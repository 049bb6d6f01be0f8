"""From a recording to tuned bursts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from iqduel.bursts.find import Box, find_boxes
from iqduel.bursts.measure import MEASURED_SAMPLES, Estimate, measure
from iqduel.bursts.tune import Tuner
from iqduel.card import Card
from iqduel.errors import InvalidInput
from iqduel.files.recording import Recording

_BANDWIDTHS_WITHOUT_SYMBOLS = 4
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


def tuned_bursts(
    recording: Recording,
    card: Card,
    overrides: Overrides,
    advance: Callable[[int], None] = lambda _samples: None,
) -> Iterator[tuple[Estimate, Tuner]]:
    """Every burst, in order of time. One that is shorter than a frame has no pieces."""
    offset, bandwidth, symbol_rate = overrides.in_cycles(recording.sample_rate_hz)
    if not card.symbol_samples and (bandwidth or symbol_rate):
        raise InvalidInput("this model takes the whole band, so only an offset can be given")
    recording.frame_count(card.frame_length)
    with recording.open() as file:
        for boxes in find_boxes(recording, whole_band=not card.symbol_samples, advance=advance):
            starts, ends = np.array([(box.start, box.end) for box in boxes]).reshape(-1, 2).T
            for box in boxes:
                if not card.symbol_samples:
                    estimate = Estimate(offset or 0.0, box.high - box.low, None)
                    decimation = _whole_band_decimation(recording, card)
                    yield estimate, Tuner(box, estimate.offset, decimation, card.frame_length, ())
                elif offset is None or _covers(box, offset, bandwidth):
                    count = min(box.end - box.start, MEASURED_SAMPLES)
                    estimate = measure(
                        recording.layout.read(file, box.start, count), box, offset, bandwidth
                    )
                    estimate = estimate._replace(symbol_rate=symbol_rate or estimate.symbol_rate)
                    at_once = np.flatnonzero((starts < box.end) & (ends > box.start))
                    others = tuple(boxes[index] for index in at_once if boxes[index] is not box)
                    rate = _model_rate(estimate, card.symbol_samples)
                    yield estimate, Tuner(box, estimate.offset, 1 / rate, card.frame_length, others)


def _covers(box: Box, offset: float, bandwidth: float | None) -> bool:
    reach = (bandwidth or 0) / 2
    return box.low - reach <= offset <= box.high + reach


def _model_rate(estimate: Estimate, symbol_samples: float) -> float:
    if estimate.symbol_rate:
        return estimate.symbol_rate * symbol_samples
    return max(min(estimate.bandwidth * _BANDWIDTHS_WITHOUT_SYMBOLS, 1), 1 / 32)


def _whole_band_decimation(recording: Recording, card: Card) -> float:
    if not (recording.sample_rate_hz and card.sample_rate_hz):
        return 1
    if card.sample_rate_hz > _MAX_UPSAMPLING * recording.sample_rate_hz:
        raise InvalidInput(
            f"the model runs at {card.sample_rate_hz:g} S/s, "
            f"far above the recording's {recording.sample_rate_hz:g}"
        )
    return recording.sample_rate_hz / card.sample_rate_hz
