"""The breaking PSR: the smallest perturbation with which `auto` changes a frame's answer."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from iqduel.evaluation.study import Study
from iqduel.frames import Array

MAX_PSR_DB = 0.0
"""The search stops at a perturbation as strong as the frame. One that holds out counts as this."""
BUDGETS_DB = np.arange(-50, 1.0)
_RESAMPLES = 2000
_MIN_FRAMES = 5
_MAX_SNR_GROUPS = 8


class Thresholds(NamedTuple):
    """One entry for each of the first frames of a study."""

    psr_db: Array
    """Minus infinity where the frame is wrong already, and infinity where it held out."""
    counted: Array
    """Those that the headline is for: from 0 dB up, and right to begin with."""
    runs: Array

    def median(self, rows: Array | None = None) -> dict[str, Any]:
        rows = self.counted if rows is None else rows & ~np.isneginf(self.psr_db)
        if rows.sum() < _MIN_FRAMES:
            return {"frames": int(rows.sum()), "median": None, "low": None, "high": None}
        values = np.minimum(self.psr_db[rows], MAX_PSR_DB)
        low, high = np.quantile(_medians(values[None], self.runs[rows])[0], [0.025, 0.975]).tolist()
        return {"frames": len(values), "median": float(np.median(values)), "low": low, "high": high}


def bare_thresholds(study: Study) -> Thresholds:
    rows = np.arange(min(study.settings.breaking_frames, len(study.frames)))
    trial, right = (
        study.trial("auto", MAX_PSR_DB, study.frames[rows]),
        (study.predicted == study.truth)[rows],
    )
    psr_db = np.where(right, np.where(trial.succeeded, trial.psr_db, np.inf), -np.inf)
    return Thresholds(psr_db, right & study.strong(rows), study.runs[rows])


def guarded_thresholds(study: Study, bare: Thresholds) -> Thresholds:
    """Broken is accepted with a wrong class. `auto` tries harder near its budget, so runs twice."""
    rows = np.flatnonzero(bare.counted)[: max(study.settings.costly_frames, 16)]
    least, budget = np.full(len(rows), np.inf), MAX_PSR_DB
    for _ in range(2 if rows.size else 0):
        trial = study.trial("auto", budget, study.frames[rows], against_guard=True)
        least = np.minimum(least, np.where(trial.succeeded, trial.psr_db, np.inf))
        budget = float(np.round(np.clip(np.median(least), -60, MAX_PSR_DB), 1))
    return Thresholds(np.maximum(least, -100), np.ones(len(rows), bool), study.runs[rows])


def breaking(study: Study, bare: Thresholds) -> dict[str, Any]:
    rows = np.arange(len(bare.psr_db))
    strong, truth, found = study.strong(rows), study.truth[rows], bare.median()
    section = {
        "path": "digital",
        "bare": found,
        "right": study.rate(bare.counted[strong], rows[strong]),
        "curve": [
            {"psr_db": float(db), **study.rate(bare.psr_db[strong] > db, rows[strong])}
            for db in BUDGETS_DB
        ],
        "by_class": [
            {"class": name, **bare.median(strong & (truth == name))}
            for name in study.card.classes
            if name in truth
        ],
        "by_snr": [
            {"snr_db": snr_db, **bare.median(inside)}
            for snr_db, inside in study.snr_groups(rows, _MAX_SNR_GROUPS)
        ],
    }
    if found["median"] is not None:
        counted = rows[bare.counted]
        noisy = study.trial("noise", round(found["median"], 1), study.frames[counted])
        section["broken_by_noise"] = study.rate(noisy.succeeded, counted)
    if study.card.thresholds:
        guarded = guarded_thresholds(study, bare)
        same = bare.counted & (np.cumsum(bare.counted) <= len(guarded.psr_db))
        section["guarded"], section["unguarded_same_frames"] = guarded.median(), bare.median(same)
        section["guarded_curve"] = [
            {"psr_db": float(db), **study.rate(guarded.psr_db > db, rows[same])}
            for db in BUDGETS_DB
        ]
    return section


def differences(names: Sequence[str], found: Sequence[Thresholds]) -> list[dict[str, Any]]:
    """Between the medians of each two models, on the frames that both get right.

    The intervals hold together at 95%, however many pairs there are.
    """
    pairs, entries = list(combinations(zip(names, found, strict=True), 2)), []
    for (first, one), (second, other) in pairs:
        if (rows := one.counted & other.counted).sum() >= _MIN_FRAMES:
            values = np.minimum([one.psr_db[rows], other.psr_db[rows]], MAX_PSR_DB)
            if np.diff(np.median(values, axis=1)) > 0:
                values, first, second = values[::-1], second, first  # noqa: PLW2901
            tail, resampled = 0.025 / len(pairs), np.subtract(*_medians(values, one.runs[rows]))
            low, high = np.quantile(resampled, [tail, 1 - tail]).tolist()
            entries.append(
                {
                    "stronger": first,
                    "weaker": second,
                    "frames": int(rows.sum()),
                    "difference_db": float(np.subtract(*np.median(values, axis=1))),
                    "low": low,
                    "high": high,
                    "beyond_chance": low > 0,
                }
            )
    return entries


def _medians(values: Array, runs: Array) -> Array:
    """`[rows, resamples]`. Frames that overlap are drawn together, and alike in every row."""
    run_of = np.unique(runs, return_inverse=True)[1]
    count = run_of.max() + 1
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    order = np.argsort(values, axis=1)
    below = np.cumsum(drawn[:, run_of[order]], axis=2)
    middle = (below < below[..., -1:] / 2).sum(axis=2).T
    return np.take_along_axis(np.take_along_axis(values, order, 1), middle, 1)
