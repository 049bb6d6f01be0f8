"""What every file format is: its suffixes, how to open it, and perhaps how to write it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.data_set import DataSet
from iqduel.files.recording import Layout, Recording
from iqduel.files.sample_types import CF32, SampleType
from iqduel.frames import Array

_SAMPLES_AT_ONCE = 1 << 20

Source = Recording | DataSet


class Hints(NamedTuple):
    """What a reader is told beside the file."""

    kind: str
    """The suffix, or the format that the user stated in its place: lower case, without a dot."""
    class_names: Sequence[str] | None = None
    part: str | None = None
    frames_in: str | None = None
    labels_from: int | None = None


@dataclass
class Copy:
    """A recording being written. Whatever is not written over stays as it was."""

    layout: Layout
    file: IO[bytes]
    annotations: Iterable[dict[str, Any]] = ()
    """To add if the format is SigMF, sorted by position."""


@dataclass(frozen=True)
class ArrayWriter:
    """For a format of whole frames, which are gathered in memory."""

    save: Callable[[IO[bytes], dict[str, Array]], object]
    """Takes `samples`, and whatever else is known of them."""


class RecordingWriter(ABC):
    """For a format that holds one run of samples, which is streamed."""

    @abstractmethod
    def sample_type(self, path: Path, own: SampleType) -> SampleType:
        """How samples that are now stored as `own` will be stored."""

    def check(self, path: Path, source: Source) -> None:
        """Raises `InvalidInput` unless what is written there will read back as it was."""
        self.sample_type(path, CF32)

    def files(self, path: Path) -> list[Path]:
        """What writing to `path` creates."""
        return [path]

    @contextmanager
    def copy(
        self, recording: Recording, files: list[Path], sample_type: SampleType
    ) -> Iterator[Copy]:
        with files[0].open("w+b") as file:
            yield Copy(self.fill(recording, file, sample_type), file)

    def fill(self, recording: Recording, file: IO[bytes], sample_type: SampleType) -> Layout:
        """Appends the recording's samples, and says where they are."""
        layout, count = recording.layout, recording.sample_count
        copied = Layout(sample_type, [(file.tell(), count)])
        with recording.open() as source:
            for start in range(0, count, _SAMPLES_AT_ONCE):
                stored = layout.read_bytes(source, start, min(_SAMPLES_AT_ONCE, count - start))
                file.write(_converted(stored, layout.sample_type, sample_type))
        return copied


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    """In lower case, without their first dot."""
    open: Callable[[Path, Hints], Source]
    write: ArrayWriter | RecordingWriter | None = None


def _converted(stored: bytes, old: SampleType, new: SampleType) -> bytes:
    if old == new:
        return stored
    samples = old.decode(stored)
    peak = np.abs(samples.view(np.float32)).max()
    if new.step and not peak <= 1:
        raise InvalidInput(
            f"the samples reach {peak:.3g}, and {new.name} holds up to 1; "
            "scale them down, or write a float format"
        )
    return new.encode(samples)
