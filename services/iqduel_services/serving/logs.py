"""Logs as one JSON object a line, on standard error."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

_logger = logging.getLogger("iqduel")


class _File(logging.Handler):
    """Where standard error goes, if that is known, and whether it holds a failure."""

    path: Path | None = None
    has_failure = False

    def emit(self, _record: logging.LogRecord) -> None:
        self.has_failure = True


_file = _File(logging.ERROR)


def log(event: str, level: int = logging.INFO, **fields: Any) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    entry = {"time": now, "level": logging.getLevelName(level).lower(), "event": event, **fields}
    _logger.log(level, json.dumps(entry))


def start_logging() -> None:
    _logger.addHandler(logging.StreamHandler())
    _logger.setLevel(logging.INFO)
    _logger.propagate = False


def log_name() -> str:
    return f"its log, {_file.path}," if _file.path else "its log"


@contextmanager
def kept_only_on_failure(path: Path) -> Iterator[None]:
    """`path` is the file that standard error goes to."""
    _file.path = path
    _logger.addHandler(_file)
    yield
    if not _file.has_failure:
        path.unlink(missing_ok=True)
