"""Sends a continuous waveform through a generator, each piece with the samples around it."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from iqduel.errors import BadFrame, InvalidInput
from iqduel.frames import Array, Frames, as_frames, psr_db
from iqduel.link.cost import CostTotal, LinkCost
from iqduel.link.listener import Heard
from iqduel.results import Generated
from iqduel.rpc.frame_service import FrameServiceClient
from iqduel.rpc.perturbation import to_link_cost, to_settings
from iqduel.rpc.wire import from_bytes, to_bytes
from iqduel.v1.options import AttackOptions
from iqduel.v1.perturbation_pb2 import GenerateRequest, GenerateResponse, GeneratorInfo

PIECE_SAMPLES = 1 << 16
_PATIENCE = 8
"""In leads. A preamble may be of another modulation, but a longer stretch is the wrong input."""
_NOT_FINITE = "it holds NaN or infinity"


class _Block(NamedTuple):
    frames: Frames
    shape: tuple[int, ...]
    bad_rows: Array


class Generation:
    """Its figures are for all that has gone through it.

    Attributes:
        hiding: how often the generator's listeners named the modulation, on its held-out samples.
    """

    def __init__(
        self, service: FrameServiceClient, name: str, info: GeneratorInfo, options: AttackOptions
    ) -> None:
        settings = to_settings(options)
        given = {field.name for field, value in settings.ListFields()}
        if unused := given - {"max_link_loss_db", "label", "over_the_air"}:
            raise InvalidInput(f"a generator does not take {', '.join(sorted(unused))}")
        if settings.label.casefold() not in ("", info.label.casefold()):
            raise InvalidInput(f"{name} hides {info.label}, and not {settings.label}")
        self._service, self._info = service, info
        self._name, self._limit = name, options.get("max_link_loss_db")
        self._total = CostTotal()
        self._rate: float | None = None
        self.sample_count, self.hiding = 0, Heard(np.nan, np.nan)

    @property
    def link_cost(self) -> LinkCost | None:
        return self._total.cost

    def stream(
        self, pieces: Iterable[Array], sample_rate_hz: float | None = None
    ) -> Iterator[Array]:
        """One unbroken stream. Each sample comes back once the few after it have been given."""
        self._rate, misfit, misfit_samples, in_a_row, measured = sample_rate_hz, "", 0, 0, 0
        response: GenerateResponse
        for _, response in self._service.exchange("Generate", self._requests(pieces), lambda r: r):
            samples = from_bytes(response.samples)
            if response.HasField("link_cost"):
                self._total.add(to_link_cost(response.link_cost), len(samples))
                measured += len(samples)
                in_a_row = in_a_row + len(samples) if response.misfit else 0
            if response.misfit:
                misfit, misfit_samples = response.misfit, misfit_samples + len(samples)
            if in_a_row > _PATIENCE * self._info.lead_samples:
                raise InvalidInput(misfit)
            self.sample_count += len(samples)
            self.hiding = Heard(response.named_frames, response.named_votes)
            yield samples
        if misfit_samples > measured / 2:
            raise InvalidInput(misfit)

    def blocks(self, blocks: Iterable[Frames | ArrayLike], strict: bool) -> Iterator[Generated]:
        """A result for each block, which is frames or a single run of samples."""
        waiting: deque[_Block] = deque()

        def pieces() -> Iterator[Array]:
            position = 0
            for given in blocks:
                waiting.append(block := _as_block(given))
                if block.bad_rows.any() and strict:
                    raise BadFrame(position + int(block.bad_rows.argmax()), _NOT_FINITE)
                self._rate, samples = block.frames.sample_rate_hz, block.frames.samples
                position += len(samples)
                yield (
                    np.where(block.bad_rows[:, None], 0, samples)
                    if block.bad_rows.any()
                    else samples
                )

        ready, count = list[Array](), 0
        for samples in self.stream(pieces()):
            ready.append(samples)
            count += len(samples)
            while waiting and count >= (size := waiting[0].frames.samples.size):
                joined = np.concatenate(ready) if len(ready) > 1 else ready[0]
                ready, count = [joined[size:]], count - size
                yield self._result(waiting.popleft(), joined[:size])

    def _requests(self, pieces: Iterable[Array]) -> Iterator[GenerateRequest]:
        held, lead, position = np.zeros(0, np.complex64), 0, 0
        for piece in chain(pieces, [None]):
            trail = 0 if piece is None else self._info.trail_samples
            held = held if piece is None else np.concatenate([held, piece.ravel()])
            while (count := min(len(held) - lead - trail, PIECE_SAMPLES)) > 0:
                end = min(lead + count + self._info.trail_samples, len(held))
                yield GenerateRequest(
                    samples=to_bytes(held[:end]),
                    lead_samples=lead,
                    trail_samples=end - lead - count,
                    position=position,
                    sample_rate_hz=self._rate,
                    generator=self._name,
                    max_link_loss_db=self._limit,
                )
                kept = min(position := position + count, self._info.lead_samples)
                held, lead = held[lead + count - kept :], kept

    def _result(self, block: _Block, samples: Array) -> Generated:
        clean = block.frames.samples
        sent = np.where(block.bad_rows[:, None], clean, samples.reshape(clean.shape))
        with np.errstate(invalid="ignore"):
            spent = psr_db(clean, sent)
        return Generated(
            sent.reshape(block.shape),
            block.frames.with_samples(sent),
            spent,
            self.hiding,
            dict.fromkeys(np.flatnonzero(block.bad_rows).tolist(), _NOT_FINITE),
            link_cost=self.link_cost,
        )


def _as_block(given: Frames | ArrayLike) -> _Block:
    is_run = not isinstance(given, Frames) and np.ndim(given) == 1
    frames = as_frames(np.asarray(given)[None] if is_run else given)
    if not frames.samples.size:
        raise InvalidInput("there are no samples to send")
    bad_rows = np.asarray(~np.isfinite(frames.samples.view(np.float32)).all(axis=1))
    return _Block(frames, frames.samples.shape[is_run:], bad_rows)
