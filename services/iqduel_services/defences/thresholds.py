"""Thresholds that hold a false-alarm rate at every noise level."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array

DEFAULT_FALSE_ALARM = 0.05
MIN_CLEAN_FRAMES = 40
_RATES = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5)
_FRAMES_PER_GROUP = 600
_MAX_GROUPS = 36
_MIN_FRAMES_AN_SNR = 400
_MAX_EXCESS_AT_AN_SNR = 1.7


@dataclass(frozen=True)
class Thresholds:
    """A score's upper quantiles on clean frames, in groups by how noisy the frames look.

    Attributes:
        rates: the calibrated false-alarm rates, rising.
        edges: the noise levels at which one group ends and the next begins.
        scores: `[groups][rates]`, what that share of the group's clean frames exceeded.
    """

    rates: list[float]
    edges: list[float]
    scores: list[list[float]]

    @classmethod
    def calibrate(cls, scores: Array, noise_level: Array | None = None) -> Thresholds:
        """From clean frames that no network was trained on. Without levels, one group."""
        order = np.argsort(scores if noise_level is None else noise_level)
        count = 1 if noise_level is None else len(scores) // _FRAMES_PER_GROUP
        groups = np.array_split(order, np.clip(count, 1, _MAX_GROUPS))
        rates = [rate for rate in _RATES if rate * (len(groups[-1]) + 1) >= 1]
        # A fresh clean frame exceeds the k-th highest of n scores with chance k / (n + 1).
        quantiles = [np.quantile(scores[g], 1 - np.array(rates), method="weibull") for g in groups]
        edges = [] if noise_level is None else [float(noise_level[g[0]]) for g in groups[1:]]
        return cls(rates, edges, np.array(quantiles).tolist())

    def at(self, false_alarm: float) -> Array:
        """Each group's threshold, interpolated over the logarithm of the rate."""
        if not self.rates[0] <= false_alarm <= self.rates[-1]:
            raise InvalidInput(
                f"this guard is calibrated for false_alarm {self.rates[0]:g} to "
                f"{self.rates[-1]:g}; got {false_alarm:g}"
            )
        i = max(1, bisect_left(self.rates, false_alarm))
        share = math.log(false_alarm / self.rates[i - 1]) / math.log(
            self.rates[i] / self.rates[i - 1]
        )
        return np.array(
            [row[i - 1] + share * (row[i] - row[i - 1]) for row in self.scores], np.float32
        )

    def evened_out(self, scores: Array, noise_level: Array, snr_db: Array) -> Thresholds:
        """Raises the groups where one SNR's frames are flagged well above the rate.

        Short frames at low SNRs all look equally noisy, and yet they score differently.
        """
        table, group = np.array(self.scores), np.searchsorted(self.edges, noise_level)
        levels, counts = np.unique(snr_db, return_counts=True)
        for level in levels[counts >= _MIN_FRAMES_AN_SNR]:
            own = snr_db == level
            home = np.bincount(group[own], minlength=len(table)) > 0.02 * own.sum()
            for column, rate in enumerate(self.rates):
                if rate * own.sum() >= 10:
                    excess = scores[own] - table[group[own], column]
                    table[home, column] += max(
                        0, np.quantile(excess, 1 - _MAX_EXCESS_AT_AN_SNR * rate)
                    )
        # A lower rate never flags more.
        return Thresholds(
            self.rates, self.edges, np.maximum.accumulate(table[:, ::-1], axis=1)[:, ::-1].tolist()
        )

    def raised_for(self, scores: Array, noise_level: Array) -> Thresholds:
        """Thresholds, none of them lower, whose rates also hold for these clean frames alone."""
        table = np.array(self.scores)
        excess = scores[:, None] - table[np.searchsorted(self.edges, noise_level)]
        lift = [
            np.quantile(excess[:, i], 1 - rate, method="weibull")
            for i, rate in enumerate(self.rates)
        ]
        return Thresholds(self.rates, self.edges, (table + np.maximum(lift, 0)).tolist())
