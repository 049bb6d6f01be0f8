"""A recording whose samples only a library can fetch, read as if it were raw cf32."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from iqduel.files.recording import Layout, Recording
from iqduel.files.sample_types import CF32
from iqduel.frames import Array

Fetch = Callable[[int, int], Array]
"""Gives the complex samples from a start up to a stop."""


class _Converted(io.RawIOBase):
    def __init__(self, fetch: Fetch) -> None:
        self._fetch, self._position = fetch, 0

    def seek(self, offset: int, _whence: int = 0) -> int:
        self._position = offset // CF32.size
        return offset

    def readinto(self, buffer: Any) -> int:
        target = np.frombuffer(buffer, np.complex64)
        samples = self._fetch(self._position, self._position + len(target))
        with np.errstate(over="ignore"):
            target[: len(samples)] = samples
        self._position += len(samples)
        return len(samples) * CF32.size


def converted(path: Path, count: int, fetch: Fetch, **facts: Any) -> Recording:
    def open() -> IO[bytes]:
        return _Converted(fetch)  # type: ignore[return-value]

    return Recording((path,), Layout(CF32, [(0, count)]), open, **facts)
