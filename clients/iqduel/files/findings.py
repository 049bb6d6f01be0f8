"""Results for stretches of a recording, as CSV or SigMF annotations."""

import csv
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.files.format import Source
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


def frame_annotations(rows: Iterable[Row], source: Source) -> Iterator[Row]:
    """Neighbouring frames with one answer share an annotation, which covers the whole band."""
    edges, run = _Edges(source), Row()
    for row in chain(rows, [{}]):
        if (
            run
            and row
            and _caption(row) == _caption(run)
            and edges.centre(row) == edges.centre(run)
        ):
            run["sample_count"] = row["sample_start"] + row["sample_count"] - run["sample_start"]
            continue
        if _caption(run):
            yield _annotation(run) | edges.around(run, 0, source.sample_rate_hz)
        run = dict(row)


def burst_annotations(rows: Iterable[Row], recording: Recording) -> Iterator[Row]:
    edges = _Edges(recording)
    for row in rows:
        yield _annotation(row) | edges.around(row, row["offset_hz"], row["bandwidth_hz"])


class _Edges:
    """In SigMF they are radio frequencies where a capture states one, and otherwise offsets."""

    def __init__(self, source: Source) -> None:
        captures = source.metadata.get("captures", ()) if isinstance(source, Recording) else ()
        self._tunings = sorted(
            (c["core:sample_start"], c.get("core:frequency") or 0) for c in captures
        )

    def centre(self, row: Row) -> float:
        index = bisect_right(self._tunings, row["sample_start"], key=itemgetter(0))
        return self._tunings[index - 1][1] if index else 0

    def around(self, row: Row, offset_hz: float, bandwidth_hz: float | None) -> Row:
        if bandwidth_hz is None:
            return {}
        low = self.centre(row) + offset_hz - bandwidth_hz / 2
        return {"core:freq_lower_edge": low, "core:freq_upper_edge": low + bandwidth_hz}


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
