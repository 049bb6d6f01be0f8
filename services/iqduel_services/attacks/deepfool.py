"""DeepFool: step to the nearest decision boundary of the linearised classifier, and repeat."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel_services.attacks.attack import Attack, Steps
from iqduel_services.attacks.limits import Between
from iqduel_services.attacks.problem import CLEARANCE, Problem
from iqduel_services.norms import length, project, within_peak
from iqduel_services.steps import Stepwise
from iqduel_services.target import Goal, Target


class _Frames(NamedTuple):
    """Those that have not crossed yet."""

    iq: tf.Tensor
    goal: Goal
    radius: tf.Tensor
    peak: tf.Tensor
    clearance: tf.Tensor
    rivals: tf.Tensor
    """The classes to consider, for one frame after another."""


@dataclass(frozen=True, kw_only=True)
class DeepFool(Attack):
    name = "deepfool"
    l2_only = True

    steps: Steps = 50
    overshoot: Annotated[float, Between(0, 10)] = 0.02
    candidates: Annotated[int, Between(2, 32)] = 10

    @property
    def rounds(self) -> int:
        return self.steps

    @property
    def views(self) -> int:
        return self.candidates - 1

    def solve(self, problem: Problem) -> Stepwise[Array]:
        step = problem.target.compiled(_step)
        logits = problem.target.classifiers[0].logits(problem.goal.at_scale(problem.iq))
        clearance = CLEARANCE * np.ptp(logits, axis=1)
        rivals = problem.rivals(logits)[:, : self.candidates - 1]

        delta = np.zeros_like(problem.iq)
        active = np.flatnonzero(problem.goal.margin(logits) <= 0)
        for _ in range(self.steps):
            if not active.size:
                break
            left = problem.only(active)
            frames = _Frames(
                left.iq,
                left.goal,
                left.radius,
                left.peak,
                clearance[active],
                rivals[active].ravel(),
            )
            delta[active], lead = step(delta[active], frames, float(self.overshoot))
            active = active[lead <= clearance[active]]
            yield
        return delta


def _step(
    target: Target, delta: tf.Tensor, frames: _Frames, overshoot: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    network, count = target.classifiers[0].network, tf.shape(delta)[0]
    each = tf.size(frames.rivals) // count
    copies, goal = tf.repeat(frames.iq + delta, each, axis=0), frames.goal.repeated(each)
    with tf.GradientTape() as tape:
        tape.watch(copies)
        logits = network(goal.at_scale(copies))
        own = tf.reduce_max(tf.where(goal.chosen(logits.shape[1]), logits, -1e30), axis=1)
        behind = own - tf.gather(logits, frames.rivals, batch_dims=1)
    gradient = tape.gradient(behind, copies)

    slope = length(gradient)[:, 0, 0] + 1e-20
    distance = (behind + 2 * tf.repeat(frames.clearance, each)) / slope
    nearest = tf.argmin(tf.reshape(distance, (count, each)), 1, tf.int32)
    move = -gradient / slope[:, None, None] * distance[:, None, None]
    move = tf.gather(move, nearest + each * tf.range(count))
    delta = project(delta + (1 + overshoot) * move, frames.radius, "l2")
    delta = within_peak(frames.iq, delta, frames.peak)
    return delta, frames.goal.margin(network(frames.goal.at_scale(frames.iq + delta)))
