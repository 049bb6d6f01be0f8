"""One bounded, fair queue that batches work across callers."""

from __future__ import annotations

import asyncio
import bisect
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from iqduel.errors import Overloaded
from iqduel.frames import Array
from iqduel_services.cpu import WORKERS, lower_thread_priority
from iqduel_services.serving import metrics
from iqduel_services.steps import Stepwise

Item = TypeVar("Item")
Result = TypeVar("Result")

CAPACITY_PER_WORKER = 6_000
"""In forward passes of one frame: about half a second for a bundled model."""
_MIN_CALL_COST = 16
_SIZE_EDGES = (250, 2_000, 16_000)
"""In the same units. Calls of each size have their own room in the queue, and their own turns."""
_MIN_LANE_COST = 32
_CROWD = 4
_HOLD_S = 0.008
_TURN_S = 0.02


@dataclass(frozen=True)
class Work(Generic[Item, Result]):
    """Something to do to items. Calls with equal keys may share a batch."""

    key: object
    run: Callable[[list[Item], float], Stepwise[Sequence[Result]]]
    """Takes a batch and its last caller's deadline on the monotonic clock."""
    batch_items: int
    item_cost: float


@dataclass(eq=False)
class _Call:
    work: Work[Any, Any]
    items: Sequence[Any] | Array
    deadline: float
    size: int
    share: int
    """The most items that one batch takes from this call."""
    results: dict[int, Any] = field(default_factory=dict)
    taken: int = 0
    future: Future[list[Any]] = field(default_factory=Future)

    @property
    def waiting(self) -> bool:
        return self.taken < len(self.items) and not self.future.done()


@dataclass(eq=False)
class _Batch:
    owner: _Call
    members: list[tuple[_Call, int]]
    calls: set[_Call]
    steps: Stepwise[Sequence[Any]]

    @property
    def size(self) -> int:
        return self.owner.size


class WorkQueue:
    """Calls take turns on a few threads, and long ones can neither shut out nor starve short ones.

    Only in a crowd are small calls held a moment, to fill a batch. A lone caller never waits.
    Work whose callers have all gone is dropped at its next yield.
    """

    def __init__(self, service: str, *, batching: bool = True, workers: int = WORKERS) -> None:
        self._service = service
        self._batching = batching
        self._capacity = CAPACITY_PER_WORKER * workers
        self._admitted = dict.fromkeys(range(len(_SIZE_EDGES) + 1), 0)
        self._open_calls = 0
        self._held: list[_Call] = []
        self._turns: dict[int, deque[_Call | _Batch]] = defaultdict(deque)
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(workers)]
        for thread in self._threads:
            thread.start()
        metrics.QUEUE_FILL.labels(service).set_function(
            lambda: max(self._admitted.values()) / self._capacity
        )
        metrics.QUEUE_CALLS.labels(service).set_function(lambda: self._open_calls)

    async def run(
        self, work: Work[Item, Result], items: Sequence[Item] | Array, deadline: float = math.inf
    ) -> list[Result]:
        """One result for each item, in order. Raises `Overloaded` at once if there is no room."""
        if not len(items):
            return []
        estimate = _MIN_CALL_COST + work.item_cost * len(items)
        size, cost = bisect.bisect(_SIZE_EDGES, estimate), int(min(estimate, self._capacity / 10))
        if self._admitted[size] + 2 * cost > self._capacity:
            raise Overloaded.of(self._service)
        # A call with the threads to itself is spread over them.
        lanes = 1 if self._open_calls and len(items) <= work.batch_items else len(self._threads)
        lanes = max(1, min(lanes, int(work.item_cost * len(items) / _MIN_LANE_COST), len(items)))
        call = _Call(
            work,
            items,
            deadline,
            size,
            share=math.ceil(len(items) / lanes) if lanes > 1 else work.batch_items,
        )
        self._admitted[size] += cost
        self._open_calls += 1
        try:
            if self._batching and self._open_calls > _CROWD and len(items) < work.batch_items / 4:
                self._hold(call)
            else:
                self._enqueue(*[call] * lanes)
            return await asyncio.wrap_future(call.future)
        finally:
            self._open_calls -= 1
            self._admitted[size] -= cost

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _hold(self, call: _Call) -> None:
        def release() -> None:
            self._enqueue(*self._held)
            self._held = []

        self._held.append(call)
        if len(self._held) == 1:
            asyncio.get_running_loop().call_later(_HOLD_S, release)

    def _enqueue(self, *turns: _Call | _Batch) -> None:
        with self._changed:
            for turn in turns:
                self._turns[turn.size].append(turn)
            self._changed.notify(len(turns))

    def _serve(self) -> None:
        lower_thread_priority()  # So that the event loop can always refuse a call at once.
        while self._take_a_turn():
            pass

    def _take_a_turn(self) -> bool:
        """A function of its own, so that an idle thread holds no batch, and so no model."""
        if not (batch := self._next_batch()):
            return False
        if not self._advance(batch):
            self._enqueue(batch)
        elif batch.owner.waiting:
            self._enqueue(batch.owner)
        return True

    def _next_batch(self) -> _Batch | None:
        turn: _Call | _Batch | None
        with self._changed:
            while not self._closed:
                if not self._turns:
                    self._changed.wait()
                elif isinstance(turn := self._next_turn(), _Batch):
                    return turn
                elif turn.waiting:
                    return self._gather(turn)
                turn = None
        return None

    def _next_turn(self) -> _Call | _Batch:
        """Each size takes one in rotation, however many calls it has."""
        size = next(iter(self._turns))
        turn = (line := self._turns.pop(size)).popleft()
        if line:
            self._turns[size] = line
        return turn

    def _gather(self, owner: _Call) -> _Batch:
        work, others = owner.work, self._turns.get(owner.size, ()) if self._batching else ()
        members: list[tuple[_Call, int]] = []
        for call in dict.fromkeys((owner, *others)):
            if isinstance(call, _Call) and call.waiting and call.work.key == work.key:
                end = min(
                    len(call.items), call.taken + min(call.share, work.batch_items - len(members))
                )
                members += [(call, index) for index in range(call.taken, end)]
                call.taken = end
            if len(members) == work.batch_items:
                break
        calls = {call for call, _ in members}
        metrics.BATCH_FRAMES.labels(self._service).observe(len(members))
        items = [call.items[index] for call, index in members]
        return _Batch(owner, members, calls, _checked(work, items, max(c.deadline for c in calls)))

    def _advance(self, batch: _Batch) -> bool:
        """Gives `batch` one turn, and says whether it is over."""
        until = time.monotonic() + _TURN_S
        try:
            while not all(call.future.done() for call in batch.calls):
                if time.monotonic() > until:
                    return False
                next(batch.steps)
        except StopIteration as end:
            for (call, index), result in zip(batch.members, end.value, strict=True):
                call.results[index] = result
            for call in batch.calls:
                if len(call.results) == len(call.items):
                    with suppress(InvalidStateError):  # Its caller has gone.
                        call.future.set_result([call.results[i] for i in range(len(call.items))])
        except Exception as error:
            for call in batch.calls:
                with suppress(InvalidStateError):
                    call.future.set_exception(error)
        return True


def _checked(work: Work[Any, Any], items: list[Any], deadline: float) -> Stepwise[Sequence[Any]]:
    """Starts on the first step, so that whatever goes wrong fails the batch and not its thread."""
    results = yield from work.run(items, deadline)
    if len(results) != len(items):
        raise ValueError(f"a batch of {len(items)} items gave {len(results)} results")
    return results
