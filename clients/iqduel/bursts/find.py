"""Finds where a recording's spectrogram stands above its noise floor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from iqduel.errors import InvalidInput
from iqduel.files.recording import Recording
from iqduel.frames import Array

BINS = 256
_HOP = BINS // 2
_BLOCK = 1 << 20
_SMOOTHING = (8, 3)  # Hops by bins.
_SEED, _EXTENT = 5.5, 2.5
"""Over the floor: noise almost never reaches the first, and a burst extends down to the second."""
_DYNAMIC_RANGE = 1e-3
"""Whatever is this much weaker than a burst at the same moment is taken for its spurs."""
_MIN_AREA = 40
"""Duration times bandwidth, about a count of symbols. Anything smaller is a click."""
_MAX_GAP = 4 * _HOP


@dataclass(frozen=True)
class Box:
    """A patch of time, in samples, and of frequency, in cycles a sample."""

    start: int
    end: int
    low: float
    high: float
    peak: float
    floor: float
    """The noise density there, as the power that it would have over the whole band."""
    dc: complex
    """The receiver's DC offset at the time."""

    def shares_time(self, other: "Box", gap: int = 0) -> bool:
        return self.start < other.end + gap and other.start < self.end + gap

    def shares_band(self, other: "Box", gap: float = 0) -> bool:
        return self.low < other.high + gap and other.low < self.high + gap

    def union(self, other: "Box") -> "Box":
        weaker, stronger = sorted((self, other), key=lambda box: box.peak)
        if weaker.peak < stronger.peak / 30:  # Its splatter or its tail.
            return stronger
        times = min(self.start, other.start), max(self.end, other.end)
        band = min(self.low, other.low), max(self.high, other.high)
        return Box(*times, *band, stronger.peak, stronger.floor, stronger.dc)


def find_boxes(
    recording: Recording, *, whole_band: bool, advance: Callable[[int], None]
) -> Iterator[list[Box]]:
    """The bursts of each capture, by start. With `whole_band`, all that share a time are one."""
    with recording.open() as file:
        for capture in recording.captures:
            boxes: list[Box] = []
            edges = np.linspace(capture.start, capture.stop, len(capture) // _BLOCK + 2).astype(int)
            for start, end in zip(edges.tolist(), edges[1:].tolist(), strict=False):
                samples = recording.layout.read(file, start, end - start)
                if not np.isfinite(samples).all():
                    raise InvalidInput(
                        f"sample {start + np.isfinite(samples).argmin():,} is NaN or infinity"
                    )
                boxes += _boxes_in(samples, start)
                advance(end - start)
            merged = _merge(boxes, band_gap=1 if whole_band else 2 / BINS)
            yield [
                box for box in merged if (box.end - box.start) * (box.high - box.low) > _MIN_AREA
            ]


def spectrogram(samples: Array) -> Array:
    """Power `[hops, BINS]` from the lowest frequency up, on the scale of the samples' own."""
    window = np.hanning(BINS).astype(np.float32)
    windows = sliding_window_view(samples, BINS)[::_HOP] * (window / np.linalg.norm(window))
    return np.abs(fft.fftshift(fft.fft(windows), axes=1)) ** 2


def _boxes_in(samples: Array, origin: int) -> list[Box]:
    scale = float(np.abs(samples).max(initial=0))
    if len(samples) < BINS or not scale:
        return []
    means = samples[: len(samples) // BINS * BINS].reshape(-1, BINS).mean(axis=1)
    dc = complex(np.median(means.real), np.median(means.imag))
    cells = spectrogram((samples - dc) / scale)
    # The offset also drifts, so its bins are bridged rather than trusted.
    middle = BINS // 2
    bridge = (cells[:, middle - 2] + cells[:, middle + 2])[:, None] / 2
    cells[:, middle - 1 : middle + 2] = np.minimum(cells[:, middle - 1 : middle + 2], 3 * bridge)

    sharp = scipy.ndimage.uniform_filter1d(cells, _SMOOTHING[1], axis=1)
    smooth = scipy.ndimage.uniform_filter1d(sharp, _SMOOTHING[0], axis=0)
    floor = _floor(cells)
    # A strong burst lifts the whole band for as long as it lasts.
    lift = np.maximum(np.quantile(smooth[:, ::4] / floor[::4], 0.25, axis=1, keepdims=True), 1)
    level = smooth / np.maximum(floor * lift, _DYNAMIC_RANGE / _SEED * smooth.max(1, keepdims=True))
    regions, _ = scipy.ndimage.label((level > _EXTENT) & (sharp > 0.05 * smooth))

    boxes = []
    places = scipy.ndimage.find_objects(regions)
    for region in np.unique(regions[(level > _SEED) & (sharp > smooth) & (regions > 0)]):
        hops, bins = places[region - 1]
        first, last = _trim(cells[hops, bins].mean(axis=1), floor[bins].mean())
        first, last = hops.start + first, hops.start + last
        start = 0 if first < 2 else first * _HOP + _HOP // 2
        end = len(samples) if last > len(cells) - 2 else last * _HOP + _HOP // 2
        low, high = ((edge - 0.5) / BINS - 0.5 for edge in (bins.start, bins.stop))
        peak, noise = (scale**2 * float(p) for p in (smooth[hops, bins].max(), floor[bins].mean()))
        boxes.append(Box(origin + start, origin + end, low, high, peak, noise, dc))
    return boxes


def _floor(cells: Array) -> Array:
    """Noise power in each bin. It follows a receiver's ripple, but not a continuous signal."""
    some = cells[:: len(cells) // 1024 + 1]
    to_mean = -1 / np.log(0.75)  # Noise cells are exponentially distributed.
    overall = max(np.quantile(some, 0.25) * to_mean, 1e-12)
    by_bin = scipy.ndimage.median_filter(np.quantile(some, 0.25, axis=0) * to_mean, 15)
    return np.clip(by_bin, overall, 1.8 * overall).astype(np.float32)


def _trim(band_power: Array, floor: float) -> tuple[int, int]:
    """The run of hops that best stands above the floor, which undoes the smoothing's smear."""
    threshold = floor + 0.25 * max(np.median(band_power) - floor, 0)
    threshold = max(threshold, 0.02 * np.quantile(band_power, 0.9))
    surplus = np.r_[0, np.cumsum(np.clip(band_power - threshold, None, 3 * threshold))]
    last = max(1, int(np.argmax(surplus - np.minimum.accumulate(surplus))))
    return int(np.argmin(surplus[:last])), last


def _merge(boxes: list[Box], band_gap: float) -> list[Box]:
    closed: list[Box] = []
    current: list[Box] = []
    for box in sorted(boxes, key=lambda box: box.start):
        closed += [old for old in current if not old.shares_time(box, _MAX_GAP)]
        current = [old for old in current if old.shares_time(box, _MAX_GAP)]
        while joined := next((old for old in current if _one_signal(old, box, band_gap)), None):
            current.remove(joined)
            box = box.union(joined)  # noqa: PLW2901
        current.append(box)
    return sorted(closed + current, key=lambda box: box.start)


def _one_signal(a: Box, b: Box, band_gap: float) -> bool:
    weak, strong = sorted((a, b), key=lambda box: box.peak)
    sidelobe = weak.peak < strong.peak / 30 and strong.shares_band(
        weak, (strong.high - strong.low) / 2
    )
    return sidelobe or a.shares_band(b, band_gap)
