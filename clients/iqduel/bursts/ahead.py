"""Runs the front end in a thread of its own, so that it works while the services do."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
_BLOCKS_AHEAD = 4


def batches_ahead(blocks: Iterable[list[T]]) -> Iterator[list[T]]:
    """Each batch is all that `blocks` has given since the last. Closing this stops the thread."""
    ready: queue.Queue[list[T] | BaseException | None] = queue.Queue(_BLOCKS_AHEAD)
    is_closed = threading.Event()

    def produce() -> None:
        try:
            for block in blocks:
                if is_closed.is_set():
                    return
                if block:
                    ready.put(block)
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    threading.Thread(target=produce, daemon=True).start()
    try:
        while True:
            taken = [ready.get(), *(ready.get() for _ in range(ready.qsize()))]
            if batch := [item for block in taken if isinstance(block, list) for item in block]:
                yield batch
            if isinstance(taken[-1], BaseException):
                raise taken[-1]
            if taken[-1] is None:
                return
    finally:
        is_closed.set()
        with suppress(queue.Empty):
            while True:
                ready.get_nowait()
