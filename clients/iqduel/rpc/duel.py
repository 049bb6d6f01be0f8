"""The Python client: one object for all three services."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from iqduel.card import Card
from iqduel.errors import BadFrame, InvalidInput, NotFound, Unavailable
from iqduel.fingerprints import lookup_keys
from iqduel.frames import Array, Frames, as_frames, faults, to_iq
from iqduel.results import Classified, Perturbed, Screened
from iqduel.rpc.classifier import MAX_ROWS, ClassifierClient
from iqduel.rpc.connection import Connection, Tls, default_address, retrying
from iqduel.rpc.guard import screen_request, to_screened
from iqduel.rpc.perturbation import frames_per_call, to_perturbed, to_settings
from iqduel.rpc.streams import Exchange
from iqduel.rpc.wire import to_messages
from iqduel.v1.guard_pb2_grpc import GuardServiceStub
from iqduel.v1.model_pb2 import ListModelsRequest, ModelInfo
from iqduel.v1.options import AttackOptions, ScreenOptions
from iqduel.v1.perturbation_pb2 import PerturbRequest
from iqduel.v1.perturbation_pb2_grpc import PerturbationServiceStub

T = TypeVar("T")
FramesLike = Frames | ArrayLike

_CALLS_IN_FLIGHT = 4
_SAMPLES_A_CALL = 1 << 18  # 2 MiB
_MAX_FRAME_LENGTH = 1 << 20
_CARD_LIFE_S = 1.0


def connect(
    classifier: str | None = None,
    perturbation: str | None = None,
    guard: str | None = None,
    *,
    tls: Tls | None = None,
    timeout_s: float = 300.0,
) -> "Duel":
    """Joins a running stack. Nothing is sent until the first call.

    Addresses default to `IQDUEL_CLASSIFIER`, `IQDUEL_PERTURBATION` and `IQDUEL_GUARD`, and then
    to this machine. `timeout_s` is for each chunk of a call, retries included.
    """
    given = {"classifier": classifier, "perturbation": perturbation, "guard": guard}
    addresses = {service: address or default_address(service) for service, address in given.items()}
    return Duel(addresses, tls or Tls.from_environment(), timeout_s)


class Duel:
    """Takes `Frames` or a complex array `[n, N]` of any n. Safe across threads.

    A bad frame raises `BadFrame`. With `strict=False` the others come back, and `.errors` says
    what was wrong.
    """

    def __init__(self, addresses: dict[str, str], tls: Tls | None, timeout_s: float) -> None:
        self.addresses = addresses
        self.connections = {name: Connection(name, at, tls) for name, at in addresses.items()}
        self._timeout_s = timeout_s
        self._calls_in_flight = _CALLS_IN_FLIGHT
        self._classifier = ClassifierClient(self.connections["classifier"])
        self._perturbation = PerturbationServiceStub(self.connections["perturbation"].channel)
        self._guard = GuardServiceStub(self.connections["guard"].channel)
        self._cards: dict[str, tuple[float, int, Card]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for connection in self.connections.values():
            connection.channel.close()

    def repeatable(self) -> Self:
        """The same connections, sending one chunk at a time.

        Chunks in flight together are batched as they happen to arrive. That changes the float
        rounding, which a long attack can grow into another outcome.
        """
        serial = copy.copy(self)
        serial._calls_in_flight = 1
        return serial

    def models(self, service: str | None = None) -> list[ModelInfo]:
        """From `service`, `perturbation` or `guard`; by default from whichever is up."""
        stub = self._guard if service == "guard" else self._perturbation
        try:
            return list(
                self._call(service or "perturbation", stub.ListModels, ListModelsRequest()).models
            )
        except Unavailable:
            if service:
                raise
        return self.models("guard")

    def card(self, model: str) -> Card:
        """The classifier's description of its newest version of `model`."""
        return self._newest(model)[1]

    def version(self, model: str) -> int:
        """The number of the classifier's newest version of `model`."""
        return self._newest(model)[0]

    def guarded_card(self, model: str) -> Card:
        """The card of a model that must have a guard."""
        if not (card := self.card(model)).thresholds:
            raise NotFound(f"{model} has no guard")
        return card

    def listed_card(self, model: str, service: str) -> Card:
        """The classes, frame length and sample rate, from a service other than the classifier."""
        listed = {info.name: info for info in self.models(service)}
        if not (info := listed.get(model)):
            raise NotFound(f"unknown model {model!r}; choose from {', '.join(listed)}")
        return Card(tuple(info.classes), info.frame_length, info.sample_rate_hz or None)

    def seen(self, frames: FramesLike, model: str) -> Array:
        """Which frames `model` or its guard was trained or calibrated on, at any amplitude."""
        keys, (version, _) = lookup_keys(_checked(frames).samples), self._newest(model)

        def ask(chunk: range) -> Array:
            attempt = partial(
                self._classifier.seen, model, version, keys.flat[chunk.start : chunk.stop]
            )
            return retrying(attempt, self._timeout_s)

        return np.concatenate(self._each_chunk(ask, keys.size, MAX_ROWS)).reshape(keys.shape).any(1)

    def classify(self, frames: FramesLike, model: str, *, strict: bool = True) -> Classified:
        samples = _checked(frames).samples
        version, card = self._newest(model)
        errors = faults(samples)
        if samples.shape[1] != card.frame_length:
            reason = f"it has {samples.shape[1]} samples, and the model takes {card.frame_length}"
            errors = dict.fromkeys(range(len(samples)), reason)
        _raise_first(errors, strict)

        usable = np.delete(np.arange(len(samples)), list(errors))
        logits = np.full((len(samples), len(card.classes)), np.nan, np.float32)

        def ask(chunk: range) -> None:
            rows = usable[chunk.start : chunk.stop]
            attempt = partial(self._classifier.logits, model, version, to_iq(samples[rows]))
            logits[rows] = retrying(attempt, self._timeout_s)

        self._each_chunk(ask, len(usable), _chunk_frames(card.frame_length))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        labels = np.array(card.classes)[logits.argmax(axis=1)]
        labels[list(errors)] = ""
        return Classified(
            labels, odds / odds.sum(axis=1, keepdims=True), logits, card.classes, errors
        )

    def perturb(
        self,
        frames: FramesLike,
        model: str,
        *,
        ids: Sequence[int] | None = None,
        strict: bool = True,
        **options: Unpack[AttackOptions],
    ) -> Perturbed:
        """`ids` and the seed decide each frame's random draws. They default to positions."""
        frames = _checked(frames)
        if ids is not None and (len(ids) != len(frames) or min(ids) < 0):
            raise InvalidInput(f"ids needs one number, 0 or more, for each of {len(frames)} frames")
        request = PerturbRequest(model=model, settings=to_settings(options))
        size = min(frames_per_call(request.settings), _chunk_frames(frames.frame_length))
        results = self._in_chunks(
            "perturbation", self._perturbation.Perturb, request, frames, ids, size, strict
        )
        return to_perturbed(frames, results)

    def screen(
        self,
        frames: FramesLike,
        model: str,
        *,
        strict: bool = True,
        **options: Unpack[ScreenOptions],
    ) -> Screened:
        """`policy` is `learned` or `paper`, and `false_alarm` is 0.05 by default."""
        frames = _checked(frames)
        request = screen_request(model, options)
        size = _chunk_frames(frames.frame_length)
        results = self._in_chunks(
            "guard", self._guard.Screen, request, Frames(frames.samples), None, size, strict
        )
        return to_screened(frames, results)

    def perturb_stream(
        self,
        blocks: Iterable[FramesLike],
        model: str,
        *,
        strict: bool = True,
        **options: Unpack[AttackOptions],
    ) -> Iterator[Perturbed]:
        """Answers each block of up to 1,024 frames, in order, as soon as it is ready."""
        request = PerturbRequest(model=model, settings=to_settings(options))
        answers = self._stream(
            "perturbation", self._perturbation.PerturbStream, request, blocks, strict
        )
        return (to_perturbed(*answer) for answer in answers)

    def screen_stream(
        self,
        blocks: Iterable[FramesLike],
        model: str,
        *,
        strict: bool = True,
        **options: Unpack[ScreenOptions],
    ) -> Iterator[Screened]:
        """Answers each block of up to 1,024 frames, in order, as soon as it is ready."""
        request = screen_request(model, options)
        answers = self._stream("guard", self._guard.ScreenStream, request, blocks, strict)
        return (to_screened(*answer) for answer in answers)

    def _newest(self, model: str) -> tuple[int, Card]:
        if time.monotonic() > self._cards.get(model, (0.0,))[0]:
            found = retrying(partial(self._classifier.card, model, None), self._timeout_s)
            self._cards[model] = (time.monotonic() + _CARD_LIFE_S, *found)
        return self._cards[model][1:]

    def _call(self, service: str, method: Any, request: Any) -> Any:
        return retrying(partial(self.connections[service].call, method, request), self._timeout_s)

    def _each_chunk(self, ask: Callable[[range], T], count: int, size: int) -> list[T]:
        chunks = [range(start, min(start + size, count)) for start in range(0, count, size)]
        if len(chunks) < 2:
            return list(map(ask, chunks))
        pool = ThreadPoolExecutor(self._calls_in_flight)
        try:
            return list(pool.map(ask, chunks))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _in_chunks(
        self,
        service: str,
        method: Any,
        template: Any,
        frames: Frames,
        ids: Sequence[int] | None,
        size: int,
        strict: bool,
    ) -> list[Any]:
        numbers = range(len(frames)) if ids is None else ids

        def ask(chunk: range) -> list[Any]:
            rows = slice(chunk.start, chunk.stop)
            results = self._call(
                service, method, _filled(template, frames[rows], numbers[rows])
            ).results
            _raise_first(
                {row: r.error for row, r in zip(chunk, results, strict=True) if r.error}, strict
            )
            return list(results)

        return [result for chunk in self._each_chunk(ask, len(frames), size) for result in chunk]

    def _stream(
        self, service: str, method: Any, template: Any, blocks: Iterable[FramesLike], strict: bool
    ) -> Iterator[tuple[Frames, Any]]:
        def numbered() -> Iterator[tuple[Frames, range]]:
            position = 0
            for block in map(_checked, blocks):
                yield block, range(position, position := position + len(block))

        exchange: Exchange[tuple[Frames, range]] = Exchange(
            self.connections[service],
            method,
            lambda block: _filled(template, *block),
            self._timeout_s,
        )
        for (frames, ids), response in exchange.run(numbered()):
            _raise_first(
                {i: r.error for i, r in zip(ids, response.results, strict=True) if r.error}, strict
            )
            yield frames, response.results


def _checked(given: FramesLike) -> Frames:
    frames = as_frames(given)
    if not frames.samples.size:
        raise InvalidInput("there are no frames to send")
    if frames.frame_length > _MAX_FRAME_LENGTH:
        raise InvalidInput(f"{frames.frame_length} samples are too many for one frame; cut them up")
    return frames


def _filled(template: Any, frames: Frames, ids: Sequence[int]) -> Any:
    request = type(template)(frames=to_messages(frames, ids))
    request.MergeFrom(template)
    return request


def _chunk_frames(frame_length: int) -> int:
    return int(np.clip(_SAMPLES_A_CALL // frame_length // 32 * 32, 1, MAX_ROWS))


def _raise_first(errors: dict[int, str], strict: bool) -> None:
    if errors and strict:
        raise BadFrame(*min(errors.items()))
