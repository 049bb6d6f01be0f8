"""A stand-in gives TensorFlow Serving's refusals, and then passes calls on to our classifier."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import iqduel
from iqduel.rpc import connection, predict
from iqduel.rpc.predict import PREDICT
from support import Served

MODEL, Code = "fixed-cnn", grpc.StatusCode
REPLIES = {
    "full queue": (
        Code.UNAVAILABLE,
        "The batch scheduling queue to which this task was submitted is full",
    ),
    "no thread": (Code.RESOURCE_EXHAUSTED, "Server Threadpool Exhausted"),
}


class StandIn(grpc.GenericRpcHandler):
    def __init__(self, behind):
        self.refusals, self._predict = deque(), behind.unary_unary(PREDICT)
        self.server = grpc.server(ThreadPoolExecutor(1), [self])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def service(self, _details):
        def answer(request, context):
            if self.refusals:
                context.abort(*self.refusals.popleft())
            return self._predict(request)

        return grpc.unary_unary_rpc_method_handler(answer)


@pytest.fixture(scope="module")
def stand_in(duel):
    yield (made := StandIn(duel.connections["classifier"].channel))
    made.server.stop(0)


@pytest.fixture(scope="module")
def client(stand_in, store):
    with (
        Served(store, "guard", env={"IQDUEL_CLASSIFIER": stand_in.address}) as guard,
        guard.connect(classifier=stand_in.address) as duel,
    ):
        yield duel


@pytest.mark.parametrize("reply", REPLIES)
@pytest.mark.parametrize("call", ["screen", "classify"])
def test_overload_is_waited_out(stand_in, client, duel, fixed, monkeypatch, call, reply):
    monkeypatch.setattr(connection, "_OUTAGE_PATIENCE_S", 0)
    stand_in.refusals.extend([REPLIES[reply]] * 3)
    labels = getattr(client, call)(fixed, MODEL).labels
    assert not stand_in.refusals and (labels == getattr(duel, call)(fixed, MODEL).labels).all()


@pytest.mark.parametrize("call", ["screen", "classify"])
def test_a_model_is_waited_for_until_the_next_poll(stand_in, client, hop, call):
    stand_in.refusals.extend([(Code.NOT_FOUND, "Servable not found for request: Latest(x)")] * 4)
    assert (getattr(client, call)(hop[:4], "hop-cldnn").labels == hop.labels[:4]).all()
    assert not stand_in.refusals


def test_a_model_that_never_comes_is_not_found(stand_in, client, hop, monkeypatch):
    monkeypatch.setattr(predict, "_LOADING_S", 0.3)
    stand_in.refusals.extend([(Code.NOT_FOUND, "Servable not found for request: Latest(x)")] * 9)
    with pytest.raises(iqduel.NotFound, match="no model named 'x'"):
        client.classify(hop, "x")
    stand_in.refusals.clear()
