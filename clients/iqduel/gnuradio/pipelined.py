"""A block whose samples go through a service on another thread, and all come out in order."""

import queue
import threading
import time
from collections.abc import Iterator

import numpy as np
from gnuradio import gr

from iqduel.errors import Error
from iqduel.frames import Array
from iqduel.rpc.duel import Duel

_MAX_SAMPLES_INSIDE = 1 << 18
PAUSE_S = 1.0
"""GNU Radio does not tell a Python block that its input has ended. After a pause of this long, the
last few samples go through without waiting for those that follow them."""
_WAIT_S = 0.002
_WORK_DONE = -1


class Pipelined(gr.basic_block):
    """Sample n of its output is sample n of its input, so tags keep their places.

    If the service fails, the block logs why, sets `error` and ends its stream. It never lets
    samples through untreated.
    """

    def __init__(self, name: str, duel: Duel) -> None:
        super().__init__(name, [np.complex64], [np.complex64])
        self.duel, self._ready = duel, np.zeros(0, np.complex64)
        self.error: Error | None = None
        self._inbox: queue.SimpleQueue[Array | None] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[Array | None] = queue.SimpleQueue()
        self._inside, self._is_open, self._flush_at = 0, False, 0.0
        threading.Thread(target=self._serve, daemon=True).start()

    def through(self, pieces: Iterator[Array], origin: int) -> Iterator[Array]:
        """As many samples as `pieces` holds, which follow `origin` others. It has a thread."""
        raise NotImplementedError

    def produced(self, first: int, count: int) -> None:
        """Called as these samples go out."""

    def forecast(self, _outputs: int, inputs: int) -> list[int]:
        return [0 if self._inside else 1] * inputs

    def general_work(self, inputs: list[Array], outputs: list[Array]) -> int:
        if len(inputs[0]):
            self._flush_at = time.monotonic() + PAUSE_S
        elif time.monotonic() > self._flush_at and self._is_open:
            self._is_open = False
            self._inbox.put(None)
        if given := min(len(inputs[0]), _MAX_SAMPLES_INSIDE - self._inside):
            self._inbox.put(inputs[0][:given].copy())
            self.consume_each(given)
            self._inside, self._is_open = self._inside + given, True
        if not len(self._ready):
            try:
                ready = self._outbox.get(block=not given, timeout=_WAIT_S)
            except queue.Empty:
                return 0
            if ready is None:
                return _WORK_DONE
            self._ready = ready
        count = min(len(self._ready), len(outputs[0]))
        outputs[0][:count], self._ready = self._ready[:count], self._ready[count:]
        self._inside -= count
        self.produced(self.nitems_written(0), count)
        return count

    def _pieces(self, piece: Array | None) -> Iterator[Array]:
        """Up to the next pause. All that has arrived is one piece, so calls grow with the rate."""
        arrived = []
        while piece is not None:
            arrived.append(piece)
            if self._inbox.empty():
                yield np.concatenate(arrived)
                arrived = []
            piece = self._inbox.get()
        yield from arrived

    def _serve(self) -> None:
        position = 0
        try:
            while True:
                for samples in self.through(self._pieces(self._inbox.get()), position):
                    self._outbox.put(samples)
                    position += len(samples)
        except Error as error:
            self.error = error
            gr.logger(self.name()).error(str(error))
        finally:
            self._outbox.put(None)
