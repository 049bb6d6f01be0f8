"""Works out how a table of samples is laid out, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array

_SEPARATORS = ("\t", ";", ",", "|", " ")
_TITLE = r"({0})( (data|part|value|samples?|channel|component|\d))?|(ch|channel|data) ({0})"
_I = re.compile(_TITLE.format("i|re|real|in ?phase"))
_Q = re.compile(_TITLE.format("q|im|imag|imaginary|quad|quadrature"))
_TIME = re.compile(
    r"(?:t|time|timestamp|seconds)(?: ?[(\[/_ ] ?(?:([mnuµμ]?)s(?:ec(?:onds?)?)?) ?[)\]]?)?"
)
_NOT_IQ = re.compile(r"\b(mag|magnitude|amplitude|abs|phase|angle|power|freq|frequency|dbm?)\b")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]|#+[-\d]")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SECONDS = {"m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9}


class Dialect(NamedTuple):
    separator: str
    decimal_mark: str

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.separator == " ":
            return (line.split() for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def number(self, cell: str) -> complex:
        """Raises `ValueError` if the cell is not one."""
        cell = cell.strip().strip("\"'").replace("−", "-")
        if self.decimal_mark == ",":
            if "." in cell or cell.endswith(","):
                raise ValueError(cell)
            cell = cell.replace(",", ".")
        try:
            return float(cell)
        except ValueError:
            if not re.search(r"\d[ij]\)?$", cell, re.IGNORECASE):
                raise
            return complex(re.sub(r"[iI](?=\)?$)", "j", cell.replace(" ", "")).replace("+-", "-"))

    def numeric(self, row: Sequence[str]) -> tuple[int, ...]:
        """Which cells are numbers."""
        return tuple(i for i, cell in enumerate(row) if _succeeds(self.number, cell))


class TableLayout(NamedTuple):
    dialect: Dialect
    first_row: int
    width: int
    numeric: tuple[int, ...]
    """The columns that hold a number in every row."""
    samples: tuple[int, ...]
    """The columns of I and Q, or the one of complex numbers."""
    clock: tuple[int, float] | None
    """A column of times, and its unit in seconds."""
    origin: str


def is_blank(row: Sequence[str]) -> bool:
    text = "".join(row).strip("\x1a\ufeff \t\xa0")
    return not text or (text[0] in "#%" and not _SPREADSHEET_ERROR.match(text))


def layout_of(lines: Sequence[str], columns: str | None) -> TableLayout:
    """`columns` names or numbers those of I and Q, as in `2,3`."""
    tried = (_body(lines, Dialect(*each)) for each in product(_SEPARATORS, ".,"))
    _, dialect, first, rows, numeric = max(tried, key=lambda found: found.fit)
    body = [row for row in rows[first:] if dialect.numeric(row) == numeric]
    if not numeric:
        is_wide = any("\0" in line for line in lines)
        raise InvalidInput(
            "it is not UTF-8; save it as that" if is_wide else "it holds no rows of numbers"
        )
    values = np.array([[dialect.number(row[i]) for i in numeric] for row in body])
    titles = [_tidy(row) for row in rows[max(first - 4, 0) : first] if len(row) > max(numeric)][
        ::-1
    ]
    width = max(max(map(len, titles[:1]), default=0), len(body[0]))
    samples, origin = _sample_columns(titles, numeric, values, columns)
    _check_marks([row[i].strip() for row in body for i in samples])
    clocks = (
        (i, _TIME.fullmatch(title[i])) for title in titles for i in numeric if i not in samples
    )
    for column, match in clocks:
        steps = np.diff(values[:, numeric.index(column)].real)
        if match and (match[1] is not None or (steps % 1).any()):
            return TableLayout(
                dialect, first, width, numeric, samples, (column, _SECONDS.get(match[1], 1)), origin
            )
    return TableLayout(dialect, first, width, numeric, samples, None, origin)


class _Body(NamedTuple):
    """The lines as one dialect reads them."""

    fit: tuple[int, ...]
    dialect: Dialect
    first_row: int
    rows: list[list[str]]
    numeric: tuple[int, ...]


def _body(lines: Sequence[str], dialect: Dialect) -> _Body:
    rows = [next(dialect.rows([line]), []) for line in lines]
    patterns = [() if is_blank(row) else dialect.numeric(row) for row in rows]
    counts = Counter(filter(None, patterns))
    usual = max(counts, key=lambda each: counts[each] * min(len(each), 2), default=())
    first = _first_row(rows, patterns, usual) if usual else 0
    typical = rows[patterns.index(usual, first)] if usual else []
    strays = sum(bool(cell.strip()) for cell in typical) - len(usual)
    return _Body(
        (counts[usual] * min(len(usual), 2), -strays, len(usual)), dialect, first, rows, usual
    )


def _first_row(
    rows: list[list[str]], patterns: list[tuple[int, ...]], usual: tuple[int, ...]
) -> int:
    """A damaged first row counts as one, so that it is not dropped as a title."""
    for index, row in enumerate(rows):
        numbered = [str(n) for n in range(len(row) - (row[:1] == [""]))]  # As pandas titles them.
        is_numbered = index == 0 and len(row) > 1 and row[-len(numbered) :] == numbered
        is_numbered = is_numbered and not all(x.strip("-").isdecimal() for x in chain(*rows[1:9]))
        # A title may be numbers too, such as a date, but the columns' names come after it.
        is_named = is_numbered or (_named(_tidy(row)) and not patterns[index])
        if is_named and usual in patterns[index + 1 :]:
            return next(i for i in range(index + 1, len(rows)) if patterns[i])
    first = patterns.index(usual)
    before = rows[first - 1] if first and patterns[first - 1] else []
    is_damaged = len(before) == len(rows[first]) and not re.search("[A-Za-z]{4}", "".join(before))
    return first - is_damaged


def _tidy(titles: Sequence[str]) -> list[str]:
    return [title.strip("#% \t\"'\ufeff\xa0").lower() for title in titles]


def _named(titles: Sequence[str]) -> tuple[int, ...]:
    words = [" ".join(re.findall(r"[^\W_]+", re.sub(r"[(\[].*|/.*", "", x))) for x in titles]
    found = [[i for i, title in enumerate(words) if name.fullmatch(title)] for name in (_I, _Q)]
    return (found[0][0], found[1][0]) if list(map(len, found)) == [1, 1] else ()


def _sample_columns(
    titles: list[list[str]], numeric: tuple[int, ...], values: Array, stated: str | None
) -> tuple[tuple[int, ...], str]:
    if stated:
        names = {title: i for row in titles for i, title in enumerate(row)}
        chosen = tuple(
            int(x) - 1 if x.isdecimal() else names.get(x, -1) for x in _tidy(stated.split(","))
        )
        if len(chosen) != 2 or not set(chosen) <= set(numeric):
            raise InvalidInput(f"--part {stated} does not name two of its columns of numbers")
        return chosen, "the option"
    if named := next(filter(None, map(_named, titles)), None):
        if not set(named) <= set(numeric):
            raise InvalidInput("its columns of I and Q hold more than plain numbers such as -0.25")
        return named, "their titles"
    how = "give those of I and Q by title or number, as in --part 2,3"
    if titles and (other := _NOT_IQ.search(" ".join(titles[0]).replace("_", " "))):
        raise InvalidInput(f"one of its columns is {other[0]}, which is not I or Q; {how}")
    if len(complexes := np.flatnonzero(values.imag.any(axis=0))) == 1:
        return (numeric[complexes[0]],), "its complex numbers"
    steps = np.diff(values.real, axis=0)
    is_ramp = [len(x) > 3 and x.min() > 0 and np.ptp(x) < 1e-3 * x.min() for x in steps.T]
    is_clock = [bool(titles and _TIME.fullmatch(titles[0][i])) for i in numeric]
    left = tuple(i for i, *skip in zip(numeric, is_ramp, is_clock, strict=True) if not any(skip))
    if len(left) == 3 and len(steps) > 20 and (steps[:, numeric.index(left[0])] >= 0).all():
        left = left[1:]  # Times that were rounded.
    if len(left) != 2:
        raise InvalidInput(f"it has {len(left)} column(s) of samples, and IQ has 2; {how}")
    return left, "their order"


def _check_marks(cells: Sequence[str]) -> None:
    marked = [cell for cell in cells if re.search("[.,]", cell)]
    if marked and len(marked) < len(cells) and all(map(_GROUPED.fullmatch, marked)):
        raise InvalidInput(
            f"{marked[0]} may be a fraction or a thousand; save it without thousands separators"
        )


def _succeeds(read: Callable[[str], complex], cell: str) -> bool:
    try:
        read(cell)
    except ValueError:
        return False
    return True
