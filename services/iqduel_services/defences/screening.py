"""What every guard policy takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from iqduel.frames import Array

Classify = Callable[[Array], Array]
"""Frames, float32 `[n, N, 2]`, to logits. All that a policy may know of the classifier."""


@dataclass(frozen=True)
class Options:
    false_alarm: float
    norm: str = "linf"
    """Of the paper policy's reconstruction error."""


@dataclass(frozen=True)
class Screening:
    """A policy's findings, each array with one entry a frame."""

    flagged: Array
    rejected: Array
    unfamiliar: Array
    """Unlike anything that the model knows. Such a frame is never flagged."""
    by_optimization: Array
    restored: Array
    """complex64 at the caller's scale. Meaningful only where flagged and not rejected."""
    classes: Array
    """Class index: of the restored frame where there is one, and otherwise of the frame."""
    scores: dict[str, Array]


class Policy(Protocol):
    def check(self, options: Options) -> None:
        """Raises `InvalidInput` for options that `screen` cannot honour."""

    def screen(self, samples: Array, classify: Classify, options: Options) -> Screening: ...
