"""Carlini and Wagner's L2 attack: minimise ‖δ‖² + c·hinge with Adam, and search for c.

IQ samples have no box to stay in, so there is no tanh change of variable. The first c and the
learning rate come from each frame's linearised distance to the boundary, so that neither the
amplitude nor the scale of the logits needs tuning.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel_services.attacks.attack import AIM, Attack, Steps
from iqduel_services.attacks.limits import Between
from iqduel_services.attacks.problem import CLEARANCE, Problem
from iqduel_services.models.compiled import shaped_like
from iqduel_services.norms import length, project, within_peak
from iqduel_services.steps import Stepwise
from iqduel_services.target import Goal, Target

_LEARNING_RATE = 0.25  # Of the distance to the boundary.


class _Round(NamedTuple):
    """What stays the same during one round of the search."""

    iq: tf.Tensor
    goal: Goal
    radius: tf.Tensor
    peak: tf.Tensor
    wanted_margin: tf.Tensor
    c: tf.Tensor
    distance: tf.Tensor


class _State(NamedTuple):
    delta: tf.Tensor
    mean: tf.Tensor
    square: tf.Tensor
    best_delta: tf.Tensor
    best_length: tf.Tensor
    crossed: tf.Tensor


@dataclass(frozen=True, kw_only=True)
class CarliniWagner(Attack):
    name = "cw"
    takes = AIM
    l2_only = True

    steps: Steps = 40
    search_steps: Annotated[int, Between(1, 20)] = 5
    confidence: Annotated[float, Between(0, 1e9)] = 0.0

    @property
    def rounds(self) -> int:
        return self.steps * self.search_steps

    def solve(self, problem: Problem) -> Stepwise[Array]:
        iq, goal, radius = problem.iq, problem.goal, problem.radius
        lead, slope, spread = problem.target.compiled(_probe)(iq, goal)
        wanted = self.confidence + CLEARANCE * spread
        distance = np.clip((wanted - lead) / slope, 1e-4 * radius, radius)

        # On a linear model the smallest c that succeeds is 2 * distance / slope.
        c = 6 * distance / slope
        too_low, enough = np.zeros_like(c), np.full_like(c, np.inf)
        zeros, never = np.zeros_like(iq), np.zeros_like(c, bool)
        state = _State(zeros, zeros, np.zeros_like(c), zeros, np.full_like(c, np.inf), never)
        rates = _LEARNING_RATE * np.linspace(1, 0.15, self.steps) ** 2
        for _ in range(self.search_steps):
            state = state._replace(mean=zeros, square=np.zeros_like(c), crossed=never)
            this_round = _Round(iq, goal, radius, problem.peak, wanted, c, distance)
            for turn in problem.in_turns(rates):
                state = problem.target.compiled(_steps)(state, turn, this_round)
                yield
            enough = np.where(state.crossed, c, enough)
            too_low = np.where(state.crossed, too_low, c)
            c = np.where(np.isfinite(enough), (too_low + enough) / 2, 10 * c)
            distance = np.where(np.isfinite(state.best_length), state.best_length / 2, radius)
        return np.where(np.isfinite(state.best_length), state.best_delta, state.delta)


def _lead_and_gradient(target: Target, iq: tf.Tensor, goal: Goal) -> tuple[tf.Tensor, tf.Tensor]:
    with tf.GradientTape() as tape:
        tape.watch(iq)
        lead = target.margin(iq, goal, None, smooth=False)[:, None, None]
    return lead, tape.gradient(lead, iq)


def _probe(target: Target, iq: tf.Tensor, goal: Goal) -> tuple[tf.Tensor, ...]:
    lead, gradient = _lead_and_gradient(target, iq, goal)
    logits = target.classifiers[0].network(goal.at_scale(iq))
    spread = tf.reduce_max(logits, 1) - tf.reduce_min(logits, 1)
    return lead, length(gradient) + 1e-12, spread[:, None, None]


def _steps(target: Target, state: _State, rates: tf.Tensor, fixed: _Round) -> _State:
    for rate in rates:
        delta, mean, square, best_delta, best_length, crossed = state
        lead, uphill = _lead_and_gradient(target, fixed.iq + delta, fixed.goal)
        past = lead > fixed.wanted_margin
        better = past & (length(delta) < best_length)
        best_delta = tf.where(better, delta, best_delta)
        best_length = tf.where(better, length(delta), best_length)

        # Adam with one second moment a frame: one a sample would bend the step towards L∞.
        gradient = 2 * delta / fixed.c - tf.where(past, 0.0, uphill)
        mean = 0.7 * mean + 0.3 * gradient
        square = tf.maximum(0.95 * square, tf.square(length(gradient)))
        delta -= rate * fixed.distance * mean * tf.math.rsqrt(square + 1e-30)
        delta = within_peak(fixed.iq, project(delta, fixed.radius, "l2"), fixed.peak)
        moved = _State(delta, mean, square, best_delta, best_length, crossed | past)
        state = shaped_like(state, moved)
    return state
