"""Thresholds that hold a false-alarm rate at every noise level."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array

DEFAULT_FALSE_ALARM = 0.05
MIN_CLEAN_FRAMES = 40
_RATES = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5)
_FRAMES_PER_GROUP = 600
_MAX_GROUPS = 16
_MIN_FRAMES_AN_SNR = 300
_MAX_EXCESS_AT_AN_SNR = 1.5
_COVERED_SHARE = 0.02


class Scored(NamedTuple):
    """A score for each frame, with the conditions that choose its threshold."""

    score: Any
    noise_level: Any
    classes: Any
    """The classifier's."""

    def only(self, rows: Array) -> Scored:
        return Scored(*(column[rows] for column in self))


class ThresholdTable(NamedTuple):
    """The thresholds for one false-alarm rate."""

    edges: Any
    values: Any
    """`[classes, groups]`, or one row for all classes."""

    def of(self, noise_level: Any, classes: Any) -> Any:
        """Each frame's threshold, from arrays or from tensors."""
        if not tf.is_tensor(noise_level):
            return self.values[classes % len(self.values), np.searchsorted(self.edges, noise_level)]
        group = tf.searchsorted(tf.concat([self.edges, [np.inf]], 0), noise_level)
        return tf.gather_nd(self.values, tf.stack([classes % tf.shape(self.values)[0], group], 1))

    def excess(self, scored: Scored) -> Any:
        return scored.score - self.of(scored.noise_level, scored.classes)


@dataclass(frozen=True)
class Thresholds:
    """A score's upper quantiles on clean frames, in groups by how noisy the frames look.

    Attributes:
        rates: the calibrated false-alarm rates, rising.
        edges: the noise levels at which one group ends and the next begins.
        scores: `[groups][rates]`, what that share of the group's clean frames exceeded. Once
            captures have updated them, `[classes][groups][rates]`.
    """

    rates: list[float]
    edges: list[float]
    scores: list[Any]

    @classmethod
    def calibrate(cls, scores: Array, noise_level: Array | None = None) -> Thresholds:
        """From clean frames that no network was trained on. Without levels, one group."""
        groups = [np.arange(len(scores))] if noise_level is None else _groups(noise_level)
        rates = _supported(min(map(len, groups)))
        quantiles = [_exceeded(scores[group], np.array(rates)) for group in groups]
        edges = [] if noise_level is None else [float(noise_level[g[0]]) for g in groups[1:]]
        return cls(rates, edges, np.array(quantiles).tolist())

    def at(self, false_alarm: float) -> ThresholdTable:
        """Interpolated over the logarithm of the rate."""
        if not self.rates[0] <= false_alarm <= self.rates[-1]:
            raise InvalidInput(
                f"this guard is calibrated for false_alarm {self.rates[0]:g} to "
                f"{self.rates[-1]:g}; got {false_alarm:g}"
            )
        i = max(1, bisect_left(self.rates, false_alarm))
        share = math.log(false_alarm / self.rates[i - 1], self.rates[i] / self.rates[i - 1])
        below, above = np.moveaxis(np.array(self.scores, ndmin=3)[..., i - 1 : i + 1], 2, 0)
        values = below + share * (above - below)
        return ThresholdTable(np.array(self.edges, np.float32), values.astype(np.float32))

    def evened_out(self, scores: Array, noise_level: Array, snr_db: Array) -> Thresholds:
        """Raises the groups where one SNR's frames are flagged well above the rate.

        Short frames at low SNRs all look equally noisy, and yet they score differently.
        """
        table, group = np.array(self.scores), np.searchsorted(self.edges, noise_level)
        levels, counts = np.unique(snr_db, return_counts=True)
        for level in levels[counts >= _MIN_FRAMES_AN_SNR]:
            own = snr_db == level
            home = np.bincount(group[own], minlength=len(table)) > _COVERED_SHARE * own.sum()
            for column, rate in enumerate(self.rates):
                if rate * own.sum() >= 10:
                    excess = scores[own] - table[group[own], column]
                    table[home, column] += max(
                        0, np.quantile(excess, 1 - _MAX_EXCESS_AT_AN_SNR * rate)
                    )
        return Thresholds(self.rates, self.edges, _monotonic(table))

    def regrouped(self, edges: list[float]) -> Thresholds:
        """A single group as several equal ones, so that an update can tell them apart."""
        if self.edges:
            return self
        return Thresholds(self.rates, edges, np.repeat(self.scores, len(edges) + 1, -2).tolist())

    def updated(self, captures: Sequence[Scored], class_count: int) -> Thresholds:
        """Moved so that the rates hold in each capture of clean frames.

        Only the noise levels and classes that a capture covers are moved.
        """
        parts = [each.only(rows) for each in captures for rows in _groups(each.noise_level)]
        rates = _supported(sum(len(part.score) for part in parts))
        rates = [rate for rate in rates if rate in self.rates]
        old = np.array(self.scores, ndmin=3)[..., [self.rates.index(rate) for rate in rates]]
        old = np.broadcast_to(old, (class_count, *old.shape[1:]))
        lift = np.full(old.shape, np.nan)
        for part in parts:
            cells = part.classes, np.searchsorted(self.edges, part.noise_level)
            covered = np.outer(*map(_often, cells, old.shape))
            excess, moves = part.score[:, None] - old[cells], covered[cells]
            # False alarms in the conditions that stay use up some of each rate.
            left = np.array(rates) - (excess[~moves] > 0).sum(axis=0) / len(moves)
            left = np.maximum(left, np.array(rates) / 4)
            needed = list(map(_exceeded, excess[moves].T, left))
            lift[covered] = np.fmax(lift[covered], needed)
        return Thresholds(rates, self.edges, _monotonic(old + np.nan_to_num(lift)))


def _groups(noise_level: Array) -> list[Array]:
    count = np.clip(len(noise_level) // _FRAMES_PER_GROUP, 1, _MAX_GROUPS)
    return np.array_split(np.argsort(noise_level), count)


def _supported(frames: int) -> list[float]:
    return [rate for rate in _RATES if rate * (frames + 1) >= 1]


def _exceeded(scores: Array, rate: Any) -> Any:
    """A fresh clean frame exceeds the k-th highest of n scores with chance k / (n + 1)."""
    return np.quantile(scores, 1 - rate, method="weibull")


def _often(indices: Array, size: int) -> Array:
    counts = np.bincount(indices, minlength=size)
    return counts >= min(_COVERED_SHARE * len(indices), counts.max())


def _monotonic(table: Array) -> list[Any]:
    """So that a lower rate never flags more."""
    return np.maximum.accumulate(table[..., ::-1], axis=-1)[..., ::-1].tolist()
