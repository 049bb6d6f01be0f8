"""A run of samples in a file, read a piece at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.sample_types import CF32, SampleType
from iqduel.frames import Array, Frames

GENERATOR = "iqduel"
"""Marks annotations that hold a model's findings, which are never read back as true labels."""
_SAMPLES_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Layout:
    """Where in a file the samples are."""

    sample_type: SampleType
    segments: list[tuple[int, int]]
    """The byte offset and sample count of each unbroken run."""

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(count for _, count in self.segments)]

    @property
    def sample_count(self) -> int:
        return self._starts[-1]

    def pieces(self, start: int, count: int) -> Iterator[tuple[int, int]]:
        """The byte offset and byte count of each piece of these samples."""
        index, size = bisect_right(self._starts, start) - 1, self.sample_type.size
        while count > 0:
            offset, length = self.segments[index]
            skip = start - self._starts[index]
            taken = min(count, length - skip)
            yield offset + skip * size, taken * size
            start, count, index = start + taken, count - taken, index + 1

    def read_bytes(self, file: IO[bytes], start: int, count: int) -> bytes:
        parts = []
        for offset, size in self.pieces(start, count):
            file.seek(offset)
            parts.append(file.read(size))
        stored = b"".join(parts)
        if len(stored) != count * self.sample_type.size:
            raise InvalidInput("the recording became shorter while it was being read")
        return stored

    def read(self, file: IO[bytes], start: int, count: int) -> Array:
        samples, size, done = np.empty(count, np.complex64), self.sample_type.size, 0
        is_native = self.sample_type == CF32
        buffer = None if is_native else np.empty(min(count, _SAMPLES_AT_ONCE) * size, np.uint8)
        for offset, length in self.pieces(start, count):
            file.seek(offset)
            for left in range(length // size, 0, -_SAMPLES_AT_ONCE):
                part = samples[done : (done := done + min(left, _SAMPLES_AT_ONCE))]
                stored = part.view(np.uint8) if buffer is None else buffer[: len(part) * size]
                if file.readinto(stored) != len(stored):  # type: ignore[attr-defined]
                    raise InvalidInput("the recording became shorter while it was being read")
                if not is_native:
                    self.sample_type.decode(stored.data, out=part)
        return samples

    def write(self, file: IO[bytes], start: int, samples: Array) -> None:
        stored = memoryview(self.sample_type.encode(samples))
        for offset, size in self.pieces(start, samples.size):
            file.seek(offset)
            file.write(stored[:size])
            stored = stored[size:]


def opener(path: Path) -> Callable[[], IO[bytes]]:
    return lambda: path.open("rb")


def leftover_note(size: int, sample_type: SampleType) -> tuple[str, ...]:
    """A recorder that is stopped may leave part of a sample."""
    if not (rest := size % sample_type.size):
        return ()
    return (f"its last {rest} byte(s) are not a whole {sample_type.name} sample, and are left out",)


def tuned_to(metadata: dict[str, Any], centre_hz: float | None) -> dict[str, Any]:
    if centre_hz is None:
        return metadata
    captures = metadata.get("captures") or [{"core:sample_start": 0}]
    return metadata | {"captures": [each | {"core:frequency": centre_hz} for each in captures]}


@dataclass(frozen=True, kw_only=True)
class Described:
    """What a recording and a data set share.

    Attributes:
        origins: where each fact came from, in words.
        notes: what was wrong with the file, and did not stop it from being read.
        scratch: keeps an expanded copy of the file for as long as it is needed.
    """

    origins: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    scratch: object = None


@dataclass(frozen=True)
class Recording(Described):
    paths: tuple[Path, ...]
    """Every file that it is made of; the one that holds the samples is last."""
    layout: Layout
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    sample_rate_hz: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    """In SigMF's form, with sample positions counted from the start of this file."""

    @property
    def sample_count(self) -> int:
        return self.layout.sample_count

    @property
    def frame_length(self) -> int | None:
        """Known only if iqduel wrote the recording from separate frames."""
        length: int | None = self.metadata.get("global", {}).get("iqduel:frame_length")
        return length

    @property
    def captures(self) -> list[range]:
        """The unbroken stretches of time. No frame or burst spans two."""
        starts = (capture["core:sample_start"] for capture in self.metadata.get("captures", ()))
        return [range(*ends) for ends in pairwise(sorted({0, *starts, self.sample_count}))]

    @property
    def centres_hz(self) -> list[float]:
        """Each frequency that the receiver was tuned to, as far as that is known."""
        stated = (capture.get("core:frequency") for capture in self.metadata.get("captures", ()))
        return list(dict.fromkeys(hz for hz in stated if hz is not None))

    def fitted(self, _frame_length: int | None) -> "Recording":
        return self

    def frame_count(self, frame_length: int) -> int:
        if frame_length < 1:
            raise InvalidInput(f"a frame needs at least one sample; got {frame_length}")
        if count := sum(len(capture) // frame_length for capture in self.captures):
            return count
        longest = max(map(len, self.captures), default=0)
        raise InvalidInput(
            f"{self.paths[0]} is shorter than a frame: "
            f"{longest} samples, and {frame_length} are needed"
        )

    def blocks(self, frame_length: int, frames_at_once: int) -> Iterator[tuple[int, Frames]]:
        """Runs of consecutive frames, each with the position of its first sample."""
        self.frame_count(frame_length)
        with self.open() as file:
            for capture in self.captures:
                starts = capture[::frame_length][: len(capture) // frame_length]
                for first in range(0, len(starts), frames_at_once):
                    own = starts[first : first + frames_at_once]
                    run = np.arange(own.start, own.stop, own.step)
                    samples = self.layout.read(file, int(run[0]), len(run) * frame_length)
                    labels, snr_db = self._annotated(run, frame_length)
                    yield (
                        int(run[0]),
                        Frames(samples.reshape(len(run), -1), labels, snr_db, self.sample_rate_hz),
                    )

    def annotated_values(self, key: str) -> Array:
        return np.array([note[key] for note in self._notes[0] if note.get(key) not in (None, "")])

    def _annotated(self, starts: Array, length: int) -> tuple[Array | None, Array | None]:
        """A frame takes the label and SNR of the shortest annotation that holds all of it."""
        notes, spans = self._notes
        found: dict[str, Array] = {}
        near = np.flatnonzero((spans[:, 0] <= starts[-1]) & (spans[:, 1] > starts[0]))
        for key, blank in (("core:label", ""), ("iqduel:snr_db", np.nan)):
            if key in self._noted_keys:
                found[key] = np.full(len(starts), blank, object)
                for index in (index for index in near if key in notes[index]):
                    inside = (starts >= spans[index, 0]) & (starts + length <= spans[index, 1])
                    found[key][inside] = notes[index][key]
        return found.get("core:label"), found.get("iqduel:snr_db")

    @cached_property
    def _notes(self) -> tuple[list[dict[str, Any]], Array]:
        ends = [capture.stop for capture in self.captures]

        def span(note: dict[str, Any]) -> tuple[int, int]:
            """Without a count, it runs to the end of its capture."""
            start = note["core:sample_start"]
            rest = ends[min(bisect_right(ends, start), len(ends) - 1)] - start
            return start, start + note.get("core:sample_count", rest)

        annotations = self.metadata.get("annotations", ())
        notes = [note for note in annotations if note.get("core:generator") != GENERATOR]
        notes.sort(key=lambda note: span(note)[0] - span(note)[1])
        return notes, np.array(list(map(span, notes)), np.int64).reshape(-1, 2)

    @cached_property
    def _noted_keys(self) -> set[str]:
        return {key for note in self._notes[0] for key in note}
