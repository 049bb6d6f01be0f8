"""Raw IQ from standard input, through a service, to standard output."""

import os
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from iqduel.card import Card
from iqduel.cli.options import Reading
from iqduel.cli.printing import note
from iqduel.errors import BadFrame, InvalidInput
from iqduel.files.raw import raw_type
from iqduel.frames import Array, Frames
from iqduel.results import Perturbed, Screened
from iqduel.rpc.duel import Duel

_MAX_BLOCK_SAMPLES = 1 << 15
_MAX_LAG_S = 2.0
_NOTICE_EVERY_S = 30.0


class _Pipe:
    """Every sample comes out, in order. A slow service holds the sender back."""

    def __init__(self, reading: Reading, card: Card) -> None:
        card.check_sample_rate(reading.sample_rate)
        if sys.stdout.isatty():
            raise InvalidInput(
                "standard output is a terminal; send the samples to a pipe or a file"
            )
        self.sample_type = raw_type(reading.format or "cf32")
        self.counts: Counter[str] = Counter()
        self._rate, self._length = reading.sample_rate, card.frame_length
        self._sent: deque[tuple[bytes, Array]] = deque()
        self._leftover = b""
        self._busy_since, self._busy_samples, self._next_notice = time.monotonic(), 0, 0.0

    def run(
        self,
        serve: Callable[[Iterable[Frames]], Iterable[Any]],
        finish: Callable[[Any, Array, Array], Array],
    ) -> None:
        """`finish(result, clean, silent)` gives the samples to write for a block."""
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
            self.counts.update(frames=len(clean), silent=int(silent.sum()))
        self._write(self._leftover)
        summary = ", ".join(f"{count:,} {what}" for what, count in self.counts.items() if count)
        leftover = len(self._leftover) // self.sample_type.size
        note(f"{summary or 'no frames'}; {leftover} leftover samples passed through unchanged")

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
        data = os.read(sys.stdin.fileno(), size)
        now = time.monotonic()
        if now - before > 0.002:  # We waited for the sender, so we are keeping up.
            self._busy_since, self._busy_samples = now, 0
        busy_s = now - self._busy_since
        if (
            busy_s - self._busy_samples / (self._rate or np.inf) > _MAX_LAG_S
            and now > self._next_notice
        ):
            speed = self._busy_samples / busy_s
            note(
                f"cannot keep up: {speed:,.0f} samples a second get through, "
                "and the sender is being held back"
            )
            self._next_notice = now + _NOTICE_EVERY_S
        self._busy_samples += len(data) // self.sample_type.size
        return data

    def _write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def perturb(duel: Duel, model: str, reading: Reading, options: dict[str, Any]) -> None:
    pipe = _Pipe(reading, duel.listed_card(model, "perturbation"))
    if pipe.sample_type.step:
        options = {**options, "peak_limit": min(options.get("peak_limit", 1.0), 1.0)}

    def finish(result: Perturbed, clean: Array, silent: Array) -> Array:
        if bad := [row for row in result.errors if not silent[row]]:
            raise BadFrame(pipe.counts["frames"] + bad[0], result.errors[bad[0]])
        return pipe.sample_type.store_change(clean, result.samples)

    pipe.run(lambda blocks: duel.perturb_stream(blocks, model, strict=False, **options), finish)


def screen(duel: Duel, model: str, reading: Reading, options: dict[str, Any]) -> None:
    pipe = _Pipe(reading, duel.guarded_card(model))

    def finish(result: Screened, _clean: Array, silent: Array) -> Array:
        if "unfamiliar" in result.verdicts and not pipe.counts["unfamiliar"]:
            note(
                "some frames are unlike anything that the model knows; they pass through unchanged"
            )
        pipe.counts.update(result.verdicts[~silent].tolist())
        return result.samples

    pipe.run(lambda blocks: duel.screen_stream(blocks, model, strict=False, **options), finish)
