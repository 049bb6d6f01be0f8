"""What every guard policy is: a name, its networks and thresholds, `screen`, and its margins."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from iqduel.frames import Array
from iqduel_services.defences.thresholds import DEFAULT_FALSE_ALARM
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.target import Goal

Classify = Callable[[Any], Any]
"""Frames, float32 `[n, N, 2]`, to logits. All that a policy may know of the classifier."""


@dataclass(frozen=True)
class ScreenSettings:
    false_alarm: float = DEFAULT_FALSE_ALARM
    norm: str | None = None
    """Of the paper policy's reconstruction error."""


@dataclass(frozen=True)
class Findings:
    """What a policy found, each array with one entry a frame."""

    flagged: Array
    rejected: Array
    unfamiliar: Array
    """Unlike anything that the model knows. Such a frame is never flagged."""
    by_optimization: Array
    restored: Array
    """complex64 at the caller's scale. Meaningful only where flagged and not rejected."""
    classes: Array
    """Class index: of the restored frame where there is one, and otherwise of the frame."""
    scores: Mapping[str, Array]
    """By the name of their field in `ScreenResult`."""


class CleanFrames(NamedTuple):
    """Complex frames that are known to be clean, and that no network was trained on."""

    captures: Sequence[Array]
    """As receivers pass them to the guard. A false-alarm rate should hold in each by itself."""
    unfiltered: Array
    """All of them, before any simulated receiver."""
    snr_db: Array | None = None


class Policy(ABC):
    """Belongs to one version of one model. Safe across threads."""

    name: ClassVar[str]
    """Also its key in the card's `thresholds`."""
    routes: ClassVar[int] = 1
    """The number of different ways in which a frame can end accepted and wrong."""
    takes_norm: ClassVar[bool] = False

    def __init__(self, model: Model) -> None:
        self._networks, self._calibration = model.guard_networks, model.card.thresholds

    @abstractmethod
    def calibrate(self, classifier: FastClassifier, clean: CleanFrames) -> dict[str, Any]:
        """This policy's entries for the card's `thresholds`. Only this works without them."""

    @abstractmethod
    def thresholds(self, options: ScreenSettings) -> Any:
        """The arrays that `margins` takes. Raises `InvalidInput` for options it cannot honour."""

    @abstractmethod
    def screen(self, samples: Array, classify: Classify, options: ScreenSettings) -> Findings:
        """Judges complex frames `[n, N]` at the caller's scale."""

    @abstractmethod
    def margins(
        self, iq: tf.Tensor, classify: Classify, goal: Goal, thresholds: Any, route: int
    ) -> Sequence[tf.Tensor]:
        """`screen` as a differentiable graph: a frame gets through where all are positive."""
