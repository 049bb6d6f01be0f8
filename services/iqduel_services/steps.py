"""Computations that can be paused."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Stepwise = Generator[None, None, T]
"""A computation that yields wherever it may be paused or dropped."""


def finish(steps: Stepwise[T]) -> T:
    """Runs a computation to its end."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result
