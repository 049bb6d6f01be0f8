"""Results for stretches of a recording, as CSV or SigMF annotations."""

import csv
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.files.recording import GENERATOR, Recording
from iqduel.frames import Array

Row = dict[str, Any]
"""Has `sample_start` and `sample_count`, and whatever was found there."""


class FindingsTable:
    """Columns that grow a block at a time, at a few bytes a frame."""

    def __init__(self) -> None:
        self._blocks: list[dict[str, Array]] = []

    def add(self, **columns: Array) -> None:
        self._blocks.append({name: _compact(column) for name, column in columns.items()})

    def __getitem__(self, name: str) -> Array:
        return np.concatenate([block[name] for block in self._blocks])

    def __iter__(self) -> Iterator[Row]:
        for block in self._blocks:
            for values in zip(*(column.tolist() for column in block.values()), strict=True):
                yield dict(zip(block, values, strict=True))


def write_csv(path: Path, headings: Iterable[str], rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(headings), extrasaction="ignore")
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def with_gaps(rows: Iterable[Row], sample_count: int) -> Iterator[Row]:
    """Adds an `unscreened` row for the samples between frames, and after the last."""
    position = 0
    for row in rows:
        if row["sample_start"] > position:
            yield {
                "sample_start": position,
                "sample_count": row["sample_start"] - position,
                "verdict": "unscreened",
            }
        yield row
        position = row["sample_start"] + row["sample_count"]
    if position < sample_count:
        yield {
            "sample_start": position,
            "sample_count": sample_count - position,
            "verdict": "unscreened",
        }


def frame_annotations(rows: Iterable[Row]) -> Iterator[Row]:
    """Neighbouring frames with one answer share an annotation."""
    run: Row = {}
    for row in chain(rows, [{}]):
        if run and row and _caption(row) == _caption(run):
            run["sample_count"] = row["sample_start"] + row["sample_count"] - run["sample_start"]
            continue
        if _caption(run):
            yield _annotation(run)
        run = dict(row)


def burst_annotations(rows: Iterable[Row], recording: Recording) -> Iterator[Row]:
    for row in rows:
        note = _annotation(row)
        if row["offset_hz"] is not None:
            earlier = [
                c
                for c in recording.metadata.get("captures", ())
                if c["core:sample_start"] <= row["sample_start"]
            ]
            centre = (earlier[-1].get("core:frequency", 0) if earlier else 0) + row["offset_hz"]
            note["core:freq_lower_edge"] = centre - row["bandwidth_hz"] / 2
            note["core:freq_upper_edge"] = centre + row["bandwidth_hz"] / 2
        yield note


def _annotation(row: Row) -> Row:
    note = {f"core:{key}": row[key] for key in ("sample_start", "sample_count")}
    note |= {"core:label": _caption(row), "core:generator": GENERATOR}
    return note | {
        f"iqduel:{key}": row[key] for key in ("label", "verdict", "origin") if row.get(key)
    }


def _caption(row: Row) -> str:
    verdict = row.get("verdict", "")
    return f"{row.get('label', '')} {'' if verdict == 'clean' else verdict}".strip()


def _compact(column: Array) -> Array:
    if column.dtype.kind == "U":
        return np.array([sys.intern(text) for text in column.tolist()], object)
    return column


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}" if np.isfinite(value) else ""
    # A spreadsheet would run such a cell as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
