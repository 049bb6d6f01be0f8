"""Raw IQ from one binary stream, through a service, to another."""

import io
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, Unpack

import numpy as np

from iqduel.card import Card
from iqduel.errors import BadFrame
from iqduel.files.raw import raw_type
from iqduel.frames import Array, Frames
from iqduel.pipeline.reports import PipeReport
from iqduel.pipeline.sources import within_full_scale
from iqduel.results import Perturbed, Screened
from iqduel.rpc.duel import Duel
from iqduel.v1.options import AttackOptions, ScreenOptions

Notify = Callable[[str], None]
"""Told, in a sentence, of what the user should know while the stream runs."""

_MAX_BLOCK_SAMPLES = 1 << 15
_MAX_LAG_S = 2.0
_NOTICE_EVERY_S = 30.0


class _Pipe:
    """Every sample comes out, in order. A slow service holds the sender back."""

    def __init__(
        self, reader: BinaryIO, writer: BinaryIO, card: Card, format: str,
        sample_rate_hz: float | None, notify: Notify,
    ) -> None:  # fmt: skip
        card.check_sample_rate(sample_rate_hz)
        # A buffered reader's `read` would wait for a whole block.
        self._read_some = reader.read1 if isinstance(reader, io.BufferedIOBase) else reader.read
        self._writer, self._notify = writer, notify
        self.sample_type = raw_type(format)
        self.frames = 0
        self.verdict_counts: Counter[str] = Counter()
        self._rate, self._length = sample_rate_hz, card.frame_length
        self._sent: deque[tuple[bytes, Array]] = deque()
        self._leftover = b""
        self._busy_since, self._busy_samples, self._next_notice = time.monotonic(), 0, 0.0

    def run(
        self,
        serve: Callable[[Iterable[Frames]], Iterable[Any]],
        finish: Callable[[Any, Array, Array], Array],
    ) -> PipeReport:
        """`finish(result, clean, silent)` gives the samples to write for a block."""
        silent_frames = 0
        for result in serve(self._blocks()):
            stored, silent = self._sent.popleft()
            clean = self.sample_type.decode(stored).reshape(-1, self._length)
            samples = finish(result, clean, silent)
            out = np.frombuffer(stored, np.uint8).reshape(len(clean), -1).copy()
            changed = ~silent & (samples != clean).any(axis=1)
            out[changed] = np.frombuffer(
                self.sample_type.encode(samples[changed]), np.uint8
            ).reshape(-1, out.shape[1])
            self._write(out.tobytes())
            self.frames, silent_frames = self.frames + len(clean), silent_frames + int(silent.sum())
        self._write(self._leftover)
        leftover = len(self._leftover) // self.sample_type.size
        return PipeReport(self.frames, silent_frames, leftover, dict(self.verdict_counts))

    def _blocks(self) -> Iterator[Frames]:
        """As many whole frames as have arrived, so none waits for a block to fill."""
        frame_bytes = self._length * self.sample_type.size
        most = max(1, _MAX_BLOCK_SAMPLES // self._length) * frame_bytes
        while data := self._read(most - len(self._leftover)):
            data = self._leftover + data
            whole = len(data) // frame_bytes * frame_bytes
            stored, self._leftover = data[:whole], data[whole:]
            if stored:
                samples = self.sample_type.decode(stored).reshape(-1, self._length)
                silent = self.sample_type.silent(samples)
                self._sent.append((stored, silent))
                yield Frames(np.where(silent[:, None], 0, samples), sample_rate_hz=self._rate)

    def _read(self, size: int) -> bytes:
        before = time.monotonic()
        data = self._read_some(size)
        now = time.monotonic()
        if now - before > 0.002:  # We waited for the sender, so we are keeping up.
            self._busy_since, self._busy_samples = now, 0
        busy_s = now - self._busy_since
        if (
            busy_s - self._busy_samples / (self._rate or np.inf) > _MAX_LAG_S
            and now > self._next_notice
        ):
            speed = self._busy_samples / busy_s
            self._notify(
                f"cannot keep up: {speed:,.0f} samples a second get through, "
                "and the sender is being held back"
            )
            self._next_notice = now + _NOTICE_EVERY_S
        self._busy_samples += len(data) // self.sample_type.size
        return data

    def _write(self, data: bytes) -> None:
        while data:  # An unbuffered writer may take only part of it.
            data = data[self._writer.write(data) :]
        self._writer.flush()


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
    pipe = _Pipe(reader, writer, card, format, sample_rate_hz, notify)
    options = within_full_scale(options, pipe.sample_type)

    def finish(result: Perturbed, clean: Array, silent: Array) -> Array:
        if bad := [row for row in result.errors if not silent[row]]:
            raise BadFrame(pipe.frames + bad[0], result.errors[bad[0]])
        return pipe.sample_type.store_change(clean, result.samples)

    return pipe.run(lambda each: duel.perturb_stream(each, model, strict=False, **options), finish)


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
