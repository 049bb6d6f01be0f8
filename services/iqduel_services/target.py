"""What an attack aims at. Attacks use this, and defences implement it."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel.signals.baseband import Rng
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.inference import FastClassifier

Graphs = dict[Hashable, Compiled]

MAX_GRAPHS = 24
"""For one model. Each mix of an attack's options may need a graph of its own."""
_GRAPHS_LOCK = threading.Lock()


class Goal(NamedTuple):
    """What counts as success for each of a batch of unit-power frames."""

    classes: tf.Tensor
    """`[n]`: the class to leave or, if `targeted`, to reach."""
    targeted: tf.Tensor
    """One flag for all. `margin` also takes one for each frame."""
    gain: tf.Tensor | None
    """`[n, 1, 1]`: the caller's amplitude. None unless some model's answer depends on it."""
    suspected: tf.Tensor | None = None
    """`[n]`: a second class to leave, where the true one is in doubt. Elsewhere it is the first."""

    def at_scale(self, iq: tf.Tensor) -> tf.Tensor:
        """Unit-power frames as the classifiers must get them."""
        return iq if self.gain is None else iq * self.gain

    def repeated(self, copies: tf.Tensor) -> Goal:
        """For a batch that holds each frame `copies` times in a row."""
        return self._by_frame(lambda column: tf.repeat(column, copies, axis=0))

    def only(self, rows: Array) -> Goal:
        return self._by_frame(lambda column: column[rows])

    def chosen(self, count: int) -> tf.Tensor:
        """`[n, count]`: true for the classes to leave, or to reach."""
        second = self.classes if self.suspected is None else self.suspected
        first, second = (tf.one_hot(each, count, True, False) for each in (self.classes, second))
        return first | second

    def towards_likeliest(self, logits: tf.Tensor) -> Goal:
        """A targeted goal: this one's own target, or else the best wrong class of `logits`."""
        rival = tf.argmax(tf.where(self.chosen(logits.shape[1]), -1e30, logits), 1, tf.int32)
        return Goal(tf.where(self.targeted, self.classes, rival), True, self.gain)

    def margin(self, logits: tf.Tensor, *, smooth: bool = False) -> tf.Tensor:
        """How far past the decision boundary each frame is, in logits: positive is a success.

        The smooth form has the gradient direction of cross-entropy, but never saturates, so it
        works on logits of any scale.
        """
        chosen = self.chosen(logits.shape[1])
        pool = tf.reduce_logsumexp if smooth else tf.reduce_max
        rival = pool(tf.where(chosen, -1e30, logits), axis=1)
        lead = rival - tf.reduce_max(tf.where(chosen, logits, -1e30), axis=1)
        return tf.where(self.targeted, -lead, lead)

    def _by_frame(self, change: Callable[[Any], Any]) -> Goal:
        gain, suspected = (None if x is None else change(x) for x in (self.gain, self.suspected))
        return Goal(change(self.classes), self.targeted, gain, suspected)


def all_of(margins: Sequence[tf.Tensor], *, smooth: bool) -> tf.Tensor:
    """Their minimum, or a smooth bound under it: where this is positive, every margin is."""
    stacked = tf.stack(margins, axis=1)
    return -tf.reduce_logsumexp(-stacked, axis=1) if smooth else tf.reduce_min(stacked, axis=1)


class Target(ABC):
    """A differentiable function from frames to how far they are from a wrong, accepted answer.

    Safe across threads. Tensors of frames are `[n, N, 2]`, near unit power.

    Attributes:
        classifiers: the networks inside, for attacks on logits or features. The first judges.
        graphs: what has been compiled for them. It belongs to their loaded versions.
        structure: tells apart the targets whose `margin` is a different graph. All else that
            varies between requests must come from `conditions`.
        is_random: whether `conditions` must be drawn anew for each step.
        cost: of one `margin`, in passes through a classifier.
    """

    classifiers: tuple[FastClassifier, ...]
    graphs: Graphs
    structure: Hashable = None
    is_random = False
    cost = 1

    @abstractmethod
    def margin(self, iq: tf.Tensor, goal: Goal, conditions: Any, *, smooth: bool) -> tf.Tensor:
        """`[n]`, positive where the attacker has succeeded."""

    def margins(self, iq: tf.Tensor, goal: Goal, conditions: Any) -> Sequence[tf.Tensor]:
        """`margin` in parts, one for each thing that the attacker needs. It is their minimum."""
        return (self.margin(iq, goal, conditions, smooth=False),)

    def leanings(self, iq: Array) -> Array:
        """`[n, classes]` at the caller's scale: higher for a class that looks easier to reach."""
        return np.sum([in_batches(each.logits, iq) for each in self.classifiers], axis=0)

    def conditions(self, rngs: Sequence[Rng]) -> Any:
        """The arrays that `margin` and `heard` take, each frame's from its own generator."""
        return None

    def heard(self, iq: tf.Tensor, conditions: Any) -> tf.Tensor:
        """What reaches the classifiers: each frame once or, behind a channel, several times."""
        return iq

    def routes(self) -> Sequence[Target]:
        """The different ways to succeed, each as a target of its own, the likeliest first."""
        return (self,)

    def answer(self, samples: Array) -> Array:
        """The class index that the victim gives each complex frame; -1 where it withholds one."""
        return self.classifiers[0].predict(samples)

    def compiled(self, function: Callable[..., Any], *constants: Hashable) -> Compiled:
        """`function(self, *constants, ...)` as a graph, kept while it is among the last used."""
        key = self.structure, function, constants
        with _GRAPHS_LOCK:
            found = self.graphs.pop(key, None) or Compiled(partial(function, self, *constants))
            self.graphs[key] = found
            while sum(max(each.traces, 1) for each in self.graphs.values()) > MAX_GRAPHS:
                del self.graphs[next(iter(self.graphs))]
        return found


class Ensemble(Target):
    """One or more bare classifiers, all of which must be fooled."""

    def __init__(self, *classifiers: FastClassifier) -> None:
        self.classifiers, self.graphs = classifiers, {}

    def margin(self, iq: tf.Tensor, goal: Goal, conditions: Any, *, smooth: bool) -> tf.Tensor:
        return all_of(self.margins(iq, goal, conditions, smooth=smooth), smooth=smooth)

    def margins(
        self, iq: tf.Tensor, goal: Goal, conditions: Any, *, smooth: bool = False
    ) -> Sequence[tf.Tensor]:
        iq = goal.at_scale(iq)
        return [goal.margin(each.network(iq), smooth=smooth) for each in self.classifiers]
