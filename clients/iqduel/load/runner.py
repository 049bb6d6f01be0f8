"""Drives one service at a fixed concurrency or a fixed arrival rate."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np

from iqduel.errors import InvalidInput
from iqduel.load.workloads import Workload
from iqduel.rpc.connection import Connection

_MAX_OPEN_CALLS = 4096
_PAUSE_AFTER_ERROR_S = 0.01
_REFUSALS = ("UNAVAILABLE", "RESOURCE_EXHAUSTED")

Send = Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class LoadSchedule:
    """With a `rate` of calls a second, `concurrency` only counts the streams that carry them."""

    duration_s: float = 10.0
    warm_up_s: float = 2.0
    concurrency: int = 8
    rate: float | None = None
    stream: bool = False
    timeout_s: float = 10.0

    def __post_init__(self) -> None:
        limits = {"duration_s": (0.1, 86_400), "warm_up_s": (0, 600), "concurrency": (1, 1024)}
        limits |= {"timeout_s": (0.001, 600), "rate": (0.01, 100_000)}
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InvalidInput(f"{name} must be between {low:g} and {high:g}; got {value:g}")


def run_load(connection: Connection, workload: Workload, schedule: LoadSchedule) -> dict[str, Any]:
    """No call is retried, so every failure is counted. It ends `timeout_s` after the last call."""
    if schedule.stream and connection.service == "classifier":
        raise InvalidInput("the classifier has no stream")
    return asyncio.run(_Run(connection, workload, schedule).measure())


class _Run:
    def __init__(self, connection: Connection, workload: Workload, schedule: LoadSchedule) -> None:
        self._connection, self._workload, self._schedule = connection, workload, schedule
        self._latencies: list[float] = []
        self._refusals: list[float] = []
        self._errors: Counter[str] = Counter()
        self._start = time.monotonic() + schedule.warm_up_s
        self._end = self._last_reply = self._start + schedule.duration_s

    async def measure(self) -> dict[str, Any]:
        async with self._connection.open_async() as channel:
            senders = [self._sender(channel) for _ in range(self._schedule.concurrency)]
            if self._schedule.rate:
                await self._at_rate(senders, self._schedule.rate)
            else:
                await asyncio.gather(*map(self._back_to_back, senders))
        served = len(self._latencies)
        return {
            "calls": served + self._errors.total(),
            "frames_per_s": served * self._workload.frames / (self._last_reply - self._start),
            **{f"p{p}_ms": _percentile_ms(self._latencies, p) for p in (50, 95, 99)},
            "refusal_p99_ms": _percentile_ms(self._refusals, 99),
            "errors": dict(self._errors),
        }

    async def _back_to_back(self, send: Send) -> None:
        while (now := time.monotonic()) < self._end:
            if not await self._call(send, now):
                await asyncio.sleep(_PAUSE_AFTER_ERROR_S)

    async def _at_rate(self, senders: list[Send], rate: float) -> None:
        """Latency counts from when a call was due, so a slow server cannot hide its queue."""
        open_calls: set[asyncio.Task[bool]] = set()
        first = self._start - self._schedule.warm_up_s
        for index in range(int((self._end - first) * rate) + 1):
            due = first + index / rate
            behind = (
                len(open_calls) >= _MAX_OPEN_CALLS
                or time.monotonic() > due + self._schedule.timeout_s
            )
            if behind:
                self._errors["NOT_SENT"] += due >= self._start
            else:
                task = asyncio.create_task(self._call(senders[index % len(senders)], due))
                open_calls.add(task)
                task.add_done_callback(open_calls.discard)
            await asyncio.sleep(
                due + 1 / rate - time.monotonic() if due + 1 / rate < self._end else 0
            )
        await asyncio.gather(*open_calls)

    async def _call(self, send: Send, due: float) -> bool:
        try:
            reply = await send()
            finished = time.monotonic()
            failure = "" if self._workload.is_right(reply) else "WRONG_REPLY"
        except grpc.aio.AioRpcError as error:
            failure = error.code().name
        except TimeoutError:
            failure = "DEADLINE_EXCEEDED"
        if due >= self._start and failure:
            self._errors[failure] += 1
            if failure in _REFUSALS:
                self._refusals.append(time.monotonic() - due)
        elif due >= self._start:
            self._latencies.append(finished - due)
            self._last_reply = max(self._last_reply, finished)
        return not failure

    def _sender(self, channel: grpc.aio.Channel) -> Send:
        request, timeout_s = self._workload.request, self._schedule.timeout_s
        if not self._schedule.stream:
            method: Any = channel.unary_unary(self._workload.path)
            return lambda: method(request, timeout=timeout_s)

        turn = asyncio.Lock()
        call: Any = None

        async def send() -> bytes:
            nonlocal call
            async with asyncio.timeout(timeout_s), turn:
                if call is None or call.done():
                    call = channel.stream_stream(f"{self._workload.path}Stream")()
                try:
                    await call.write(request)
                    return await call.read() or b""
                except asyncio.InvalidStateError:  # The stream ended first; reading says why.
                    return await call.read() or b""

        return send


def _percentile_ms(seconds: list[float], percent: int) -> float:
    return 1000 * float(np.percentile(seconds, percent)) if seconds else np.nan
