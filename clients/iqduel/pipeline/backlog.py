"""Reads a live sender in a thread of its own, so that slow work never holds it back unseen."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple


class Block(NamedTuple):
    position: int
    """Of its first byte in the stream."""
    data: bytes
    waited_s: float
    """How long the sender took to give it."""


class Backlog:
    """Holds up to `capacity` blocks that have been read and not yet taken.

    When it is full, a sender that goes at its own pace loses all of them, so that what comes next
    is fresh. A sender that is always ready, as a file is, waits instead.
    """

    def __init__(self, reader: BinaryIO, block_bytes: int, block_s: float, capacity: int) -> None:
        self._reader, self._block_bytes, self._block_s = reader, block_bytes, block_s
        self._capacity, self._changed = capacity, threading.Condition()
        self._blocks: deque[Block] = deque()
        self._has_ended = self._is_closed = False
        self._error: Exception | None = None

    def __iter__(self) -> Iterator[Block]:
        """Only the last may be short."""
        threading.Thread(target=self._fill, daemon=True).start()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._blocks or self._has_ended or self._is_closed)
                if self._is_closed or not self._blocks:
                    break
                block = self._blocks.popleft()
                self._changed.notify_all()
            yield block
        if self._error:
            raise self._error

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _fill(self) -> None:
        position = 0
        try:
            while not self._is_closed and (block := self._read(position)).data:
                self._put(block)
                position += len(block.data)
        except Exception as error:
            self._error = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _read(self, position: int) -> Block:
        parts, missing = [], self._block_bytes
        started, worked = time.monotonic(), time.thread_time()
        while missing and (data := self._reader.read(missing)):
            parts.append(data)
            missing -= len(data)
        waited_s = time.monotonic() - started - (time.thread_time() - worked)
        return Block(position, b"".join(parts), waited_s)

    def _put(self, block: Block) -> None:
        with self._changed:
            paced = sum(each.waited_s > self._block_s / 2 for each in self._blocks)
            if len(self._blocks) >= self._capacity and paced > self._capacity / 2:
                self._blocks.clear()
            self._changed.wait_for(lambda: len(self._blocks) < self._capacity or self._is_closed)
            self._blocks.append(block)
            self._changed.notify_all()
