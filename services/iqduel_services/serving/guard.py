"""The guard service."""

from collections import Counter
from collections.abc import AsyncIterator
from functools import partial

import grpc

from iqduel.rpc.chunks import chunk_frames
from iqduel.rpc.predict import PredictClient
from iqduel.rpc.wire import MAX_FRAMES
from iqduel.v1 import guard_pb2 as pb
from iqduel.v1 import guard_pb2_grpc
from iqduel.v1.model_pb2 import ListModelsRequest, ListModelsResponse
from iqduel_services.defences.policy import ScreenSettings
from iqduel_services.defences.thresholds import DEFAULT_FALSE_ALARM
from iqduel_services.models.store import Store
from iqduel_services.serving import metrics
from iqduel_services.serving.agreement import Agreement
from iqduel_services.serving.bound_guard import BoundGuard
from iqduel_services.serving.calls import Calls, Context, deadline_of
from iqduel_services.serving.catalog import Catalog
from iqduel_services.serving.listing import list_models
from iqduel_services.serving.requests import unpack
from iqduel_services.serving.work import Work, WorkQueue

_FRAME_COST = 4
_UNTOUCHED = (pb.VERDICT_CLEAN, pb.VERDICT_UNFAMILIAR)


class GuardServicer:
    def __init__(self, store: Store, queue: WorkQueue, classifier: PredictClient) -> None:
        self._store = store
        self._queue = queue
        self._calls = Calls("guard")
        self._agreement = Agreement(store, classifier)
        self._catalog = Catalog(store, partial(BoundGuard, classifier=classifier))

    def add_to(self, server: grpc.aio.Server) -> list[str]:
        guard_pb2_grpc.add_GuardServiceServicer_to_server(self, server)
        return ["iqduel.v1.GuardService"]

    async def Screen(self, request: pb.ScreenRequest, context: Context) -> pb.ScreenResponse:
        async with self._calls.answering("Screen", context):
            return await self._screen(request, 0, deadline_of(context))

    async def ScreenStream(
        self, requests: AsyncIterator[pb.ScreenRequest], context: Context
    ) -> None:
        await self._calls.stream("ScreenStream", requests, context, self._screen)

    async def ListModels(self, request: ListModelsRequest, context: Context) -> ListModelsResponse:
        async with self._calls.answering("ListModels", context):
            return list_models(self._store, request)

    async def _screen(
        self, request: pb.ScreenRequest, first_id: int, deadline: float
    ) -> pb.ScreenResponse:
        answer = partial(self._screen_with_current, request, first_id, deadline)
        return await self._catalog.following([request.model], answer)

    async def _screen_with_current(
        self, request: pb.ScreenRequest, first_id: int, deadline: float
    ) -> pb.ScreenResponse:
        version = await self._agreement.version(request.model)
        guard = await self._catalog.get(version)
        options = _options(request)
        policy = guard.policy(request.policy, options)
        ids, samples, errors = unpack(request.frames, first_id, version.card)

        screen = partial(guard.screen, policy, options)
        # Large batches share the fixed cost of restoring the few frames that are flagged.
        batch_frames = chunk_frames(version.card.frame_length, MAX_FRAMES)
        work = Work((policy, options), screen, batch_frames, _FRAME_COST)
        done = await self._queue.run(work, list(samples.values()), deadline)
        findings = dict(zip(samples, done, strict=True))

        response = pb.ScreenResponse(model_version=version.number)
        for row, id in enumerate(ids):
            if row in errors:
                response.results.add(
                    frame={"id": id}, error=errors[row], verdict=pb.VERDICT_REJECTED
                )
                continue
            result = response.results.add(**findings[row])
            result.frame.id = id
            if not request.omit_clean_samples and result.verdict in _UNTOUCHED:
                result.frame.samples = request.frames[row].samples
        for verdict, count in Counter(result.verdict for result in response.results).items():
            name = pb.Verdict.Name(verdict).removeprefix("VERDICT_").lower()
            metrics.VERDICTS.labels(version.name, name).inc(count)
        return response


def _options(request: pb.ScreenRequest) -> ScreenSettings:
    false_alarm = request.false_alarm if request.HasField("false_alarm") else DEFAULT_FALSE_ALARM
    return ScreenSettings(false_alarm, request.norm or None, request.all_scores)
