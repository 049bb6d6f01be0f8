"""Logs as one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

_logger = logging.getLogger("iqduel")


def log(event: str, level: int = logging.INFO, **fields: Any) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    entry = {"time": now, "level": logging.getLevelName(level).lower(), "event": event, **fields}
    _logger.log(level, json.dumps(entry))


def start_logging() -> None:
    _logger.addHandler(logging.StreamHandler())
    _logger.setLevel(logging.INFO)
    _logger.propagate = False
