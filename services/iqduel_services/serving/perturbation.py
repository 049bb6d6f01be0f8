"""The perturbation service."""

from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial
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
from iqduel_services.attacks.attack import Attack
from iqduel_services.attacks.perturber import Job, Outcome, Perturber
from iqduel_services.attacks.table import make_attack
from iqduel_services.models.store import Store
from iqduel_services.serving.attackable import Attackable
from iqduel_services.serving.calls import Calls, Context, deadline_of
from iqduel_services.serving.catalog import Catalog
from iqduel_services.serving.generation import Generation
from iqduel_services.serving.listing import list_generators, list_models
from iqduel_services.serving.requests import unpack
from iqduel_services.serving.work import Work, WorkQueue
from iqduel_services.target import Ensemble

_GRADIENT_COST = 2.5  # In forward passes.


class PerturbationServicer:
    def __init__(self, store: Store, queue: WorkQueue) -> None:
        self._store = store
        self._queue = queue
        self._calls = Calls("perturbation")
        self._catalog = Catalog(store, Attackable)
        self._generation = Generation(store.generators, queue)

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

    async def ListModels(self, request: ListModelsRequest, context: Context) -> ListModelsResponse:
        async with self._calls.answering("ListModels", context):
            return list_models(self._store, request)

    async def Generate(self, request: pb.GenerateRequest, context: Context) -> pb.GenerateResponse:
        async with self._calls.answering("Generate", context):
            return await self._generation.answer(request, 0, deadline_of(context))

    async def GenerateStream(
        self, requests: AsyncIterator[pb.GenerateRequest], context: Context
    ) -> None:
        await self._calls.stream("GenerateStream", requests, context, self._generation.answer)

    async def ListGenerators(
        self, request: pb.ListGeneratorsRequest, context: Context
    ) -> pb.ListGeneratorsResponse:
        async with self._calls.answering("ListGenerators", context):
            return list_generators(self._store.generators, request)

    async def _perturb(
        self, request: pb.PerturbRequest, first_id: int, deadline: float
    ) -> pb.PerturbResponse:
        attack = make_attack(**_given(request.settings))
        answer = partial(self._perturb_current, request, attack, first_id, deadline)
        return await self._catalog.following([request.model, *attack.ensemble], answer)

    async def _perturb_current(
        self, request: pb.PerturbRequest, attack: Attack, first_id: int, deadline: float
    ) -> pb.PerturbResponse:
        versions = [self._store.matching(model)[0] for model in (request.model, *attack.ensemble)]
        models = [await self._catalog.get(version) for version in versions]
        card, target = models[0].classifier.card, models[0].target(attack)
        if attack.ensemble:
            classifiers = [model.classifier for model in models]
            target = self._catalog.shared(versions, lambda: Ensemble(*classifiers))
        ids, samples, errors = unpack(request.frames, first_id, card)

        # The sample rate matters only to settings in hertz, and to an ensemble's other models.
        matters = attack.over_the_air or attack.band_hz or attack.ensemble
        rates = defaultdict(list)
        for row in samples:
            stated = request.frames[row].sample_rate_hz or card.sample_rate_hz
            rates[stated if matters else None].append(row)

        outcomes: dict[int, Outcome] = {}
        for rate, rows in rates.items():
            perturber, jobs = Perturber(attack, target, rate), {}
            for row in rows:
                frame = request.frames[row]
                snr_db = frame.snr_db if frame.HasField("snr_db") else None
                try:
                    jobs[row] = perturber.job(samples[row], ids[row], frame.label, snr_db)
                except InvalidInput as error:
                    errors[row] = str(error)
            work = _work(perturber, (attack, rate, *versions), _GRADIENT_COST * attack.passes)
            done = await self._queue.run(work, list(jobs.values()), deadline)
            outcomes |= zip(jobs, done, strict=True)

        results = [
            _result(id, outcomes[row])
            if row in outcomes
            else pb.PerturbResult(frame=IqFrame(id=id), error=errors[row])
            for row, id in enumerate(ids)
        ]
        return pb.PerturbResponse(results=results, model_version=versions[0].number)


def _work(perturber: Perturber, key: object, cost: float) -> Work[Job, Outcome]:
    return Work(key, lambda jobs, _deadline: perturber.run(jobs), perturber.batch_frames, cost)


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
        link_cost=pb.LinkCost(**vars(outcome.link_cost)) if outcome.link_cost else None,
    )
