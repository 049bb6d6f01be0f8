"""What every guard policy is: a name, its networks and thresholds, `screen`, and its margins."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from operator import getitem
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel_services.defences.thresholds import (
    DEFAULT_FALSE_ALARM,
    MIN_CLEAN_FRAMES,
    Scored,
    Thresholds,
)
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
    all_scores: bool = False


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
    """By the name of their field in `ScreenResult`. NaN where a frame has no such score."""


class CleanFrames(NamedTuple):
    """Complex frames that are known to be clean, and that no network was trained on."""

    samples: Array
    """As receivers pass them to the guard."""
    capture: Array
    """Each frame's, by number. A false-alarm rate should hold in each capture by itself."""
    snr_db: Array | None = None

    def only(self, rows: Array) -> "CleanFrames":
        snr_db = None if self.snr_db is None else self.snr_db[rows]
        return CleanFrames(self.samples[rows], self.capture[rows], snr_db)


class Policy(ABC):
    """Belongs to one version of one model. Safe across threads."""

    name: ClassVar[str]
    """Also its key in the card's `thresholds`."""
    routes: ClassVar[int] = 1
    """The number of different ways in which a frame can end accepted and wrong."""
    takes_norm: ClassVar[bool] = False

    def __init__(self, model: Model) -> None:
        self._networks, self._calibration = model.guard_networks, model.card.thresholds
        self._class_count, self._parsed = len(model.card.classes), dict[Hashable, Thresholds]()

    @classmethod
    def fits(cls, model: Model) -> bool:
        """Whether `model` has the networks for this policy."""
        return True

    @abstractmethod
    def calibrate(self, classifier: FastClassifier, clean: CleanFrames) -> dict[str, Any]:
        """This policy's entries for the card's `thresholds`: its first, or an update of them."""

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

    def leanings(self, iq: Array) -> Array | None:
        """`[n, classes]`, higher for a class that it is nearer to accepting, if it has a view."""
        return None

    def _stored(self, *keys: str) -> Thresholds:
        """Those under `keys` in the card's `thresholds`."""
        if keys not in self._parsed:
            self._parsed[keys] = Thresholds(**reduce(getitem, keys, self._calibration))
        return self._parsed[keys]

    def _updated(self, old: Thresholds, scored: Scored, capture: Array) -> dict[str, Any]:
        captures = [scored.only(capture == number) for number in np.unique(capture)]
        return asdict(old.updated(captures, self._class_count))

    def _calibrated(
        self, key: str, scored: Scored, clean: CleanFrames, familiar: Array
    ) -> dict[str, Any]:
        """Thresholds by noise level, from the `familiar` frames."""
        if familiar.sum() < min(MIN_CLEAN_FRAMES, len(familiar)) - 1:
            raise InvalidInput(
                f"calibration needs {MIN_CLEAN_FRAMES} clean frames of signals that the model "
                f"knows; got {familiar.sum()}, and {(~familiar).sum()} unfamiliar ones"
            )
        scored, clean = scored.only(familiar), clean.only(familiar)
        if key in self._calibration:
            return self._updated(self._stored(key), scored, clean.capture)
        found = Thresholds.calibrate(scored.score, scored.noise_level)
        for number in np.unique(clean.capture) if clean.snr_db is not None else ():
            own = clean.capture == number
            found = found.evened_out(*scored.only(own)[:2], np.asarray(clean.snr_db)[own])
        return asdict(found)
