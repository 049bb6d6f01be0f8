import asyncio
from collections import Counter

import grpc
import pytest

from iqduel.errors import Overloaded
from iqduel.rpc import status
from iqduel_services.serving import intake
from iqduel_services.serving.calls import Calls
from iqduel_services.serving.exposure import Exposure
from iqduel_services.serving.server import Server

LARGE = bytes(1 << 20)


def against_a_full_server(scenario):
    """It refuses large requests and echoes small ones. Returns the sizes that it read, too."""
    read = []

    async def echo(request, context):
        read.append(len(request))
        async with Calls("echo").answering("Echo", context):
            if request == LARGE:
                raise Overloaded.of("echo")
            return request

    async def run():
        server = Server("echo")
        handler = {"Echo": grpc.unary_unary_rpc_method_handler(echo, bytes)}
        server.grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("T", handler)])
        address = server.add_port(Exposure(), 0)
        await server.start([])
        own = [("grpc.use_local_subchannel_pool", 1)]
        async with (
            grpc.aio.insecure_channel(address, own) as first,
            grpc.aio.insecure_channel(address, own) as second,
        ):
            try:
                return await scenario(first, second)
            finally:
                await server.drain(0)

    return asyncio.run(run()), read


async def ask(channel, request):
    try:
        return await channel.unary_unary("/T/Echo")(request, timeout=30)
    except grpc.aio.AioRpcError as failure:
        return type(status.error_of(failure, "echo", ""))


def test_a_flood_is_refused_unread_and_other_callers_are_served(monkeypatch):
    monkeypatch.setattr(intake, "_WASTED_BYTES_PER_S", 1)
    monkeypatch.setattr(intake, "_LONGEST_PAUSE_S", 60)

    async def flood(first, second):
        answers = await asyncio.gather(*(ask(first, LARGE) for _ in range(200)))
        return Counter(answers), await ask(second, b"small")

    (answers, other), read = against_a_full_server(flood)
    assert answers == {Overloaded: 200} and other == b"small"
    assert read.count(len(LARGE)) <= 12


def test_a_caller_is_served_again_after_the_wait_that_it_was_told():
    async def come_back(first, _):
        refusal = await ask(first, LARGE)
        await asyncio.sleep(Overloaded.of("echo").retry_after_s)
        return refusal, await ask(first, b"small")

    assert against_a_full_server(come_back)[0] == (Overloaded, b"small")


def test_a_call_with_no_request_is_malformed():
    async def send_nothing(first, _):
        with pytest.raises(grpc.aio.AioRpcError, match="malformed") as failure:
            await first.stream_unary("/T/Echo")(iter([]), timeout=30)
        return failure.value.code()

    assert against_a_full_server(send_nothing) == (grpc.StatusCode.INVALID_ARGUMENT, [])
