"""What the benchmarks share. Each prints Markdown tables, for the docs."""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from timeit import timeit

import numpy as np

import iqduel
from iqduel.frames import Array
from iqduel.signals.simulate import SNR_GRID_DB

SEED = 2024
"""No model was trained or tuned on these frames."""


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--store", type=Path, help="the model store, if not the default")
    return options


def test_frames(named: str) -> tuple[str, iqduel.Frames]:
    """For `NAME=FILE` that file's frames, and for a bundled model's name its simulator's."""
    model, _, data = named.partition("=")
    kind = model.split("-")[0]
    return model, iqduel.read(data) if data else iqduel.simulate(kind, 12_000, SNR_GRID_DB, SEED)


def environment(duel: iqduel.Duel) -> dict[str, str]:
    """For a command that is to call the same services."""
    return os.environ | {f"IQDUEL_{name.upper()}": at for name, at in duel.addresses.items()}


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def percent(hits: Array) -> str:
    return f"{100 * np.mean(hits):.1f}" if len(hits) else "n/a"


def right(duel: iqduel.Duel, frames: iqduel.Frames, model: str) -> Array:
    return duel.classify(frames, model).labels == frames.labels


def frames_per_s(frames: int, call: Callable[[], object], seconds: float = 2.0) -> float:
    return side_by_side(frames, [call], seconds)[0]


def side_by_side(
    count: float, calls: Sequence[Callable[[], object]], seconds: float = 2.0, rounds: int = 3
) -> list[float]:
    """`count` over the median time of each call, after one to warm up.

    They take turns, so that a slow spell of the machine falls on all of them.
    """
    times: list[list[float]] = [[] for _ in calls]
    for call in calls:
        call()
    for share in np.arange(1, rounds + 1) / rounds:
        for call, own in zip(calls, times, strict=True):
            own.append(timeit(call, number=1))
            while sum(own) < share * seconds:
                own.append(timeit(call, number=1))
    return [count / float(np.median(own)) for own in times]
