"""A classifier behind its guard, as an attack's target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel.signals.baseband import Rng
from iqduel_services.defences.policy import Policy, ScreenSettings
from iqduel_services.target import Goal, Target, all_of


class Guarded(Target):
    """Success is being accepted with a wrong class."""

    cost = 4

    def __init__(
        self, bare: Target, policy: Policy, options: ScreenSettings, route: int = 0
    ) -> None:
        self.classifiers, self.graphs = bare.classifiers, bare.graphs
        self.structure = type(policy), route
        self._bare, self._policy, self._options, self._route = bare, policy, options, route

    def conditions(self, rngs: Sequence[Rng]) -> Any:
        return self._policy.thresholds(self._options)

    def margin(self, iq: tf.Tensor, goal: Goal, conditions: Any, *, smooth: bool) -> tf.Tensor:
        return all_of(self.margins(iq, goal, conditions), smooth=smooth)

    def margins(self, iq: tf.Tensor, goal: Goal, conditions: Any) -> Sequence[tf.Tensor]:
        def classify(frames: tf.Tensor) -> tf.Tensor:
            return self.classifiers[0].network(goal.at_scale(frames))

        return self._policy.margins(iq, classify, goal, conditions, self._route)

    def leanings(self, iq: Array) -> Array:
        own = self._policy.leanings(iq)
        return self._bare.leanings(iq) if own is None else own

    def routes(self) -> Sequence[Target]:
        ways = range(self._policy.routes)
        return [Guarded(self._bare, self._policy, self._options, route) for route in ways]

    def answer(self, samples: Array) -> Array:
        found = self._policy.screen(samples, self.classifiers[0].logits, self._options)
        return np.where(found.rejected | found.unfamiliar, -1, found.classes)
