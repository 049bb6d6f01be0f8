from itertools import count
from types import SimpleNamespace

import pytest

import iqduel
from iqduel.rpc.chunks import Pacing
from iqduel.rpc.connection import Connection
from iqduel.rpc.frame_service import FrameServiceClient
from iqduel.v1.guard_pb2 import ScreenRequest, ScreenResponse


def screened(version_of_call):
    """Eight frames in four chunks, each labelled with the version that answered it."""
    calls = count()

    def screen(request, timeout):
        version = version_of_call(next(calls))
        results = [{"frame": {"id": f.id}, "label": str(version)} for f in request.frames]
        return ScreenResponse(results=results, model_version=version)

    connection, stub = Connection("guard", "127.0.0.1:1"), lambda _: SimpleNamespace(Screen=screen)
    client = FrameServiceClient(connection, Pacing(30, 1), stub, "Screen")
    results = client.answer(
        ScreenRequest(model="m"), iqduel.simulate("fixed", 8), range(8), 2, True
    )
    return [(result.frame.id, result.label) for result in results], next(calls)


def test_chunks_from_before_a_publication_are_asked_again():
    assert screened(lambda call: 1 if call < 2 else 2) == ([(n, "2") for n in range(8)], 6)


def test_replicas_that_never_agree_give_an_error():
    with pytest.raises(iqduel.Unavailable, match="version of m keeps changing"):
        screened(lambda call: call)
