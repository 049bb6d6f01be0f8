"""The one descent loop behind FGSM, I-FGSM, MI-FGSM, PGD and AWFGS-MIFGSM."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel_services.attacks import objectives
from iqduel_services.attacks.features import compiled_references
from iqduel_services.attacks.norms import project, steepest, unit_length
from iqduel_services.attacks.objectives import Objective
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.settings import AWFGS
from iqduel_services.attacks.shaping import design_shaping, limit_peak, shape
from iqduel_services.attacks.views import apply_views, draw_views
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.model import Model
from iqduel_services.steps import Stepwise

_shape = Compiled(lambda iq, **shaping: shape(iq, shaping))


class State(NamedTuple):
    delta: tf.Tensor
    velocity: tf.Tensor
    best_delta: tf.Tensor
    best_value: tf.Tensor


def descend(problem: Problem, objective: Objective, *, random_start: bool) -> Stepwise[Array]:
    """Climbs `objective` within the budget, and returns the perturbations."""
    settings = problem.settings
    shaping = design_shaping(problem)
    given: dict[str, Any] = {
        "iq": problem.iq,
        "classes": problem.classes,
        "targeted": problem.targeted,
        "radius": problem.radius,
        "momentum": float(settings.momentum),
        **problem.gain,
        **shaping,
    }
    if settings.peak_limit:
        given["peak"] = problem.peak
    zeros = np.zeros_like(problem.iq)
    if settings.attack == AWFGS:
        given |= compiled_references(problem.models)(
            iq=problem.iq, **problem.gain, **draw_views(problem, zeros)
        )
        given["p_norm"] = float(settings.p_norm)

    step_sizes = np.full(settings.steps, settings.step_size)
    if settings.against_guard:
        # The way past a guard is narrow: settle into it, and keep the best point seen.
        given["thresholds"] = objectives.guard_of(problem.models[0]).thresholds.at(
            settings.false_alarm
        )
        step_sizes *= np.linspace(1, 0, settings.steps) ** 2

    start = _random_start(problem, shaping) if random_start else zeros
    state = State(start, zeros, start, np.full((len(problem), 1, 1), -np.inf))
    stochastic = settings.attack == AWFGS or settings.over_the_air
    run = compiled_steps(problem.models, objective, settings.norm, settings.against_guard)
    for turn in step_sizes[:, None] if stochastic else problem.in_turns(step_sizes):
        drawn = draw_views(problem, state.delta)
        state = run(step_sizes=turn, **state._asdict(), **given, **drawn)
        yield
    return np.asarray(state.best_delta if settings.against_guard else state.delta)


def noise(problem: Problem) -> Array:
    """Random perturbations that spend the whole budget, shaped as an attack's would be."""
    draws = np.stack(
        [rng.standard_normal(problem.iq.shape[1:], np.float32) for rng in problem.rngs]
    )
    return _at_radius(problem, draws, design_shaping(problem))


@lru_cache(maxsize=64)
def compiled_steps(
    models: tuple[Model, ...], objective: Objective, norm: str, keep_best: bool
) -> Compiled:
    def step(state: State, step_size: tf.Tensor, given: dict[str, tf.Tensor]) -> State:
        delta, velocity, best_delta, best_value = state
        with tf.GradientTape() as tape:
            tape.watch(delta)
            value = objective(models, apply_views(given["iq"] + delta, given), given)
        gradient = shape(tape.gradient(value, delta), given)
        if keep_best:
            best_delta = tf.where(value[:, None, None] > best_value, delta, best_delta)
            best_value = tf.maximum(value[:, None, None], best_value)

        size = tf.reduce_sum(tf.abs(gradient), (1, 2), keepdims=True)
        velocity = given["momentum"] * velocity + gradient * tf.math.reciprocal(size + 1e-30)
        delta += step_size * given["radius"] * steepest(velocity, norm)
        delta = project(delta, given["radius"], norm)
        if "peak" in given:
            delta = limit_peak(given["iq"], delta, given)
        return State(delta, velocity, best_delta, best_value)

    def run(step_sizes: tf.Tensor, **given: tf.Tensor) -> State:
        state = State(*(given[name] for name in State._fields))
        for step_size in step_sizes:
            state = State(
                *map(tf.ensure_shape, step(state, step_size, given), [s.shape for s in state])
            )
        return state

    return Compiled(run)


def _random_start(problem: Problem, shaping: dict[str, Array]) -> Array:
    uniform = np.stack([rng.random(problem.iq.shape[1:], np.float32) for rng in problem.rngs])
    if problem.settings.norm == "linf":
        return (2 * uniform - 1) * problem.radius
    # In thousands of dimensions a random direction is useless, so most of the budget is kept.
    return _at_radius(problem, uniform - 0.5, shaping) * np.float32(0.3)


def _at_radius(problem: Problem, draws: Array, shaping: dict[str, Array]) -> Array:
    if problem.settings.norm == "linf":
        return np.sign(draws) * problem.radius
    return (
        np.asarray(unit_length(_shape(iq=draws, **shaping) if shaping else draws)) * problem.radius
    )
