"""The strongest attack here: the smallest L2 change that it can find, with nothing to tune."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from iqduel.frames import Array
from iqduel_services.attacks.attack import AIM, GUARD, RESTARTS, SHAPING, Attack, Steps
from iqduel_services.attacks.boundary import Paths, Search
from iqduel_services.attacks.descent import descend, margin_objective
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.shaping import Shaping, at_radius, design_shaping
from iqduel_services.steps import Stepwise
from iqduel_services.target import Target

_FIRST_PATHS, _SECOND_PATHS = 4, 6
_RANDOM_START = 0.7  # Of the budget.
_NEAR_MISS = 1.3
"""A frame gets a second look if it seems to need less than this many times its budget."""


@dataclass(frozen=True, kw_only=True)
class Auto(Attack):
    name = "auto"
    takes = AIM | RESTARTS | SHAPING | GUARD
    l2_only = True
    frames_at_once = 256

    steps: Steps = 60

    @property
    def rounds(self) -> int:
        return self.steps

    def routes(self, target: Target) -> Sequence[Target]:
        """It compares them itself, since any of them may hold the smallest change."""
        return (target,)

    def solve(self, problem: Problem) -> Stepwise[Array]:
        if problem.target.is_random:
            # No one change is the smallest for every channel, so it spends the whole budget.
            step_sizes = 0.5 * np.linspace(1, 0.1, self.steps) ** 2
            return (yield from descend(self, problem, margin_objective(problem), step_sizes, 0.7))

        shaping, radius = design_shaping(self, problem), problem.radius.ravel()
        search = Search(problem, shaping, limits_peak=bool(self.peak_limit))
        rivals, routes = _rivals(problem), problem.target.routes()
        for route in () if problem.is_restart else routes:
            paths = _paths(problem, np.arange(len(problem)), rivals[:, :_FIRST_PATHS])
            yield from search.walk(route, paths, self.steps)
        for route in routes[:1] if self.against_guard else ():
            if (frames := np.flatnonzero(search.smallest > radius)).size:
                paths = _paths(problem, frames, rivals[:, :1])
                paths.delta = yield from self._descent(replace(problem.only(frames), target=route))
                yield from search.walk(route, paths, self.steps)
        for route in routes:
            near = (search.distance < _NEAR_MISS * radius) | problem.is_restart
            if (frames := np.flatnonzero(near & (search.smallest > radius))).size:
                wider = np.resize(np.r_[0, : rivals.shape[1]], _SECOND_PATHS)
                paths = _paths(problem, frames, rivals[:, wider])
                paths.delta = _random_starts(problem.only(paths.frame), shaping)
                yield from search.walk(route, paths, self.steps)
        return search.result()

    def _descent(self, problem: Problem) -> Stepwise[Array]:
        """A witness is flat between classes that it cannot tell apart. Momentum gets across."""
        step_sizes = np.linspace(1, 0, 2 * self.steps) ** 2
        delta = yield from descend(self, problem, margin_objective(problem), step_sizes, 0.7, True)
        return delta.reshape(len(problem), -1)


def _rivals(problem: Problem) -> Array:
    """`[n, classes - 1]`: the wrong classes, the likeliest first. With a target, only that."""
    goal = problem.goal
    if goal.targeted:
        return np.asarray(goal.classes[:, None])
    return problem.rivals(problem.target.leanings(goal.at_scale(problem.iq)))


def _paths(problem: Problem, frames: Array, rivals: Array) -> Paths:
    """One for each rival. A frame's first has the problem's own goal, so any class will do."""
    classes, targeted = rivals[frames], np.ones((len(frames), rivals.shape[1]), bool)
    classes[:, 0], targeted[:, 0] = problem.goal.classes[frames], problem.goal.targeted
    unchanged = np.zeros((classes.size, problem.iq[0].size), np.float32)
    return Paths.start(frames.repeat(rivals.shape[1]), classes.ravel(), targeted.ravel(), unchanged)


def _random_starts(problem: Problem, shaping: Shaping | None) -> Array:
    draws = np.stack(
        [rng.standard_normal(problem.iq.shape[1:], np.float32) for rng in problem.rngs]
    )
    return _RANDOM_START * at_radius(problem, draws, shaping).reshape(len(problem), -1)
