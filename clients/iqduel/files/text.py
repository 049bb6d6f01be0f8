"""A table of I and Q, as oscilloscopes, analysers and spreadsheets export it."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.converted import converted
from iqduel.files.format import Format, Hints
from iqduel.files.recording import Recording
from iqduel.files.text_layout import TableLayout, is_blank, layout_of
from iqduel.frames import Array

_FIRST_LINES = 600
_MAX_LINE = 1 << 14
_MAX_FOOTER_LINES = 8
_STATED_RATE = re.compile(
    r"sampl(?:e|ing)[ _]?(?:rate|freq\w*)(?:[ _]?[(\[]?hz[)\]]?)?[\s\"':=,;]+"
    r"(\d+(?:\.\d+)?(?:e\+?\d+)?) ?(?:([kmg]?)(?:hz|sps|s/s|sa/s))?[\s\"',;]*$"
)


def _open(path: Path, hints: Hints) -> Recording:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = iter(lambda: file.readline(_MAX_LINE), "")
        first = list(islice(lines, _FIRST_LINES))
        try:
            if any(len(line) == _MAX_LINE for line in first):
                raise InvalidInput(
                    f"a line has over {_MAX_LINE:,} characters; give one sample a row"
                )
            layout = layout_of(first, hints.part)
            samples, times, notes = _read(chain(first[layout.first_row :], lines), layout)
        except (InvalidInput, csv.Error) as error:
            raise InvalidInput(f"cannot read {path} as a table of I and Q: {error}") from None
    columns = " and ".join(str(i + 1) for i in layout.samples)
    separator, mark = layout.dialect
    marks = f"{separator!r} between columns and {mark!r} in numbers"
    origins = {"format": f"text, with {marks}", "samples": f"column {columns}, by {layout.origin}"}
    rate, origins["sample rate"] = _rate(first[: layout.first_row], times)
    return converted(
        path,
        len(samples),
        lambda start, stop: samples[start:stop],
        sample_rate_hz=rate,
        origins=origins,
        notes=notes,
    )


def _read(lines: Iterable[str], layout: TableLayout) -> tuple[Array, Array, tuple[str, ...]]:
    """The samples, their times in seconds, and any note."""
    values, width, others = array("d"), len(layout.numeric), list[tuple[int, str]]()
    for number, row in enumerate(layout.dialect.rows(lines), layout.first_row + 1):
        try:
            found = list(_numbers(row, layout))
        except (ValueError, IndexError):
            if not is_blank(row):
                others.append((number, layout.dialect.separator.join(row)[:60]))
            found = []
        if others and (found or len(others) > _MAX_FOOTER_LINES):
            raise InvalidInput(
                f"line {others[0][0]}, {others[0][1]!r}, is not a row of {width} numbers"
            )
        values.extend(found)
    table = np.frombuffer(values).reshape(-1, 3)
    with np.errstate(over="ignore"):
        samples = table[:, :2].astype(np.float32).view(np.complex64)[:, 0]
    notes = tuple(f"line {number}, {text!r}, holds no sample" for number, text in others[:1])
    return samples, table[:, 2] * (layout.clock[1] if layout.clock else 0), notes


def _numbers(row: list[str], layout: TableLayout) -> Iterator[float]:
    """I, Q and the time. A row with another shape than the rest, such as a total, is refused."""
    try:
        cells: dict[int, complex] = {i: float(row[i]) for i in layout.numeric}
    except ValueError:
        cells = {i: layout.dialect.number(row[i]) for i in layout.numeric}
    if len(row) > layout.width and "".join(row[layout.width :]).strip():
        raise ValueError(row)
    first, last = (cells[layout.samples[i]] for i in (0, -1))
    yield from (first.real, last.real if layout.samples[1:] else first.imag)
    yield cells[layout.clock[0]].real if layout.clock else 0


def _rate(titles: list[str], times: Array) -> tuple[float | None, str]:
    for line in titles:
        if (match := _STATED_RATE.search(line.lower())) and 0 < float(match[1]) < 1e15:
            return float(match[1]) * 1000.0 ** " kmg".index(match[2] or " "), "a title line"
    if len(times) > 1 and np.isfinite(times).all() and (span := times[-1] - times[0]) > 0:
        even = np.linspace(times[0], times[-1], len(times))
        if np.abs(times - even).max() <= max(span / len(times) / 2, 1e-4 * span):
            return float(f"{(len(times) - 1) / span:.6g}"), "the column of times"
    return None, ""


TEXT = Format(("csv", "tsv", "txt"), _open)
