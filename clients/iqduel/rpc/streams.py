"""A bidirectional stream that survives a lost replica."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import grpc

from iqduel.errors import Unavailable
from iqduel.rpc import status
from iqduel.rpc.connection import Connection, Patience

Block = TypeVar("Block")
WINDOW = 4


class Exchange(Generic[Block]):
    """Sends each block's request as the source gives it, and yields `(block, response)` in order.

    The source is read on its own thread, at most `WINDOW` blocks ahead, so an answer never
    waits for the next block. When the stream breaks, the unanswered requests go again on a new
    one. A block whose request is None is passed through in its place.
    """

    def __init__(
        self,
        connection: Connection,
        method: "grpc.StreamStreamMultiCallable[Any, Any]",
        request_for: Callable[[Block], Any],
        timeout_s: float,
    ) -> None:
        self._connection, self._method = connection, method
        self._request_for, self._timeout_s = request_for, timeout_s
        self._arrivals: queue.SimpleQueue[tuple[Block, Any] | Exception | None] = (
            queue.SimpleQueue()
        )
        self._room = threading.Semaphore(WINDOW)
        self._lock = threading.Lock()
        self._unanswered: deque[Any] = deque()
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._call: Any = None
        self._closed = False

    def run(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, Any]]:
        self._open()
        threading.Thread(target=self._feed, args=(blocks,), daemon=True).start()
        try:
            while arrival := self._arrivals.get():
                if isinstance(arrival, Exception):
                    raise arrival
                block, request = arrival
                yield block, None if request is None else self._next_response()
                self._room.release()
        finally:
            self._closed = True
            self._room.release()
            self._outbox.put(None)
            self._call.cancel()

    def _feed(self, blocks: Iterable[Block]) -> None:
        try:
            for block in blocks:
                if (request := self._request_for(block)) is not None:
                    with self._lock:
                        self._unanswered.append(request)
                        self._outbox.put(request)
                self._arrivals.put((block, request))
                self._room.acquire()
                if self._closed:
                    return
            self._arrivals.put(None)
        except Exception as error:
            self._arrivals.put(error)

    def _open(self) -> None:
        with self._lock:
            self._outbox.put(None)
            self._outbox = queue.SimpleQueue()
            for request in self._unanswered:
                self._outbox.put(request)
            self._call = self._method(iter(self._outbox.get, None))

    def _next_response(self) -> Any:
        patience = Patience(self._timeout_s)
        while True:
            # A stream has no deadline of its own, so each answer gets one.
            watchdog = threading.Timer(patience.left_s, self._call.cancel)
            watchdog.daemon = True
            watchdog.start()
            try:
                response = next(self._call)
                self._unanswered.popleft()
                return response
            except grpc.RpcError as failure:
                service, address = self._connection.service, self._connection.address
                if patience.left_s <= 0:
                    raise status.out_of_time(service, address) from None
                error = status.error_of(failure, service, address)
                if failure.code() == grpc.StatusCode.DEADLINE_EXCEEDED:  # Closed while idle.
                    error = Unavailable(str(error))
                if not isinstance(error, Unavailable):
                    raise error from None
            finally:
                watchdog.cancel()
            patience.wait_or_raise(error)
            self._open()
