"""Results for stretches of a recording, as CSV or SigMF annotations."""

import csv
from bisect import bisect_right
from collections import Counter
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
    """Columns that grow a block of frames at a time, at a few bytes a frame."""

    def __init__(self) -> None:
        self._starts: list[range] = []
        self._blocks: list[dict[str, Array]] = []
        self._codes: dict[str, dict[str, int]] = {}
        """For each column of text, the number that stands for each of its values."""

    def add(self, starts: range, **columns: Array) -> None:
        self._starts.append(starts)
        self._blocks.append({name: self._coded(name, column) for name, column in columns.items()})

    def __len__(self) -> int:
        return sum(map(len, self._starts))

    def __getitem__(self, name: str) -> Array:
        if name == "sample_start":
            return np.concatenate([np.arange(x.start, x.stop, x.step) for x in self._starts])
        return self._plain(name, np.concatenate([block[name] for block in self._blocks]))

    def counts(self, name: str) -> dict[str, int]:
        """Of each value in a column of text but the empty one, the commonest first."""
        codes = self._codes[name]
        totals = sum(np.bincount(block[name], minlength=len(codes)) for block in self._blocks)
        counted = Counter(dict(zip(codes, np.asarray(totals).tolist(), strict=True)))
        return {text: count for text, count in counted.most_common() if text}

    def __iter__(self) -> Iterator[Row]:
        for starts, block in zip(self._starts, self._blocks, strict=True):
            columns = (self._plain(name, column).tolist() for name, column in block.items())
            for start, *values in zip(starts, *columns, strict=True):
                place = {"sample_start": start, "sample_count": starts.step}
                yield place | dict(zip(block, values, strict=True))

    def _coded(self, name: str, column: Array) -> Array:
        if column.dtype.kind != "U":
            return column
        codes, (texts, inverse) = self._codes.setdefault(name, {}), np.unique(column, False, True)
        own = [codes.setdefault(text, len(codes)) for text in texts.tolist()]
        return np.array(own, np.min_scalar_type(len(codes)))[inverse]

    def _plain(self, name: str, column: Array) -> Array:
        return np.array([*self._codes[name]], object)[column] if name in self._codes else column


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


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}" if np.isfinite(value) else ""
    # A spreadsheet would run such a cell as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
