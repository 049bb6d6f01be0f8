"""Cuts a caller's frames into calls that fit, and keeps a few of them in flight."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from iqduel.errors import BadFrame
from iqduel.rpc.predict import MAX_ROWS

T = TypeVar("T")
_SAMPLES_A_CALL = 1 << 18  # 2 MiB


@dataclass(frozen=True)
class Pacing:
    timeout_s: float
    """For each chunk, retries included."""
    calls_in_flight: int = 4

    def each_chunk(self, ask: Callable[[slice], T], count: int, size: int) -> list[T]:
        chunks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        if len(chunks) < 2:
            return list(map(ask, chunks))
        pool = ThreadPoolExecutor(self.calls_in_flight)
        try:
            return list(pool.map(ask, chunks))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def chunk_frames(frame_length: int, most: int = MAX_ROWS) -> int:
    return int(np.clip(_SAMPLES_A_CALL // frame_length // 32 * 32, 1, most))


def raise_first(errors: dict[int, str], strict: bool) -> None:
    if errors and strict:
        raise BadFrame(*min(errors.items()))
