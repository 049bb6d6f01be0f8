"""What happens around every call: deadlines, status codes, metrics, and a stream's limits."""

import asyncio
import logging
import math
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import grpc

from iqduel import errors
from iqduel.rpc import status
from iqduel_services.serving import metrics
from iqduel_services.serving.logs import log, log_name

Context = grpc.aio.ServicerContext[Any, Any]
Request = TypeVar("Request")
Response = TypeVar("Response")

MAX_STREAMS = 64
STREAM_BUFFER = 4
STREAM_IDLE_S = 300.0


def deadline_of(context: Context) -> float:
    """On the monotonic clock."""
    remaining = context.time_remaining()
    return math.inf if remaining is None else time.monotonic() + remaining


class Calls:
    """Use from the server's event loop only."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._streams = 0

    @asynccontextmanager
    async def answering(self, method: str, context: Context) -> AsyncIterator[None]:
        """Counts and times a call, and turns whatever it raises into a status."""
        started, code = time.monotonic(), grpc.StatusCode.CANCELLED
        try:
            yield
            code = grpc.StatusCode.OK
        except errors.Error as error:
            code = status.code_of(error)
            await context.abort(code, str(error)[:1000], status.metadata_of(error))
        except Exception:
            code = grpc.StatusCode.INTERNAL
            log("call failed", logging.ERROR, method=method, traceback=traceback.format_exc())
            await context.abort(code, f"the {self._service} service failed; {log_name()} says why")
        finally:
            metrics.CALLS.labels(self._service, method, code.name).inc()
            metrics.CALL_SECONDS.labels(self._service, method).observe(time.monotonic() - started)

    async def stream(
        self,
        method: str,
        requests: AsyncIterator[Any],
        context: Context,
        answer: Callable[[Any, int, float], Awaitable[Response]],
    ) -> None:
        """Answers in order with `answer(request, first_id, deadline)`, a few requests ahead.

        A stream is slowed by overload, not refused: it stops being read.
        """
        pending: asyncio.Queue[asyncio.Task[Response] | None] = asyncio.Queue()
        room = asyncio.Semaphore(STREAM_BUFFER)

        async def patiently(request: Any, first_id: int) -> Response:
            while True:
                try:
                    return await answer(request, first_id, deadline_of(context))
                except errors.Overloaded as overload:
                    await asyncio.sleep(overload.retry_after_s)

        async def read() -> None:
            position = 0
            try:
                async for request in requests:
                    pending.put_nowait(asyncio.create_task(patiently(request, position)))
                    position += len(getattr(request, "frames", ()))
                    await room.acquire()
            finally:
                pending.put_nowait(None)

        async with self.answering(method, context):
            if self._streams >= MAX_STREAMS:  # They may stay open for hours, so waiting is no use.
                raise errors.Unavailable(
                    f"the {self._service} service has {MAX_STREAMS} open streams, which is its "
                    "limit; close some, or add a replica"
                )
            self._streams += 1
            reader = asyncio.create_task(read())
            try:
                while task := await _unless_idle(pending.get()):
                    await _unless_idle(context.write(await task))
                    room.release()
                await reader
            finally:
                self._streams -= 1
                reader.cancel()
                while not pending.empty():
                    if task := pending.get_nowait():
                        task.cancel()


async def _unless_idle(progress: Awaitable[Response]) -> Response:
    try:
        return await asyncio.wait_for(progress, STREAM_IDLE_S)
    except TimeoutError:
        raise errors.DeadlineExceeded(f"the stream was idle for {STREAM_IDLE_S:g} s") from None
