"""The one descent loop behind FGSM, I-FGSM, MI-FGSM, PGD and AWFGS-MIFGSM."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel_services.attacks.attack import AIM, GUARD, RESTARTS, SHAPING, Attack, Steps
from iqduel_services.attacks.limits import Between
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.shaping import Shaping, at_radius, design_shaping, limit_peak, shape
from iqduel_services.models.compiled import shaped_like
from iqduel_services.norms import project, steepest
from iqduel_services.steps import Stepwise
from iqduel_services.target import Goal, Target

Momentum = Annotated[float, Between(0, 1)]
Value = Callable[[Target, tf.Tensor, Goal, Any], tf.Tensor]


class Objective(NamedTuple):
    """What a descent climbs."""

    value: Value
    """From the perturbed frames and `inputs`, one value a frame. Each is compiled once."""
    inputs: Callable[[Array], Any]
    """Arrays for the next steps, from the perturbations so far."""
    is_random: bool
    """Whether each step needs inputs of its own."""
    enough: float | None = None
    """A frame whose value passes this takes no more steps. Its inputs must not go by the frame."""


def margin_objective(problem: Problem) -> Objective:
    target = problem.target
    return Objective(_smooth_margin, lambda _: target.conditions(problem.rngs), target.is_random)


@dataclass(frozen=True, kw_only=True)
class IterativeAttack(Attack):
    takes = AIM | RESTARTS | SHAPING | GUARD
    reach: ClassVar[float] = 1.0
    """How many budget radii all the steps together cover by default."""
    starts_at_random: ClassVar[bool] = False

    steps: Steps = 10
    step_size: Annotated[float, Between(1e-6, 2)] = 1.0
    momentum: Momentum = 0.0

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        values, reach = super().defaults(given), cls.reach
        if "against_guard" in given:
            return values | {"steps": 100, "momentum": 0.7}
        if "over_the_air" in given:
            values, reach = values | {"steps": 20, "momentum": 0.5}, 6.0
        steps = given.get("steps", values.get("steps", cls.steps))
        return values | {"step_size": min(1.0, reach / steps)}

    @property
    def rounds(self) -> int:
        return self.steps

    def objective(self, problem: Problem) -> Objective:
        return margin_objective(problem)

    def solve(self, problem: Problem) -> Stepwise[Array]:
        step_sizes = np.full(self.steps, self.step_size)
        if self.against_guard:  # The way past a guard is narrow, so settle into it.
            step_sizes *= np.linspace(1, 0, self.steps) ** 2
        objective = self.objective(problem)
        return descend(self, problem, objective, step_sizes, self.momentum, self.starts_at_random)


class _Fixed(NamedTuple):
    """What stays the same from step to step."""

    iq: tf.Tensor
    goal: Goal
    radius: tf.Tensor
    momentum: tf.Tensor
    peak: tf.Tensor | None
    shaping: Shaping | None

    def only(self, rows: Array) -> Self:
        peak = None if self.peak is None else self.peak[rows]
        goal = self.goal.only(rows)
        return self._replace(iq=self.iq[rows], goal=goal, radius=self.radius[rows], peak=peak)


class _State(NamedTuple):
    """A part that these settings do not need is empty, which spares its arithmetic."""

    delta: tf.Tensor
    velocity: tuple[tf.Tensor, ...]
    best: tuple[tf.Tensor, ...]
    """The best perturbation so far, and its value."""
    value: tf.Tensor
    """`[n]`, from before the last step."""


def descend(
    attack: Attack,
    problem: Problem,
    objective: Objective,
    step_sizes: Array,
    momentum: float = 0.0,
    starts_at_random: bool = False,
) -> Stepwise[Array]:
    """Climbs `objective` within the budget. Against a guard, it keeps the best point seen."""
    shaping, peak = design_shaping(attack, problem), problem.peak if attack.peak_limit else None
    fixed = _Fixed(problem.iq, problem.goal, problem.radius, float(momentum), peak, shaping)
    if starts_at_random or problem.is_restart:
        start = _random_start(problem, attack.norm, shaping)
    else:
        start = np.zeros_like(problem.iq)
    lowest = np.full(len(problem), -np.inf)
    velocity = (np.zeros_like(start),) if momentum else ()
    state = _State(start, velocity, (start, lowest) if attack.against_guard else (), lowest)
    run = problem.target.compiled(_steps, objective.value, attack.norm)
    one_by_one = objective.is_random or objective.enough is not None
    result, rows = np.empty_like(problem.iq), np.arange(len(problem))
    for turn in step_sizes[:, None] if one_by_one else problem.in_turns(step_sizes):
        before, state = state.delta, run(state, turn, fixed, objective.inputs(state.delta))
        if objective.enough is not None and (is_done := state.value > objective.enough).any():
            result[rows[is_done]] = before[is_done]
            rows, fixed = rows[~is_done], fixed.only(~is_done)
            state = tf.nest.map_structure(itemgetter(~is_done), state)
            if not rows.size:
                break
        yield
    result[rows] = state.best[0] if state.best else state.delta
    return result


def _steps(
    target: Target,
    value_of: Value,
    norm: str,
    state: _State,
    step_sizes: tf.Tensor,
    fixed: _Fixed,
    inputs: Any,
) -> _State:
    for step_size in step_sizes:
        delta, velocity, best, _ = state
        with tf.GradientTape() as tape:
            tape.watch(delta)
            value = value_of(target, fixed.iq + delta, fixed.goal, inputs)
        direction = shape(tape.gradient(value, delta), fixed.shaping)
        if len(best):
            is_better = (value > best[1])[:, None, None]
            best = tf.where(is_better, delta, best[0]), tf.maximum(value, best[1])
        if len(velocity):
            size = tf.reduce_sum(tf.abs(direction), (1, 2), keepdims=True)
            direction = fixed.momentum * velocity[0] + direction * tf.math.reciprocal(size + 1e-30)
            velocity = (direction,)

        delta += step_size * fixed.radius * steepest(direction, norm)
        delta = project(delta, fixed.radius, norm)
        delta = limit_peak(fixed.iq, delta, fixed.peak, fixed.shaping)
        state = shaped_like(state, _State(delta, velocity, best, value))
    return state


def _smooth_margin(target: Target, iq: tf.Tensor, goal: Goal, conditions: Any) -> tf.Tensor:
    return target.margin(iq, goal, conditions, smooth=True)


def _random_start(problem: Problem, norm: str, shaping: Shaping | None) -> Array:
    uniform = np.stack([rng.random(problem.iq.shape[1:], np.float32) for rng in problem.rngs])
    if norm == "linf":
        uniform -= 0.5
        uniform *= 2 * problem.radius
        return uniform
    # In thousands of dimensions a random direction is useless, so most of the budget is kept.
    return at_radius(problem, uniform - 0.5, shaping) * np.float32(0.3)
