"""The perturbation service's answers to Generate."""

from functools import partial

from iqduel.errors import InvalidInput
from iqduel.rpc.wire import SAMPLE, from_bytes, to_bytes
from iqduel.v1.perturbation_pb2 import GenerateRequest, GenerateResponse, LinkCost
from iqduel_services.attacks.one_pass import OnePass, Passed, Piece
from iqduel_services.models.generator import Generator
from iqduel_services.models.store import Store
from iqduel_services.serving.catalog import Catalog
from iqduel_services.serving.work import Work, WorkQueue
from iqduel_services.steps import Stepwise

_SAMPLES_A_PASS = 1024  # That cost as much as a frame through a classifier.


class Generation:
    def __init__(self, generators: Store, queue: WorkQueue) -> None:
        self._store, self._queue = generators, queue
        self._catalog = Catalog(generators, lambda version: OnePass(Generator.load(version.extras)))

    async def answer(self, request: GenerateRequest, _id: int, deadline: float) -> GenerateResponse:
        answer = partial(self._answer_current, request, deadline)
        return await self._catalog.following([request.generator], answer)

    async def _answer_current(self, request: GenerateRequest, deadline: float) -> GenerateResponse:
        version = self._store.matching(request.generator)[0]
        one_pass, payload = await self._catalog.get(version), request.samples
        one_pass.card.check_sample_rate(request.sample_rate_hz)
        limit = request.max_link_loss_db if request.HasField("max_link_loss_db") else None
        setting, lead, trail = (
            one_pass.card.setting(limit),
            request.lead_samples,
            request.trail_samples,
        )
        count, rest = divmod(len(payload), SAMPLE.itemsize)
        if rest or count <= lead + trail or lead > request.position:
            raise InvalidInput(
                "samples must hold whole float32 pairs, more than lead_samples and trail_samples "
                "together, and lead_samples cannot exceed position"
            )

        def run(pieces: list[Piece], _deadline: float) -> Stepwise[list[Passed]]:
            yield
            return list(map(one_pass.run, pieces))

        piece = Piece(from_bytes(payload), lead, trail, request.position, setting.gain)
        work = Work(version, run, 1, count / _SAMPLES_A_PASS)
        ((samples, cost, misfit),) = await self._queue.run(work, [piece], deadline)
        return GenerateResponse(
            samples=to_bytes(samples),
            generator_version=version.number,
            link_cost=LinkCost(**vars(cost)) if cost else None,
            misfit=misfit,
            named_frames=setting.named_frames,
            named_votes=setting.named_votes,
        )
