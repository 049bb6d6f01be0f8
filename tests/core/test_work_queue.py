import asyncio
import threading
import time

import pytest

import iqduel
from iqduel_services.serving.work import Work, WorkQueue


def on_a_queue(scenario, **options):
    queue = WorkQueue("test", workers=1, **options)
    try:
        return asyncio.run(asyncio.wait_for(scenario(queue), 30))
    finally:
        queue.close()


def doubling(batches, gate=None, cost=1):
    def run(items, _deadline):
        batches.append(items)
        while gate and not gate.wait(0.001):
            pass
        yield
        return [2 * item for item in items]

    return Work("double", run, 4, cost)


def endless(steps):
    def run(_items, _deadline):
        while True:
            steps.append(None)
            time.sleep(0.001)
            yield

    return Work(object(), run, 4, 1e9)


@pytest.mark.parametrize(("batching", "most"), [(True, 4), (False, 1)])
def test_waiting_callers_share_batches_and_get_their_own_results(batching, most):
    batches, gate = [], threading.Event()

    async def scenario(queue):
        calls = asyncio.gather(*(queue.run(doubling(batches, gate), [n]) for n in range(9)))
        await asyncio.sleep(0.05)
        gate.set()
        return await calls

    assert on_a_queue(scenario, batching=batching) == [[2 * n] for n in range(9)]
    assert max(map(len, batches)) == most


def test_a_large_call_is_cut_into_bounded_batches():
    batches = []
    assert on_a_queue(lambda queue: queue.run(doubling(batches), range(10))) == list(
        range(0, 20, 2)
    )
    assert list(map(len, batches)) == [4, 4, 2]


def test_long_calls_are_refused_first_and_do_not_starve_a_short_one():
    async def scenario(queue):
        long = [asyncio.ensure_future(queue.run(endless([]), [0])) for _ in range(12)]
        await asyncio.sleep(0.01)
        refused = [call.exception() for call in long if call.done()]
        return refused, await queue.run(doubling([]), [21])

    refused, answer = on_a_queue(scenario)
    assert answer == [42]
    assert 0 < len(refused) < 12 and all(isinstance(error, iqduel.Overloaded) for error in refused)


def test_a_call_of_middling_cost_waits_for_few_turns_of_many_long_ones():
    async def scenario(queue):
        turns = []

        def long_work(_items, _deadline):
            while True:
                turns.append(time.sleep(0.021))
                yield

        long = [
            asyncio.ensure_future(queue.run(Work(n, long_work, 4, 1e9), [0])) for n in range(12)
        ]
        await asyncio.sleep(0.01)
        assert any(call.done() and call.exception() for call in long)
        before = len(turns)
        return await queue.run(doubling([], cost=1000), [21]), len(turns) - before

    answer, turns = on_a_queue(scenario)
    assert answer == [42] and turns < 6


def test_a_cancelled_call_stops_computing():
    steps = []

    async def scenario(queue):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(queue.run(endless(steps), [0]), 0.1)
        await queue.run(doubling([]), [1])
        stopped_at = len(steps)
        await asyncio.sleep(0.1)
        return stopped_at

    assert on_a_queue(scenario) == len(steps) > 0


def failing_in_a_step(items, _deadline):
    yield
    raise ValueError(items)


def failing_at_once(items, _deadline):
    raise ValueError(items)


def one_result_short(items, _deadline):
    yield
    return items[1:]


@pytest.mark.parametrize("run", [failing_in_a_step, failing_at_once, one_result_short])
def test_a_failure_reaches_its_caller_and_the_queue_carries_on(run):
    async def scenario(queue):
        with pytest.raises(ValueError):
            await queue.run(Work("faulty", run, 4, 1), [1, 2])
        return await queue.run(doubling([]), [1])

    assert on_a_queue(scenario) == [2]
