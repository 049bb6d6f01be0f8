"""Reads the request of each unary call, or refuses the call unread."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from inspect import iscoroutinefunction
from typing import Any
from weakref import WeakValueDictionary

import grpc
from google.protobuf.message import DecodeError

from iqduel.errors import InvalidInput, Overloaded
from iqduel.rpc import status
from iqduel_services.serving import metrics

FLOW_CONTROL = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 64 << 10)]
"""A caller can send only the start of a request until the server reads it."""
_WASTED_BYTES_PER_S = 30e6
_WASTED_SHARE = 0.05
_LONGEST_PAUSE_S = 0.05
_READS_AT_ONCE = 6


class _Caller:
    """One connection's calls of one method."""

    def __init__(self) -> None:
        self.reading = asyncio.Semaphore(_READS_AT_ONCE)
        self.paused_until = 0.0

    def pause(self, wasted_bytes: int, wasted_s: float) -> None:
        pause_s = wasted_bytes / _WASTED_BYTES_PER_S + wasted_s / _WASTED_SHARE
        pause_s = min(pause_s, _LONGEST_PAUSE_S)
        self.paused_until = time.monotonic() + pause_s
        asyncio.get_running_loop().call_later(pause_s, lambda: self)  # Keeps it until then.


class Intake(grpc.aio.ServerInterceptor):
    """Keeps a flood of large calls from taking the server's time and memory just to be refused.

    A request's size is known only once it has been read. So after a call is refused for overload,
    its connection's next calls of that method are refused unread, for longer the more it wasted.
    Bytes that are not the method's request get INVALID_ARGUMENT, and not gRPC's UNKNOWN.
    """

    def __init__(self, service: str) -> None:
        self._service = service
        self._handlers: dict[str, Any] = {}

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        method = handler_call_details.method
        if method not in self._handlers:
            handler = await continuation(handler_call_details)
            if not (handler and iscoroutinefunction(handler.unary_unary)):
                return handler
            # On the wire a unary call is a stream of one request, and gRPC leaves streams unread.
            self._handlers[method] = grpc.stream_unary_rpc_method_handler(
                self._guarded(method.rpartition("/")[2], handler),
                response_serializer=handler.response_serializer,
            )
        return self._handlers[method]

    def _guarded(self, method: str, handler: Any) -> Callable[[Any, Any], Awaitable[Any]]:
        callers: WeakValueDictionary[str, _Caller] = WeakValueDictionary()

        async def refuse(error: InvalidInput | Overloaded, context: Any) -> None:
            code = status.code_of(error)
            metrics.CALLS.labels(self._service, method, code.name).inc()
            await context.abort(code, str(error), status.metadata_of(error))

        async def answer(_requests: Any, context: Any) -> Any:
            if not (caller := callers.get(peer := context.peer())):
                caller = callers[peer] = _Caller()
            async with caller.reading:
                is_paused = time.monotonic() < caller.paused_until
                request, payload = None, b"" if is_paused else await context.read()
            if is_paused:
                await refuse(Overloaded.of(self._service), context)
            with suppress(DecodeError):
                request = None if payload is grpc.aio.EOF else handler.request_deserializer(payload)
            if request is None:
                await refuse(InvalidInput("the request is malformed"), context)
            size, started = len(payload), time.monotonic()
            del payload  # The call may wait in the queue, and the request holds a copy.
            try:
                return await handler.unary_unary(request, context)
            except grpc.aio.AbortError:
                if status.retry_after_s(context.trailing_metadata()):
                    caller.pause(size, time.monotonic() - started)
                raise

        return answer
