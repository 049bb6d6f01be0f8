"""Rates with their counts and confidence intervals."""

from typing import TypedDict

import numpy as np

from iqduel.frames import Array

_Z = 1.96


class Rate(TypedDict):
    """`low` to `high` is a 95% interval. With no frames, `rate` is None."""

    count: int
    total: int
    rate: float | None
    low: float
    high: float


def rate_of(hits: Array, runs: Array | None = None) -> Rate:
    """Wilson's interval. Frames that share a run count for as little as their likeness implies."""
    count, total = int(hits.sum()), len(hits)
    if not total:
        return Rate(count=0, total=0, rate=None, low=0.0, high=1.0)
    p, n = count / total, float(total)
    if runs is not None:
        run_of = np.unique(runs, return_inverse=True)[1]
        variance = np.sum(np.bincount(run_of, hits - p) ** 2) / total**2
        n = float(np.clip(p * (1 - p) / variance if variance else 0, run_of.max() + 1, total))
    centre, spread = p + _Z**2 / (2 * n), _Z * np.sqrt(p * (1 - p) / n + (_Z / (2 * n)) ** 2)
    low, high = (
        float(np.clip((centre + side) / (1 + _Z**2 / n), 0, 1)) for side in (-spread, spread)
    )
    return Rate(count=count, total=total, rate=p, low=low, high=high)


def balanced(hits: Array, labels: Array) -> float:
    """The mean of each class's rate."""
    return float(np.mean([hits[labels == name].mean() for name in np.unique(labels)]))


def overlapping_runs(samples: Array) -> Array:
    """Numbers each frame by its run: neighbours that share half of their samples, at any scale."""
    half = samples.shape[1] // 2
    # Differences, so that two bare carriers do not look alike.
    ends, starts = np.diff(samples[:-1, -half:]), np.diff(samples[1:, :half])
    ends, starts = ends.astype(complex), starts.astype(complex)
    likeness = np.abs(np.einsum("fn,fn->f", ends.conj(), starts))
    joined = likeness > 0.999 * np.linalg.norm(ends, axis=1) * np.linalg.norm(starts, axis=1)
    return np.r_[0, np.cumsum(~joined)]


def roc(clean: Array, attacked: Array) -> dict[str, list[float] | float]:
    """Detection against false alarms, for a score that is higher on attacks."""
    false_alarms = np.geomspace(max(1 / len(clean), 0.001), 1, 40)
    detected = (attacked[:, None] > np.quantile(clean, 1 - false_alarms)).mean(axis=0)
    area = np.searchsorted(np.sort(clean), attacked).mean() / len(clean)
    return {
        "false_alarm": false_alarms.tolist(),
        "detection": detected.tolist(),
        "area": float(area),
    }
