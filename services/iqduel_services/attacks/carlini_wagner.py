"""Carlini and Wagner's L2 attack: minimise ‖δ‖² + c·hinge with Adam, and search for c.

IQ samples have no box to stay in, so there is no tanh change of variable. The first c and the
learning rate come from each frame's linearised distance to the boundary, so that neither the
amplitude nor the scale of the logits needs tuning.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel_services.attacks.deepfool import CLEARANCE
from iqduel_services.attacks.norms import length, project, within_peak
from iqduel_services.attacks.objectives import Tensors, at_scale, margin
from iqduel_services.attacks.problem import Problem
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.model import Model
from iqduel_services.steps import Stepwise

_LEARNING_RATE = 0.25  # Of the distance to the boundary.


class State(NamedTuple):
    delta: tf.Tensor
    mean: tf.Tensor
    square: tf.Tensor
    best_delta: tf.Tensor
    best_length: tf.Tensor
    crossed: tf.Tensor


def carlini_wagner(problem: Problem) -> Stepwise[Array]:
    settings = problem.settings
    probe, run = _compiled(problem.models)
    given = {"iq": problem.iq, "classes": problem.classes, "targeted": problem.targeted}
    given |= problem.gain
    lead, slope, spread = probe(**given)
    goal = settings.confidence + CLEARANCE * spread
    distance = np.clip((goal - lead) / slope, 1e-4 * problem.radius, problem.radius)
    given |= {"goal": goal, "radius": problem.radius, "peak": problem.peak}

    # On a linear model the smallest c that succeeds is 2 * distance / slope.
    c = 6 * distance / slope
    too_low, enough = np.zeros_like(c), np.full_like(c, np.inf)
    zeros, never = np.zeros_like(problem.iq), np.zeros_like(c, bool)
    state = State(zeros, zeros, np.zeros_like(c), zeros, np.full_like(c, np.inf), never)
    rates = _LEARNING_RATE * np.linspace(1, 0.15, settings.steps) ** 2
    for _ in range(settings.search_steps):
        state = state._replace(mean=zeros, square=np.zeros_like(c), crossed=never)
        for turn in problem.in_turns(rates):
            state = run(rates=turn, c=c, distance=distance, **state._asdict(), **given)
            yield
        enough = np.where(state.crossed, c, enough)
        too_low = np.where(state.crossed, too_low, c)
        c = np.where(np.isfinite(enough), (too_low + enough) / 2, 10 * c)
        distance = np.where(np.isfinite(state.best_length), state.best_length / 2, problem.radius)
    return np.where(np.isfinite(state.best_length), state.best_delta, state.delta)


@lru_cache(maxsize=16)
def _compiled(models: tuple[Model, ...]) -> tuple[Compiled, Compiled]:
    def lead_and_gradient(iq: tf.Tensor, given: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(iq)
            sent = at_scale(iq, given)
            leads = [margin(m.network(sent), given["classes"], given["targeted"]) for m in models]
            lead = tf.reduce_min(leads, axis=0)[:, None, None]
        return lead, tape.gradient(lead, iq)

    def probe(iq: tf.Tensor, **given: tf.Tensor) -> tuple[tf.Tensor, ...]:
        lead, gradient = lead_and_gradient(iq, given)
        logits = models[0].network(at_scale(iq, given))
        spread = tf.reduce_max(logits, 1) - tf.reduce_min(logits, 1)
        return lead, length(gradient) + 1e-12, spread[:, None, None]

    def step(state: State, rate: tf.Tensor, given: Tensors) -> State:
        delta, mean, square, best_delta, best_length, crossed = state
        lead, uphill = lead_and_gradient(given["iq"] + delta, given)
        past = lead > given["goal"]
        better = past & (length(delta) < best_length)
        best_delta = tf.where(better, delta, best_delta)
        best_length = tf.where(better, length(delta), best_length)

        # Adam with one second moment a frame: one a sample would bend the step towards L∞.
        gradient = 2 * delta / given["c"] - tf.where(past, 0.0, uphill)
        mean = 0.7 * mean + 0.3 * gradient
        square = tf.maximum(0.95 * square, tf.square(length(gradient)))
        delta -= rate * given["distance"] * mean * tf.math.rsqrt(square + 1e-30)
        delta = within_peak(given["iq"], project(delta, given["radius"], "l2"), given["peak"])
        return State(delta, mean, square, best_delta, best_length, crossed | past)

    def run(rates: tf.Tensor, **given: tf.Tensor) -> State:
        state = State(*(given[name] for name in State._fields))
        for rate in rates:
            state = State(*map(tf.ensure_shape, step(state, rate, given), [s.shape for s in state]))
        return state

    return Compiled(probe), Compiled(run)
