"""The client of the perturbation service or the guard: both answer frames with results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from iqduel.errors import Unavailable
from iqduel.frames import Frames
from iqduel.rpc.chunks import Pacing, raise_first
from iqduel.rpc.connection import Connection, Patience, retrying
from iqduel.rpc.streams import Block, Exchange
from iqduel.rpc.wire import to_messages
from iqduel.v1.model_pb2 import ListModelsRequest, ModelInfo


class FrameServiceClient:
    """`method` is the name of the stub's unary call. A `template` is a request with no frames."""

    def __init__(self, connection: Connection, pacing: Pacing, stub: type, method: str) -> None:
        self._connection, self._pacing = connection, pacing
        self._stub, self._method = stub(connection.channel), method

    def models(self, model: str = "") -> list[ModelInfo]:
        return list(self.call("ListModels", ListModelsRequest(model=model)).models)

    def answer(
        self, template: Any, frames: Frames, ids: Sequence[int], chunk_size: int, strict: bool
    ) -> list[Any]:
        """All by one version of the model, even if another is published meanwhile."""
        responses: dict[int, Any] = {}
        current = None

        def ask(rows: slice) -> Any:
            if rows.start not in responses or responses[rows.start].model_version != current:
                response = self.call(self._method, _filled(template, frames[rows], ids[rows]))
                raise_first(_errors(response.results, rows.start), strict)
                responses[rows.start] = response
            return responses[rows.start]

        chunks = self._pacing.each_chunk(ask, len(frames), chunk_size)
        patience = Patience(self._pacing.timeout_s)
        while len({chunk.model_version for chunk in chunks}) > 1:
            patience.wait_or_raise(Unavailable(f"the version of {template.model} keeps changing"))
            del responses[0]
            current = ask(slice(0, chunk_size)).model_version
            chunks = self._pacing.each_chunk(ask, len(frames), chunk_size)
        return [result for chunk in chunks for result in chunk.results]

    def stream(
        self, template: Any, blocks: Iterable[Frames], strict: bool
    ) -> Iterator[tuple[Frames, Any]]:
        def numbered() -> Iterator[tuple[Frames, range]]:
            position = 0
            for block in blocks:
                yield block, range(position, position := position + len(block))

        answers = self.exchange(self._method, numbered(), lambda block: _filled(template, *block))
        for (frames, ids), response in answers:
            raise_first(_errors(response.results, ids.start), strict)
            yield frames, response.results

    def exchange(
        self, method: str, blocks: Iterable[Block], request_for: Callable[[Block], Any]
    ) -> Iterator[tuple[Block, Any]]:
        stream = getattr(self._stub, f"{method}Stream")
        return Exchange(self._connection, stream, request_for, self._pacing.timeout_s).run(blocks)

    def call(self, method: str, request: Any) -> Any:
        attempt = partial(self._connection.call, getattr(self._stub, method), request)
        return retrying(attempt, self._pacing.timeout_s)


def _filled(template: Any, frames: Frames, ids: Sequence[int]) -> Any:
    request = type(template)(frames=to_messages(frames, ids))
    request.MergeFrom(template)
    return request


def _errors(results: Sequence[Any], first: int) -> dict[int, str]:
    return {row: result.error for row, result in enumerate(results, first) if result.error}
