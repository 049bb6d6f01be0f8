"""The Python client: one object for all three services."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import Self, Unpack, overload

from numpy.typing import ArrayLike

from iqduel.card import Card
from iqduel.errors import InvalidInput, NotFound, Unavailable
from iqduel.frames import Array, Frames, as_frames
from iqduel.model_names import split_model_name
from iqduel.results import Classified, Generated, Perturbed, Screened
from iqduel.rpc.chunks import Pacing, as_blocks, as_frame_blocks, chunk_frames
from iqduel.rpc.classifier import ClassifierClient
from iqduel.rpc.connection import Connection, Tls, default_address
from iqduel.rpc.frame_service import FrameServiceClient
from iqduel.rpc.generation import Generation
from iqduel.rpc.guard import screen_request, to_screened
from iqduel.rpc.perturbation import frames_per_call, to_perturbed, to_settings
from iqduel.rpc.wire import MAX_FRAMES
from iqduel.v1.guard_pb2_grpc import GuardServiceStub
from iqduel.v1.model_pb2 import ModelInfo
from iqduel.v1.options import AttackOptions, ScreenOptions
from iqduel.v1.perturbation_pb2 import GeneratorInfo, ListGeneratorsRequest, PerturbRequest
from iqduel.v1.perturbation_pb2_grpc import PerturbationServiceStub

FramesLike = Frames | ArrayLike

_MAX_FRAME_LENGTH = 1 << 20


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
    return Duel.at(addresses, tls or Tls.from_environment(), timeout_s)


class Duel:
    """Takes `Frames` or a complex array `[n, N]` of any n. Safe across threads.

    `model` is `NAME` for its current version, or `NAME@VERSION`.

    A bad frame raises `BadFrame`. With `strict=False` the others come back, and `.errors` says
    what was wrong.
    """

    def __init__(
        self, connections: dict[str, Connection], pacing: Pacing, owned: ExitStack
    ) -> None:
        self.connections, self._pacing, self._owned = connections, pacing, owned
        self.addresses = {service: each.address for service, each in connections.items()}
        self._classifier = ClassifierClient(connections["classifier"], pacing)
        self._perturbation = FrameServiceClient(
            connections["perturbation"], pacing, PerturbationServiceStub, "Perturb"
        )
        self._guard = FrameServiceClient(connections["guard"], pacing, GuardServiceStub, "Screen")

    @classmethod
    def at(cls, addresses: dict[str, str], tls: Tls | None, timeout_s: float) -> Self:
        connections = {name: Connection(name, at, tls) for name, at in addresses.items()}
        duel = cls(connections, Pacing(timeout_s), ExitStack())
        for connection in connections.values():
            duel.on_close(connection.channel.close)
        return duel

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._owned.close()

    def on_close(self, callback: Callable[[], object]) -> None:
        self._owned.callback(callback)

    def repeatable(self) -> Self:
        """The same connections, sending one chunk at a time. Closing it leaves this one open.

        Chunks in flight together are batched as they happen to arrive. That changes the float
        rounding, which a long attack can grow into another outcome.
        """
        serial = type(self)(self.connections, replace(self._pacing, calls_in_flight=1), ExitStack())
        serial.on_close(lambda: self)  # A private stack lasts only while its client is held.
        return serial

    def models(self, service: str | None = None) -> list[ModelInfo]:
        """From `service`, `perturbation` or `guard`; by default from whichever is up."""
        try:
            return (self._guard if service == "guard" else self._perturbation).models()
        except Unavailable:
            if service:
                raise
        return self._guard.models()

    def card(self, model: str) -> Card:
        """The classifier's description of `model`."""
        return self._classifier.describe(model).card

    def version(self, model: str) -> int:
        """The number of the version with which the classifier answers to `model`."""
        return self._classifier.describe(model).version

    def guarded_card(self, model: str) -> Card:
        """The card of a model that must have a guard."""
        if not (card := self.card(model)).thresholds:
            raise NotFound(f"{model} has no guard")
        return card

    def listed_card(self, model: str, service: str) -> Card:
        """What frames `model` takes and its classes, from a service other than the classifier."""
        split_model_name(model)
        (info,) = (self._guard if service == "guard" else self._perturbation).models(model)
        rate, symbol_samples = info.sample_rate_hz or None, info.symbol_samples or None
        return Card(tuple(info.classes), info.frame_length, rate, symbol_samples)

    def trained_on(self, frames: FramesLike, model: str) -> Array:
        """Which frames `model` or its guard was trained or calibrated on, at any amplitude."""
        return self._classifier.trained_on(_checked(frames), model)

    def classify(self, frames: FramesLike, model: str, *, strict: bool = True) -> Classified:
        return self._classifier.classify(_checked(frames), model, strict)

    def generators(self, generator: str = "") -> list[GeneratorInfo]:
        """All of them, or the one that is named."""
        request = ListGeneratorsRequest(generator=generator)
        return list(self._perturbation.call("ListGenerators", request).generators)

    def generation(
        self, generator: str, model: str | None = None, **options: Unpack[AttackOptions]
    ) -> Generation:
        """One stream's way through a generator, for callers who want each sample at once."""
        if model or not generator:
            raise InvalidInput("give a model to attack or a generator, which knows its own model")
        return Generation(self._perturbation, generator, self.generators(generator)[0], options)

    @overload
    def perturb(
        self, frames: FramesLike, model: str, *, ids: Sequence[int] | None = None,
        strict: bool = True, **options: Unpack[AttackOptions],
    ) -> Perturbed: ...  # fmt: skip
    @overload
    def perturb(
        self, frames: FramesLike, *, generator: str, strict: bool = True,
        **options: Unpack[AttackOptions],
    ) -> Generated: ...  # fmt: skip
    def perturb(
        self,
        frames: FramesLike,
        model: str | None = None,
        *,
        generator: str = "",
        ids: Sequence[int] | None = None,
        strict: bool = True,
        **options: Unpack[AttackOptions],
    ) -> Perturbed | Generated:
        """`ids` and the seed decide each frame's random draws. They default to positions.

        A generator takes the frames, in order, as one continuous waveform. It also takes a single
        run of samples.
        """
        if generator or not model:
            if ids is not None:
                raise InvalidInput("a generator draws nothing at random, so it takes no ids")
            (whole,) = self.generation(generator, model, **options).blocks([frames], strict)
            return whole
        frames = _checked(frames)
        if ids is not None and (len(ids) != len(frames) or min(ids) < 0):
            raise InvalidInput(f"ids needs one number, 0 or more, for each of {len(frames)} frames")
        request = PerturbRequest(model=model, settings=to_settings(options))
        size = min(frames_per_call(request.settings), chunk_frames(frames.frame_length))
        ids = range(len(frames)) if ids is None else ids
        return to_perturbed(frames, self._perturbation.answer(request, frames, ids, size, strict))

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
        unlabelled = Frames(frames.samples, sample_rate_hz=frames.sample_rate_hz)
        size = chunk_frames(frames.frame_length, MAX_FRAMES)
        results = self._guard.answer(request, unlabelled, range(len(frames)), size, strict)
        return to_screened(frames, results)

    @overload
    def perturb_stream(
        self, blocks: Iterable[FramesLike], model: str, *, strict: bool = True,
        **options: Unpack[AttackOptions],
    ) -> Iterator[Perturbed]: ...  # fmt: skip
    @overload
    def perturb_stream(
        self, blocks: Iterable[FramesLike], *, generator: str, strict: bool = True,
        **options: Unpack[AttackOptions],
    ) -> Iterator[Generated]: ...  # fmt: skip
    def perturb_stream(
        self,
        blocks: Iterable[FramesLike],
        model: str | None = None,
        *,
        generator: str = "",
        strict: bool = True,
        **options: Unpack[AttackOptions],
    ) -> Iterator[Perturbed | Generated]:
        """Answers each block of up to 1,024 frames, in order, as soon as it is ready.

        A generator takes blocks of any size, and answers each once it has the start of the next.
        """
        if generator or not model:
            return self.generation(generator, model, **options).blocks(as_blocks(blocks), strict)
        request = PerturbRequest(model=model, settings=to_settings(options))
        answers = self._perturbation.stream(
            request, self._cut(blocks, model, "perturbation"), strict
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
        answers = self._guard.stream(request, self._cut(blocks, model, "guard"), strict)
        return (to_screened(*answer) for answer in answers)

    def _cut(self, blocks: Iterable[FramesLike], model: str, service: str) -> Iterator[Frames]:
        frame_length = cache(lambda: self.listed_card(model, service).frame_length)
        return map(_checked, as_frame_blocks(as_blocks(blocks), frame_length))


def _checked(given: FramesLike) -> Frames:
    frames = as_frames(given)
    if not frames.samples.size:
        raise InvalidInput("there are no frames to send")
    if frames.frame_length > _MAX_FRAME_LENGTH:
        raise InvalidInput(f"{frames.frame_length} samples are too many for one frame; cut them up")
    return frames
