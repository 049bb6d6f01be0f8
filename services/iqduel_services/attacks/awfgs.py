"""AWFGS-MIFGSM: adaptive whitening and feature gradient smoothing, with momentum.

It climbs a loss on the mean of a hidden layer over random neighbours.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq
from iqduel_services.attacks.attack import RESTARTS, SHAPING
from iqduel_services.attacks.descent import IterativeAttack, Momentum, Objective
from iqduel_services.attacks.limits import Between, OneOf
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.whitening import whitening_response
from iqduel_services.models.layers import frame_rms, to_complex, to_real
from iqduel_services.norms import repeat_like
from iqduel_services.target import Goal, Target


class _Draws(NamedTuple):
    """One step's neighbourhood."""

    whitening: tf.Tensor | None
    """A frequency response for each frame."""
    conditions: Any
    jitter: tf.Tensor
    """Bytes `[n * neighbours, N, 2]`: drawing floats would take a tenth of the attack's time."""
    jitter_radius: tf.Tensor


class _Reference(NamedTuple):
    """What one classifier's losses compare with."""

    features: tf.Tensor
    """The clean frame's, averaged over its neighbours."""
    importance: tf.Tensor
    """How much each lifts the frame's own class over its rivals."""


class _Inputs(NamedTuple):
    draws: _Draws
    references: tuple[_Reference, ...]
    p: tf.Tensor


def _importance(mean: tf.Tensor, clean: _Reference, p: tf.Tensor) -> tf.Tensor:
    """Raise the features that speak against the frame's class, and lower those for it."""
    support = clean.importance * mean
    return _p_norm(tf.nn.relu(-support), p) - _p_norm(tf.nn.relu(support), p)


def _value(
    loss: Callable[..., tf.Tensor], target: Target, iq: tf.Tensor, goal: Goal, inputs: _Inputs
) -> tf.Tensor:
    neighbours, total = _neighbours(target, iq, goal, inputs.draws), 0.0
    for classifier, clean in zip(target.classifiers, inputs.references, strict=True):
        mean = _mean(classifier.features(neighbours)[0], tf.shape(iq)[0])
        total += loss(mean, clean, inputs.p) / (tf.norm(clean.features, axis=1) + 1e-12)
    return total


_LOSSES = {
    "importance": partial(_value, _importance),
    "distance": partial(_value, lambda mean, clean, p: _p_norm(mean - clean.features, p)),
    "norm": partial(_value, lambda mean, _clean, p: _p_norm(mean, p)),
}


@dataclass(frozen=True, kw_only=True)
class AwfgsMifgsm(IterativeAttack):
    name = "awfgs-mifgsm"
    takes = RESTARTS | SHAPING | {"ensemble"}
    reach = 6.0

    momentum: Momentum = 0.9
    neighbours: Annotated[int, Between(1, 100)] = 8
    neighbourhood: Annotated[float, Between(0, 100)] = 2.0
    feature_loss: Annotated[str, OneOf(*_LOSSES)] = "importance"
    p_norm: Annotated[float, Between(1, 16)] = 2.0
    whitening_taps: Annotated[int, Between(0, 16)] = 3
    whitening_step: Annotated[float, Between(0, 1)] = 0.001

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        if "over_the_air" not in given:
            return super().defaults(given)
        draws = given.get("channel_draws", given.get("neighbours", cls.channel_draws))
        if given.get("neighbours", draws) != draws:
            raise InvalidInput("each neighbour has one channel; give neighbours or channel_draws")
        return super().defaults(given) | {"neighbours": draws, "neighbourhood": 0.0}

    @property
    def views(self) -> int:
        return self.neighbours

    def objective(self, problem: Problem) -> Objective:
        clean = self._draw(problem, np.zeros_like(problem.iq))
        references = problem.target.compiled(_references)(problem.iq, problem.goal, clean)
        return Objective(
            _LOSSES[self.feature_loss],
            lambda delta: _Inputs(self._draw(problem, delta), references, float(self.p_norm)),
            is_random=True,
        )

    def _draw(self, problem: Problem, delta: Array) -> _Draws:
        length, whitening = problem.iq.shape[1], None
        conditions = problem.target.conditions(problem.rngs)
        if self.whitening_taps:
            iterate = from_iq(problem.iq + delta)
            whitening = whitening_response(iterate, self.whitening_taps, self.whitening_step)
        words = -(-self.neighbours * length // 4)
        octets = [rng.bit_generator.random_raw(words).view(np.uint8) for rng in problem.rngs]
        jitter = np.stack(octets)[:, : self.neighbours * length * 2].reshape(-1, length, 2)
        per_sample = 1 if self.norm == "linf" else (2 * length) ** -0.5
        radius = self.neighbourhood * per_sample * problem.radius
        return _Draws(whitening, conditions, jitter, radius)


def _neighbours(target: Target, iq: tf.Tensor, goal: Goal, draws: _Draws) -> tf.Tensor:
    """`[n * neighbours, N, 2]`, as the classifiers get them: whitened, heard, then jittered."""
    goal = goal.repeated(tf.shape(draws.jitter)[0] // tf.shape(iq)[0])
    if draws.whitening is not None:
        iq = to_real(tf.signal.ifft(tf.signal.fft(to_complex(iq)) * draws.whitening))
        iq /= frame_rms(iq)
    radius = repeat_like(draws.jitter_radius / 127.5, draws.jitter)
    jitter = (tf.cast(draws.jitter, tf.float32) - 127.5) * radius
    return goal.at_scale(repeat_like(target.heard(iq, draws.conditions), jitter) + jitter)


def _references(target: Target, iq: tf.Tensor, goal: Goal, draws: _Draws) -> tuple[_Reference, ...]:
    frames, neighbours, found = tf.shape(iq)[0], _neighbours(target, iq, goal, draws), []
    goal = goal.repeated(tf.shape(neighbours)[0] // frames)
    for classifier in target.classifiers:
        with tf.GradientTape() as tape:
            tape.watch(neighbours)
            features, logits = classifier.features(neighbours)
            lead = -goal.margin(logits, smooth=True)
        importance = _mean(tape.gradient(lead, features), frames)
        found.append(_Reference(_mean(features, frames), tf.math.l2_normalize(importance, axis=1)))
    return tuple(found)


def _mean(features: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
    width = int(np.prod(features.shape[1:]))
    return tf.reduce_mean(tf.reshape(features, (frames, -1, width)), axis=1)


def _p_norm(vectors: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
    size = tf.stop_gradient(tf.reduce_max(tf.abs(vectors), axis=1)) + 1e-12
    return size * tf.reduce_sum((tf.abs(vectors) / size[:, None] + 1e-2) ** p, axis=1) ** (1 / p)
