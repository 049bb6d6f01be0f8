"""Cuts a caller's frames into calls that fit, and keeps a few of them in flight."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from iqduel.errors import BadFrame
from iqduel.rpc.predict import MAX_ROWS
from iqduel.rpc.wire import MAX_FRAMES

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


def as_blocks(given: Iterable[Any]) -> Iterable[Any]:
    """A single run of samples, given in place of a stream's blocks, is its one block."""
    return [given] if isinstance(given, np.ndarray) and given.ndim == 1 else given


def as_frame_blocks(blocks: Iterable[Any], frame_length: Callable[[], int]) -> Iterator[Any]:
    """Runs of samples are cut into frames, and what is left of one starts the next."""
    held = np.zeros(0, np.complex64)
    for block in blocks:
        if not (isinstance(block, np.ndarray) and block.ndim == 1 and np.iscomplexobj(block)):
            yield block
            continue
        held, length = np.concatenate([held, block]), frame_length()
        frames, held = np.split(held, [len(held) // length * length])
        frames, size = frames.reshape(-1, length), chunk_frames(length, MAX_FRAMES)
        yield from (frames[start : start + size] for start in range(0, len(frames), size))
    if len(held):
        warnings.warn(
            f"the last {len(held)} samples make no whole frame, and are left out", stacklevel=1
        )
