"""Walks many paths at once along a target's boundary, each towards its frame.

A step linearises each of the target's margins, shrinks the perturbation a little, and projects it
back to where all of them are positive. Nothing depends on the scale of a margin, so nothing needs
tuning to a model.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.shaping import Shaping, limit_peak, shape
from iqduel_services.steps import Stepwise
from iqduel_services.target import Goal, Target

_CLEARANCE = 1e-5
"""How far past the boundary a result must be, as a share of the frame's length.

Any nearer, and rounding in another batch shape could put it back.
"""
_MIN_STRIDE, _STRIDE = 0.1, 0.6  # The longest push: of the frame's length, or the perturbation's.
_FIRST_SHRINK, _SHRINK_DECAY, _LAST_SHRINK = 0.4, 0.4, 0.01
_MIN_GAIN = 0.002
_PATIENCE = 0.05  # Of all the steps.
_SLACK = 0.04
_ROWS_AT_ONCE = 192
_SWEEPS = 12


@dataclass
class Paths:
    """One row a path. A frame may have several, to different classes or from different starts."""

    frame: Array
    classes: Array
    targeted: Array
    delta: Array
    """`[paths, 2N]`."""
    shrink: Array
    """The share of `delta` that the next step gives up. It falls as the path stops gaining."""
    distance: Array
    """The least that it has needed to reach the boundary, as far as its gradients could tell."""
    stalls: Array

    @classmethod
    def start(cls, frame: Array, classes: Array, targeted: Array, delta: Array) -> Self:
        each = np.ones(len(frame), np.float32)
        return cls(frame, classes, targeted, delta, _FIRST_SHRINK * each, np.inf * each, 0 * each)

    def only(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


class Search:
    """Keeps the smallest success, and the nearest miss, of each of a problem's frames."""

    def __init__(self, problem: Problem, shaping: Shaping | None, *, limits_peak: bool) -> None:
        self._problem, self._shaping, self._limits_peak = problem, shaping, limits_peak
        self._unit, self._radius = problem.iq.shape[1] ** 0.5, problem.radius.ravel()
        self._best = np.zeros_like(problem.iq).reshape(len(problem), -1)
        self._nearest = self._best.copy()
        self.smallest = np.full(len(problem), np.inf, np.float32)
        """The length of each frame's smallest success, within its budget or not."""
        self.distance = self.smallest.copy()
        """The least of its paths' distances."""

    def result(self) -> Array:
        """`[n, N, 2]`. Where the budget is too small, it is all spent towards the nearest miss."""
        spent = self._nearest * (self._radius / (_lengths(self._nearest) + 1e-30))[:, None]
        found = (self.smallest <= self._radius)[:, None]
        return np.where(found, self._best, spent).reshape(self._problem.iq.shape)

    def walk(self, target: Target, paths: Paths, steps: int) -> Stepwise[None]:
        """Drops each path once it has settled, or has fallen too far behind to matter."""
        for step in range(steps):
            if not len(paths.frame):
                return
            progress, parts = (step + 1) / steps, []
            for start in range(0, len(paths.frame), _ROWS_AT_ONCE):
                parts.append(self._linearise(target, paths, slice(start, start + _ROWS_AT_ONCE)))
                yield
            linear = _Linear(*map(np.concatenate, zip(*parts, strict=True)))
            landed = self._record(paths, linear, _PATIENCE * steps)
            paths.shrink = np.minimum(paths.shrink, (1 - progress) ** 2)
            self._move(paths, linear)
            settled = (landed & (paths.shrink < _LAST_SHRINK)) | (self.smallest[paths.frame] == 0)
            paths = paths.only(~settled & ~self._is_behind(paths, progress))

    def _linearise(self, target: Target, paths: Paths, rows: slice) -> "_Linear":
        problem, frame = self._problem, paths.frame[rows]
        classes, targeted, own = paths.classes[rows], paths.targeted[rows], problem.goal.only(frame)
        suspected = None if own.suspected is None else np.where(targeted, classes, own.suspected)
        found: _Linear = target.compiled(_linearised)(
            problem.iq[frame],
            paths.delta[rows],
            Goal(classes, targeted, own.gain, suspected),
            target.conditions([]),
            problem.peak[frame] if self._limits_peak else None,
            self._shaping,
        )
        return found

    def _record(self, paths: Paths, linear: "_Linear", patience: float) -> Array:
        """Returns which paths are past the boundary."""
        paths.delta, lengths = linear.delta, _lengths(linear.delta)
        past = linear.past.min(axis=1)
        landed = past > _CLEARANCE * self._unit
        _keep_least(paths, np.where(landed, lengths, np.inf), self.smallest, self._best)

        # Far from the boundary, a gradient says little about where it is.
        correction = np.where(past < 0, -1.5 * past, -0.5 * np.minimum(past, 0.1 * lengths))
        distance = np.where(lengths > 0, lengths + correction, np.inf)
        _keep_least(paths, distance, self.distance, self._nearest)
        gained = (distance < (1 - _MIN_GAIN) * paths.distance) | (-past > 0.2 * lengths)
        paths.stalls = np.where(gained, 0, paths.stalls + 1)
        tired = paths.stalls >= patience
        paths.shrink[tired] *= _SHRINK_DECAY
        paths.stalls[tired] = 0
        paths.distance = np.minimum(paths.distance, distance)
        return np.asarray(landed)

    def _move(self, paths: Paths, linear: "_Linear") -> None:
        lengths, shrink = _lengths(paths.delta)[:, None], paths.shrink[:, None]
        overshoot = 2 * _CLEARANCE * self._unit + lengths * (0.001 + 0.05 * shrink)
        lacking = overshoot - linear.past + shrink * linear.outward
        stride = np.maximum(_STRIDE * lengths, _MIN_STRIDE * self._unit)
        if lacking.shape[1] > 1:  # A flat margin seems far off, and would crowd out the others.
            lacking = np.minimum(lacking, 0.7 * stride)
        weights = np.zeros_like(lacking)
        for _ in range(_SWEEPS if lacking.shape[1] > 1 else 1):  # Gauss-Seidel on the dual.
            for i in range(lacking.shape[1]):
                still = lacking[:, i] - np.einsum("pj,pj->p", linear.overlap[:, i], weights)
                weights[:, i] = np.maximum(weights[:, i] + still, 0)
        push = (weights[:, None] @ linear.uphill)[:, 0]
        push *= stride / np.maximum(_lengths(push)[:, None], stride)
        paths.delta = (1 - shrink) * paths.delta + push

    def _is_behind(self, paths: Paths, progress: float) -> Array:
        """Against its frame's other paths or its budget, with less slack as the steps run out."""
        slack = _SLACK / progress
        behind = paths.distance > (1 + slack) * self.distance[paths.frame]
        reach = np.minimum(paths.distance, _lengths(paths.delta))
        beyond = reach > (1.03 + 2 * slack) * self._radius[paths.frame]
        return (behind & (progress > _SLACK)) | beyond


class _Linear(NamedTuple):
    """A target's k margins around each path. A direction's unit is one step of distance."""

    delta: Array
    """After any limit on the peak."""
    past: Array
    """`[paths, k]`: the distance past each margin's zero."""
    uphill: Array
    """`[paths, k, 2N]`."""
    outward: Array
    """`[paths, k]`: how much of `past` is owed to `delta`."""
    overlap: Array
    """`[paths, k, k]`: how far each margin gains from a step in each direction."""


def _linearised(
    target: Target,
    iq: tf.Tensor,
    flat_delta: tf.Tensor,
    goal: Goal,
    conditions: Any,
    peak: tf.Tensor | None,
    shaping: Shaping | None,
) -> _Linear:
    delta = tf.reshape(flat_delta, (-1, *iq.shape[1:]))
    delta = limit_peak(iq, delta, peak, shaping)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(delta)
        margins = target.margins(iq + delta, goal, conditions)
    found = [tape.gradient(margin, delta) for margin in margins]

    def flat(frames: list[tf.Tensor]) -> tf.Tensor:
        return tf.stack([tf.reshape(each, (-1, flat_delta.shape[1])) for each in frames], axis=1)

    gradients, uphill = flat(found), flat([shape(gradient, shaping) for gradient in found])
    per_slope = tf.math.rsqrt(tf.maximum(tf.reduce_sum(gradients * uphill, axis=2), 1e-30))
    gradients, uphill = gradients * per_slope[..., None], uphill * per_slope[..., None]
    past = tf.clip_by_value(tf.stack(margins, axis=1) * per_slope, -1e4, 1e4)
    flat_delta = flat([delta])
    outward, overlap = (tf.matmul(gradients, b, transpose_b=True) for b in (flat_delta, uphill))
    return _Linear(flat_delta[:, 0], past, uphill, outward[..., 0], overlap)


def _lengths(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("pd,pd->p", rows, rows)))


def _keep_least(paths: Paths, values: Array, least: Array, deltas: Array) -> None:
    better = values < least[paths.frame]
    np.minimum.at(least, paths.frame[better], values[better])
    better &= values == least[paths.frame]
    deltas[paths.frame[better]] = paths.delta[better]
