"""Raw IQ from one binary stream, through a service, to another."""

import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO, Unpack

import numpy as np

from iqduel.card import Card
from iqduel.errors import BadFrame
from iqduel.frames import Array, Frames, to_iq
from iqduel.link.cost import CostTotal
from iqduel.pipeline.pipe_ends import Notify, PipeEnds
from iqduel.pipeline.reports import PipeReport
from iqduel.pipeline.sources import within_full_scale
from iqduel.results import Perturbed, Screened
from iqduel.rpc.chunks import chunk_frames
from iqduel.rpc.duel import Duel
from iqduel.rpc.perturbation import frames_per_call, to_settings
from iqduel.rpc.wire import MAX_FRAMES
from iqduel.v1.options import AttackOptions, ScreenOptions

_MAX_BLOCK_SAMPLES = 1 << 17


class _Pipe:
    """Every sample comes out, in order. A slow service holds the sender back."""

    def __init__(
        self, reader: BinaryIO, writer: BinaryIO, card: Card, format: str,
        sample_rate_hz: float | None, notify: Notify, most_frames: int = MAX_FRAMES,
    ) -> None:  # fmt: skip
        card.check_sample_rate(sample_rate_hz)
        self._ends = PipeEnds(reader, writer, format, sample_rate_hz, notify)
        self.sample_type = self._ends.sample_type
        self.frames = 0
        self.verdict_counts: Counter[str] = Counter()
        self._rate, self._length = sample_rate_hz, card.frame_length
        block_frames = max(1, min(_MAX_BLOCK_SAMPLES // self._length, most_frames))
        self._sent: deque[tuple[bytes, Array, Array]] = deque()
        self._block_samples = block_frames * self._length
        self._ends.widen(self._block_samples)

    def run(
        self,
        serve: Callable[[Iterable[Frames]], Iterable[Any]],
        finish: Callable[[Any, Array, Array], Array],
    ) -> PipeReport:
        """`finish(result, clean, silent)` gives the samples to write for a block."""
        silent_frames = 0
        for result in serve(self._blocks()):
            stored, clean, silent = self._sent.popleft()
            samples = finish(result, clean, silent)
            if (changed := ~silent & (to_iq(samples) != to_iq(clean)).any(axis=(1, 2))).any():
                out = np.frombuffer(stored, np.uint8).reshape(len(clean), -1).copy()
                encoded = np.frombuffer(self.sample_type.encode(samples[changed]), np.uint8)
                out[changed] = encoded.reshape(-1, out.shape[1])
                stored = out.tobytes()
            self._ends.write(stored)
            self.frames, silent_frames = self.frames + len(clean), silent_frames + int(silent.sum())
        self._ends.write(self._ends.leftover)
        leftover = len(self._ends.leftover) // self.sample_type.size
        return PipeReport(self.frames, silent_frames, leftover, dict(self.verdict_counts))

    def _blocks(self) -> Iterator[Frames]:
        for stored in self._ends.pieces(self._length, self._block_samples):
            samples = self.sample_type.decode(stored).reshape(-1, self._length)
            silent = self.sample_type.silent(samples)
            self._sent.append((stored, samples, silent))
            samples = np.where(silent[:, None], 0, samples) if silent.any() else samples
            yield Frames(samples, sample_rate_hz=self._rate)


def perturb_pipe(
    duel: Duel,
    reader: BinaryIO,
    writer: BinaryIO,
    model: str,
    *,
    format: str = "cf32",
    sample_rate_hz: float | None = None,
    notify: Notify = warnings.warn,
    **options: Unpack[AttackOptions],
) -> PipeReport:
    """Runs until `reader` ends. Silent frames and leftover samples pass through unchanged."""
    card = duel.listed_card(model, "perturbation")
    most_frames = min(frames_per_call(to_settings(options)), chunk_frames(card.frame_length))
    pipe = _Pipe(reader, writer, card, format, sample_rate_hz, notify, most_frames)
    options = within_full_scale(options, pipe.sample_type)
    total, outcomes = CostTotal(), Counter[bool]()

    def finish(result: Perturbed, clean: Array, silent: Array) -> Array:
        if bad := [row for row in result.errors if not silent[row]]:
            raise BadFrame(pipe.frames + bad[0], result.errors[bad[0]])
        total.add(result.link_cost, len(clean) - len(result.errors))
        outcomes.update(result.succeeded[~silent].tolist())
        return pipe.sample_type.store_change(clean, result.samples)

    passed = pipe.run(
        lambda each: duel.perturb_stream(each, model, strict=False, **options), finish
    )
    success_rate = outcomes[True] / outcomes.total() if outcomes else None
    return replace(passed, success_rate=success_rate, link_cost=total.cost)


def screen_pipe(
    duel: Duel,
    reader: BinaryIO,
    writer: BinaryIO,
    model: str,
    *,
    format: str = "cf32",
    sample_rate_hz: float | None = None,
    notify: Notify = warnings.warn,
    **options: Unpack[ScreenOptions],
) -> PipeReport:
    """Runs until `reader` ends. Rejected frames come out as zeros."""
    pipe = _Pipe(reader, writer, duel.guarded_card(model), format, sample_rate_hz, notify)

    def finish(result: Screened, _clean: Array, silent: Array) -> Array:
        if "unfamiliar" in result.verdicts and not pipe.verdict_counts["unfamiliar"]:
            notify(
                "some frames are unlike anything that the model knows; they pass through unchanged"
            )
        pipe.verdict_counts.update(result.verdicts[~silent].tolist())
        return result.samples

    return pipe.run(lambda each: duel.screen_stream(each, model, strict=False, **options), finish)
