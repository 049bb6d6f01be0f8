"""What a load test sends to each service, and how it checks the replies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Frames, psr_db, to_iq
from iqduel.model_names import split_model_name
from iqduel.rpc.duel import Duel
from iqduel.rpc.perturbation import to_settings
from iqduel.rpc.predict import MAX_ROWS, PREDICT, decode_logits, logits_request
from iqduel.rpc.wire import from_bytes, to_messages
from iqduel.signals.baseband import white_noise
from iqduel.signals.simulate import SIMULATORS, simulate
from iqduel.v1.guard_pb2 import ScreenRequest, ScreenResponse
from iqduel.v1.options import AttackOptions
from iqduel.v1.perturbation_pb2 import PerturbRequest, PerturbResponse
from iqduel.v1.serving_pb2 import PredictResponse

_BUDGET_DB = -10.0


@dataclass(frozen=True)
class Workload:
    path: str
    request: bytes
    frames: int
    is_right: Callable[[bytes], bool]


def workload_for(duel: Duel, service: str, model: str, batch: int, attack: str) -> Workload:
    """Asks once without load, and takes that answer as the right one."""
    if service not in duel.addresses:
        raise InvalidInput(f"unknown service {service!r}; choose from {', '.join(duel.addresses)}")
    if service == "classifier" and batch > MAX_ROWS:
        raise InvalidInput(f"the classifier takes at most {MAX_ROWS} frames a call")
    card = duel.card(model) if service == "classifier" else duel.listed_card(model, service)
    kind = next((k for k, s in SIMULATORS.items() if card.frame_length == s.FRAME_LENGTH), None)
    shape = batch, card.frame_length
    frames = Frames(
        simulate(kind, batch).samples if kind else white_noise(np.random.default_rng(0), shape)
    )
    messages = to_messages(frames, range(batch))

    if service == "classifier":
        logits = duel.classify(frames, model).logits
        return Workload(
            PREDICT,
            logits_request(*split_model_name(model), to_iq(frames.samples)).SerializeToString(),
            batch,
            _each_version(_logits, logits.argmax(axis=1).tolist()),
        )
    if service == "guard":
        screened = duel.screen(frames, model)
        request = ScreenRequest(model=model, frames=messages).SerializeToString()
        is_right = _each_version(_screened, screened.labels.tolist())
        return Workload("/iqduel.v1.GuardService/Screen", request, batch, is_right)

    options = AttackOptions(attack=attack, psr_db=_BUDGET_DB)
    duel.perturb(frames[:1], model, **options)

    def within_budget(reply: bytes) -> bool:
        results = PerturbResponse.FromString(reply).results
        samples = from_bytes(b"".join(result.frame.samples for result in results))
        if [result.frame.id for result in results] != list(
            range(batch)
        ) or samples.size != frames.samples.size:
            return False
        return bool((psr_db(frames.samples, samples.reshape(shape)) <= _BUDGET_DB).all())

    request = PerturbRequest(
        model=model, frames=messages, settings=to_settings(options)
    ).SerializeToString()
    return Workload("/iqduel.v1.PerturbationService/Perturb", request, batch, within_budget)


def _each_version(read: Callable[[bytes], tuple[int, Any]], first: Any) -> Callable[[bytes], bool]:
    """A version published during the test may answer differently, but must agree with itself."""
    answers: dict[int, Any] = {}

    def is_right(reply: bytes) -> bool:
        version, answer = read(reply)
        expected = answers.setdefault(version, answer if answers else first)
        return len(answer) == len(first) and answer == expected

    return is_right


def _logits(reply: bytes) -> tuple[int, list[int]]:
    response = PredictResponse.FromString(reply)
    return response.model_spec.version.value, decode_logits(response).argmax(axis=1).tolist()


def _screened(reply: bytes) -> tuple[int, list[str]]:
    response = ScreenResponse.FromString(reply)
    return response.model_version, [result.label for result in response.results]
