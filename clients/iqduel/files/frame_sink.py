"""Somewhere to put processed frames, whatever the input and output formats are."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.files.data_set import DataSet
from iqduel.files.format import Copy, Source
from iqduel.files.sample_types import CF32, SampleType
from iqduel.files.writing import as_recording, copy_of, holds_whole_frames, write_arrays
from iqduel.frames import Array, Frames, join

_FRAMES_AT_ONCE = 4096


@dataclass
class FrameSink:
    """Starts as the input. Only the frames that are `put` change."""

    sample_type: SampleType = CF32
    copy: Copy | None = None
    blocks: list[Frames] = field(default_factory=list)

    def put(self, start: int, before: Frames, after: Array) -> None:
        """Takes each block of frames in turn, with the position of its first sample."""
        if self.copy is None:
            self.blocks.append(before.with_samples(after))
            return
        changed = (before.samples.view(np.uint32) != after.view(np.uint32)).any(axis=1)
        edges = np.flatnonzero(np.diff(changed, prepend=False, append=False)).reshape(-1, 2)
        for first, end in edges.tolist():
            self.copy.layout.write(
                self.copy.file, start + first * before.frame_length, after[first:end]
            )

    def annotate(self, annotations: Iterable[dict[str, Any]]) -> None:
        if self.copy:
            self.copy.annotations = annotations


@contextmanager
def sink_for(source: Source, path: Path, *, overwrite: bool) -> Iterator[FrameSink]:
    """`path` appears when the block ends without an error."""
    if holds_whole_frames(path):
        yield (sink := FrameSink())
        frames = join(sink.blocks)
        write_arrays(path, frames, overwrite=overwrite, silent=CF32.silent(frames.samples))
        return
    if isinstance(source, DataSet):
        frames = join(frames for _, frames in source.blocks(None, _FRAMES_AT_ONCE))
        source = replace(as_recording(frames), paths=source.paths)
    with copy_of(source, path, overwrite=overwrite) as copy:
        yield FrameSink(copy.layout.sample_type, copy)
