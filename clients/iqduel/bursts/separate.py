"""Cuts a patch into the signals that it holds: in time, and between channels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy

from iqduel.bursts.box import Box
from iqduel.bursts.measure import LINE_BINS, main_lobe
from iqduel.bursts.view import Signal, View, kinship
from iqduel.bursts.waterfall import Waterfall
from iqduel.frames import Array

PAUSE = 20
"""The longest pause inside a message, over its bandwidth: about 14 of its shortest pulses."""
_FAINTEST, _MIN_SNR = 0.4, 1.5
"""The least signal-to-noise ratio in the band of its patch, and in its own."""
_CLICK_SAMPLES = 16
_VALLEY_DEPTH, _VALLEYS_TRIED = 5.0, 4
_MIN_CHANNEL_BINS = 140
"""With fewer symbols than this, a valley may be chance."""
_GUARD_BAND = 0.15
"""Of a channel. A narrower valley may be the empty centre of OFDM."""
_MAX_KINSHIP = 0.6
_MAX_DEPTH = 8


def separate(
    waterfall: Waterfall, box: Box, around: Sequence[Box], depth: int = 0
) -> Iterator[Signal]:
    """`around` is the other patches, which are looked at by themselves."""
    whole = View.of(waterfall, box)
    drowning = [other for other in around if other.drowns(box)]
    for span in (spans := _spans(whole, drowning)):
        view = whole.cropped(*span)
        if over := [other for other in drowning if other.time_gap(view.box) < 0]:
            weak = View.of(waterfall, view.box.clear_of(over)).signal()
            if _stands_out(weak) and weak.box.power > _FAINTEST * box.floor * box.width:
                yield weak._replace(box=weak.box.during(view.box.start, view.box.end))
        elif depth < _MAX_DEPTH and (halves := _channels(waterfall, view)):
            # The weaker may go on where the two together were taken to end.
            start = box.start if span == spans[0] else view.box.start
            end = box.end if span == spans[-1] else view.box.end
            for each in halves:
                yield from separate(waterfall, each.during(start, end), (), depth + 1)
        elif not _is_click(view) and _stands_out(signal := view.signal()):
            yield signal


def _stands_out(signal: Signal) -> bool:
    return signal.box.power > _MIN_SNR * signal.box.floor * signal.core


def _is_click(view: View) -> bool:
    """Whether nearly all of its energy is in a few samples."""
    peaks = np.maximum(view.power - 3, 0)
    is_brief = peaks.sum() ** 2 / view.box.width < _CLICK_SAMPLES * (peaks @ peaks)
    return is_brief or view.box.duration < 2 * _CLICK_SAMPLES


def _spans(view: View, drowning: Sequence[Box]) -> list[tuple[int, int]]:
    """Where its envelope stands above the noise. The weaker it is, the more it is smoothed."""
    power = view.power
    if drowning:
        is_clear = np.ones(len(power), bool)
        for other in drowning:
            is_clear[max(view.index(other.start) - 1, 0) : view.index(other.end) + 1] = False
        if not is_clear.any():
            return []
        power = np.where(is_clear, power, np.median(power[is_clear]))
    level = max(power.mean() - 1, 0.05)
    size = min(int(8 + 150 / level**2), len(power))
    smooth = scipy.ndimage.uniform_filter1d(power, size)
    edges = _runs(smooth > 1 + min(0.35 * level, max(2.5, level / 100)))
    if len(edges := _bridged(edges, PAUSE + size)) > 1:
        edges = _bridged(edges, PAUSE * view.box.width / view.signal().core)
    spans = []
    for first, stop in edges.tolist():
        own = power[first:stop]
        if own.sum() - len(own) > max(15 + 7 * len(own) ** 0.5, _FAINTEST * len(own)):
            # Smoothing has smeared the edges of a strong signal outwards.
            on = np.flatnonzero(own > own.mean() / 8) if size < 16 else (0, len(own) - 1)
            spans.append((first + int(on[0]), first + int(on[-1]) + 1))
    return spans


def _channels(waterfall: Waterfall, view: View) -> list[Box]:
    """The two sides of a deep valley in its spectrum, if they are two signals."""
    excess = view.excess
    if len(excess) < 2 * _MIN_CHANNEL_BINS:
        return []
    low, high, _ = main_lobe(excess)
    size = max(int(min(len(excess) / 64, (high - low) / 24)), 9)
    fine, broad = (scipy.ndimage.uniform_filter1d(excess, n) for n in (size, 4 * size))
    sides = np.maximum.accumulate(broad), np.maximum.accumulate(broad[::-1])[::-1]
    lower, top = np.minimum(*sides), broad.max()
    depth = np.where(lower > top / 300, lower, 0) / (np.maximum(fine, 0) + 0.6)
    depth[:LINE_BINS] = depth[-LINE_BINS:] = 0
    valleys = (a + int(depth[a:b].argmax()) for a, b in _runs(depth > _VALLEY_DEPTH).tolist())
    for valley in sorted(valleys, key=lambda at: -depth[at])[:_VALLEYS_TRIED]:
        if _parts_two(waterfall, view, broad, valley):
            border = view.frequency(valley)
            return [replace(view.box, high=border), replace(view.box, low=border)]
    return []


def _parts_two(waterfall: Waterfall, view: View, spectrum: Array, valley: int) -> bool:
    (a, b, _), (c, d, _) = main_lobe(view.excess[:valley]), main_lobe(view.excess[valley:])
    narrower, gap = min(b - a, d - c), valley + c - b
    if narrower < _MIN_CHANNEL_BINS or gap < _GUARD_BAND * narrower + 12:
        return False
    centres = (a + b) / 2, valley + (c + d) / 2
    bands = (a - (b - a) / 4, valley), (valley, valley + d + (d - c) / 4)
    one, other = (
        replace(view.box, low=view.frequency(low), high=view.frequency(high)) for low, high in bands
    )
    return not _is_side_lobe(spectrum, *centres) and kinship(waterfall, one, other) < _MAX_KINSHIP


def _is_side_lobe(spectrum: Array, *centres: float) -> bool:
    """Whether the weaker is far weaker, and has a twin on the other side of the stronger."""
    weak, strong = sorted((int(at) for at in centres), key=lambda at: spectrum[at])
    mirror = np.clip(2 * strong - weak, 0, len(spectrum) - 1)
    return bool(spectrum[strong] / 10 > spectrum[weak] and spectrum[mirror] > spectrum[weak] / 4)


def _runs(is_on: Array) -> Array:
    """`[runs, 2]`: the first and the stop of each."""
    padded = np.concatenate([[False], is_on, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def _bridged(runs: Array, gap: float) -> Array:
    if len(runs) < 2:
        return runs
    apart = runs[1:, 0] - runs[:-1, 1] > gap
    return np.stack([runs[np.r_[True, apart], 0], runs[np.r_[apart, True], 1]], axis=1)
