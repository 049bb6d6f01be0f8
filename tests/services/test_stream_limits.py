import queue
import threading
from contextlib import ExitStack

import grpc
import pytest

import iqduel
from iqduel.v1.frame_pb2 import IqFrame
from iqduel.v1.guard_pb2 import ScreenRequest
from iqduel.v1.guard_pb2_grpc import GuardServiceStub
from support import Served

MODEL = "fixed-cnn"


def open_stream(duel, fixed, cleanup):
    """A stream that has had one answer, and is then left idle."""
    outbox = queue.SimpleQueue()
    outbox.put(ScreenRequest(model=MODEL, frames=[IqFrame(samples=fixed.samples[0].tobytes())]))
    call = GuardServiceStub(duel.connections["guard"].channel).ScreenStream(iter(outbox.get, None))
    cleanup.callback(call.cancel)
    cleanup.callback(outbox.put, None)
    next(call)
    return call


def test_the_65th_stream_is_refused_until_one_closes(duel, fixed):
    with ExitStack() as cleanup:
        streams = [open_stream(duel, fixed, cleanup) for _ in range(64)]
        with pytest.raises(grpc.RpcError, match="64 open streams") as refusal:
            open_stream(duel, fixed, cleanup)
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
        with pytest.raises(iqduel.Unavailable, match="64 open streams") as told:
            list(duel.screen_stream([fixed[:1]], MODEL))
        assert not isinstance(told.value, iqduel.Overloaded)  # That is waited out for minutes.
        assert len(duel.screen(fixed[:1], MODEL).labels) == 1
        streams[0].cancel()
        assert len(list(duel.screen_stream([fixed[:1]], MODEL))) == 1


def test_a_block_of_too_many_frames_ends_a_stream(duel, fixed):
    with pytest.raises(iqduel.TooLarge, match="1024 frames"):
        list(duel.screen_stream([fixed.samples[:1].repeat(1025, axis=0)], MODEL))


def test_a_stream_reads_only_a_few_blocks_ahead(duel, fixed):
    taken = []
    stream = duel.screen_stream((taken.append(n) or fixed[:1] for n in range(1000)), MODEL)
    next(stream)
    threading.Event().wait(0.5)
    assert 1 < len(taken) < 10
    stream.close()


def test_an_idle_stream_is_closed_and_the_client_opens_another(stack, store, fixed):
    impatient = "import iqduel_services.serving.calls as calls; calls.STREAM_IDLE_S = 0.3"

    def slow_source():
        yield fixed[:1]
        threading.Event().wait(1)
        yield fixed[:2]

    with (
        Served(store, "guard", env=stack.environment, first=impatient) as served,
        served.connect() as duel,
        ExitStack() as cleanup,
    ):
        with pytest.raises(grpc.RpcError, match="idle for"):
            next(open_stream(duel, fixed, cleanup))
        assert [len(r.labels) for r in duel.screen_stream(slow_source(), MODEL)] == [1, 2]
