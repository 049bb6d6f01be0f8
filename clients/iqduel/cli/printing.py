"""Results go to standard output, and everything else to standard error."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table

_SHARES = ("accuracy", "_rate", "_rate_before", "_rate_after", "_share", "evm")
_LINE_EVERY_S = 30.0


def note(message: str) -> None:
    """One line, in which a file's or a model's control characters stay text."""
    line = " ".join(part.strip() for part in message.splitlines())
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)
    print(f"iqduel: {shown}", file=sys.stderr, flush=True)


class _Lines(Progress):
    """For a log file, where a bar cannot be redrawn: a line now and then."""

    def __init__(self) -> None:
        super().__init__(disable=True)
        self._due = time.monotonic() + _LINE_EVERY_S

    def update(self, task_id: TaskID, **changes: Any) -> None:
        super().update(task_id, **changes)
        if time.monotonic() >= self._due:
            self._due, task = time.monotonic() + _LINE_EVERY_S, self._tasks[task_id]
            note(f"{task.description}: {task.percentage:.0f}%" if task.total else task.description)

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        self.update(task_id, advance=advance)


def progress_bars() -> Progress:
    if not (console := Console(stderr=True)).is_terminal:
        return _Lines()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=console, transient=True, redirect_stdout=False)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes how much is done, and how much there is in all."""
    with progress_bars() as bars:
        task = bars.add_task(description, total=None)
        yield lambda done, total: bars.update(task, completed=done, total=total)


def print_json(value: Any) -> None:
    json.dump(_plain(value), sys.stdout, allow_nan=False)
    print()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_text, row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 1000
    console.print(table)


def print_line(cells: Sequence[Any]) -> None:
    """A row of a table whose other rows are still to come."""
    print(" ".join(_text(cell).ljust(14) for cell in cells).rstrip(), flush=True)


def report(
    facts: Mapping[str, Any], as_json: bool, details: Mapping[str, Any] | None = None
) -> None:
    """`details` are too long to read, so only JSON has them."""
    if as_json:
        print_json({**facts, **(details or {})})
        return
    print(*fact_lines(facts), sep="\n")


def fact_lines(facts: Mapping[str, Any]) -> Iterator[str]:
    for name, value in facts.items():
        if value is not None:
            shown = f"{value:.1%}" if name.endswith(_SHARES) else _text(value)
            yield f"{name.replace('_', ' ')}: {shown}"


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{_text(key)} {_text(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        if math.isnan(value):
            return "-"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    text = "-" if value is None or value == "" else str(value)
    return text if text.isprintable() else repr(text)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
