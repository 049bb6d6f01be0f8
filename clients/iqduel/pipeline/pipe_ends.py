"""The two ends of a live stream of raw IQ. A slow service holds the sender back."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

from iqduel.files.raw import raw_type

Notify = Callable[[str], None]
"""Told, in a sentence, of what the user should know while the stream runs."""

_MAX_LAG_S = 2.0
_NOTICE_EVERY_S = 30.0


class PipeEnds:
    """`leftover` is what has been read, and is too little to give."""

    def __init__(
        self, reader: BinaryIO, writer: BinaryIO, format: str, sample_rate_hz: float | None,
        notify: Notify,
    ) -> None:  # fmt: skip
        # A buffered reader's `read` would wait for a whole block.
        self._read_some = reader.read1 if isinstance(reader, io.BufferedIOBase) else reader.read
        self._reader, self._writer, self._notify, self._rate = (
            reader,
            writer,
            notify,
            sample_rate_hz,
        )
        self.sample_type, self.leftover = raw_type(format), b""
        self._busy_since, self._busy_samples, self._next_notice = time.monotonic(), 0, 0.0

    def widen(self, samples: int) -> None:
        """Linux's pipes hold 64 kB unless they are asked, and a read gets no more than that."""
        if sys.platform == "linux":
            import fcntl

            size = samples * self.sample_type.size
            for end in (self._reader, self._writer):
                with suppress(OSError, ValueError):  # It is no pipe.
                    if size > fcntl.fcntl(end, fcntl.F_GETPIPE_SZ):
                        fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, size)

    def pieces(self, unit: int, most: int) -> Iterator[bytes]:
        """As many runs of `unit` samples as have arrived, so none waits for a block to fill."""
        unit_bytes = unit * self.sample_type.size
        while data := self._read(most // unit * unit_bytes - len(self.leftover)):
            data = self.leftover + data
            whole = len(data) // unit_bytes * unit_bytes
            stored, self.leftover = data[:whole], data[whole:]
            if stored:
                yield stored

    def write(self, data: bytes) -> None:
        while data:  # An unbuffered writer may take only part of it.
            data = data[self._writer.write(data) :]
        self._writer.flush()

    def _read(self, size: int) -> bytes:
        before = time.monotonic()
        data = self._read_some(size)
        now = time.monotonic()
        if now - before > 0.002:  # We waited for the sender, so we are keeping up.
            self._busy_since, self._busy_samples = now, 0
        busy_s = now - self._busy_since
        lag_s = busy_s - self._busy_samples / self._rate if self._rate else 0
        if lag_s > _MAX_LAG_S and now > self._next_notice:
            speed = self._busy_samples / busy_s
            self._notify(
                f"cannot keep up: {speed:,.0f} samples a second get through, "
                "and the sender is being held back"
            )
            self._next_notice = now + _NOTICE_EVERY_S
        self._busy_samples += len(data) // self.sample_type.size
        return data
