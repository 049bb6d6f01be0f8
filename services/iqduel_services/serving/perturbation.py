"""The perturbation service."""

from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.message import Message

from iqduel.errors import InvalidInput
from iqduel.rpc.wire import to_bytes
from iqduel.signals.channel import Channel
from iqduel.v1 import perturbation_pb2 as pb
from iqduel.v1 import perturbation_pb2_grpc
from iqduel.v1.frame_pb2 import IqFrame
from iqduel.v1.model_pb2 import ListModelsRequest, ListModelsResponse
from iqduel_services.attacks.attack import Attack, Job, Outcome
from iqduel_services.attacks.settings import resolve
from iqduel_services.models.store import Store
from iqduel_services.serving.calls import Calls, Context, deadline_of
from iqduel_services.serving.catalog import Catalog, list_models
from iqduel_services.serving.requests import unpack
from iqduel_services.serving.work import Work, WorkQueue

_GRADIENT_COST = 2.5  # In forward passes.


class PerturbationServicer:
    def __init__(self, store: Store, queue: WorkQueue) -> None:
        self._store = store
        self._queue = queue
        self._calls = Calls("perturbation")
        self._catalog = Catalog(store, store.load)

    def add_to(self, server: grpc.aio.Server) -> list[str]:
        perturbation_pb2_grpc.add_PerturbationServiceServicer_to_server(self, server)
        return ["iqduel.v1.PerturbationService"]

    async def Perturb(self, request: pb.PerturbRequest, context: Context) -> pb.PerturbResponse:
        async with self._calls.answering("Perturb", context):
            return await self._perturb(request, 0, deadline_of(context))

    async def PerturbStream(
        self, requests: AsyncIterator[pb.PerturbRequest], context: Context
    ) -> None:
        await self._calls.stream("PerturbStream", requests, context, self._perturb)

    async def ListModels(self, _request: ListModelsRequest, context: Context) -> ListModelsResponse:
        async with self._calls.answering("ListModels", context):
            return list_models(self._store)

    async def _perturb(
        self, request: pb.PerturbRequest, first_id: int, deadline: float
    ) -> pb.PerturbResponse:
        settings = resolve(**_given(request.settings))
        names = (request.model, *settings.ensemble)
        versions = [self._store.served_versions(name)[0] for name in names]
        models = tuple([await self._catalog.get(*key) for key in zip(names, versions, strict=True)])
        card = models[0].card
        ids, samples, errors = unpack(request.frames, first_id, card.frame_length)

        # The sample rate matters only to settings in hertz. Otherwise, all frames batch together.
        rates = defaultdict(list)
        for row in samples:
            stated = request.frames[row].sample_rate_hz or card.sample_rate_hz
            rates[stated if settings.over_the_air or settings.band_hz else None].append(row)

        outcomes: dict[int, Outcome] = {}
        for rate, rows in rates.items():
            attack, jobs = Attack(models, settings, rate), {}
            for row in rows:
                frame = request.frames[row]
                snr_db = frame.snr_db if frame.HasField("snr_db") else None
                try:
                    jobs[row] = attack.job(samples[row], ids[row], frame.label, snr_db)
                except InvalidInput as error:
                    errors[row] = str(error)
            done = await self._queue.run(_work(attack), list(jobs.values()), deadline)
            outcomes |= zip(jobs, done, strict=True)

        results = [
            _result(id, outcomes[row])
            if row in outcomes
            else pb.PerturbResult(frame=IqFrame(id=id), error=errors[row])
            for row, id in enumerate(ids)
        ]
        return pb.PerturbResponse(results=results, model_version=versions[0])


def _work(attack: Attack) -> Work[Job, Outcome]:
    cost = _GRADIENT_COST * attack.settings.passes
    return Work(attack, lambda jobs, _deadline: attack.run(jobs), attack.batch_frames, cost)


def _given(message: Message) -> dict[str, Any]:
    """The fields that the caller set, as the core's types."""
    given: dict[str, Any] = {}
    for field, value in message.ListFields():
        if isinstance(value, pb.Band):
            given[field.name] = (value.low_hz, value.high_hz)
        elif isinstance(value, pb.Channel):
            given[field.name] = Channel(**_given(value))
        else:
            given[field.name] = tuple(value) if field.is_repeated else value
    return given


def _result(id: int, outcome: Outcome) -> pb.PerturbResult:
    return pb.PerturbResult(
        frame=IqFrame(id=id, samples=to_bytes(outcome.samples)),
        psr_db=outcome.psr_db,
        label=outcome.label,
        succeeded=outcome.succeeded,
    )
