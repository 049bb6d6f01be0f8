"""Writes frames, and changed copies of recordings."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from iqduel.errors import InvalidInput
from iqduel.files.atomic import staged
from iqduel.files.compressed import DECOMPRESSORS
from iqduel.files.format import ArrayWriter, Copy, RecordingWriter, Source
from iqduel.files.raw import RAW
from iqduel.files.recording import Layout, Recording
from iqduel.files.sample_types import CF32
from iqduel.files.table import BY_SUFFIX, FORMATS, suffix_of
from iqduel.frames import Array, Frames, as_frames


def write(path: str | Path, frames: Frames | ArrayLike, *, overwrite: bool = False) -> None:
    """Writes in the format that the extension names. The file appears whole or not at all.

    SigMF, .npz and .mat keep the labels, SNRs and sample rate.
    """
    path, frames = Path(path), as_frames(frames)
    if holds_whole_frames(path):
        write_arrays(path, frames, overwrite=overwrite)
        return
    with copy_of(as_recording(frames), path, overwrite=overwrite):
        pass


def write_arrays(path: Path, frames: Frames, *, overwrite: bool, **more: Array) -> None:
    """To a format that holds whole frames. A .npy file has room for the samples alone."""
    arrays = {name: value for name, value in vars(frames).items() if value is not None}
    arrays |= more
    writer = _writer(path, None)
    assert isinstance(writer, ArrayWriter)
    with staged([path], overwrite=overwrite) as (stand_in,), stand_in.open("wb") as file:
        writer.save(file, arrays)


def holds_whole_frames(path: Path) -> bool:
    return isinstance(BY_SUFFIX.get(suffix_of(path), RAW).write, ArrayWriter)


def files_of(path: Path, source: Source) -> list[Path]:
    """What writing `source` to `path` creates. Raises if that is no format that can be written."""
    if isinstance(writer := _writer(path, source), ArrayWriter):
        return [path]
    writer.check(path, source)
    return writer.files(path)


def as_recording(frames: Frames) -> Recording:
    """The frames joined end to end, with their labels and SNRs as annotations."""
    length, count, start, notes = frames.frame_length, len(frames), 0, []
    labels = [""] * count if frames.labels is None else frames.labels.tolist()
    snrs = [np.nan] * count if frames.snr_db is None else frames.snr_db.tolist()
    for (label, snr), run in groupby(
        zip(labels, (s if np.isfinite(s) else None for s in snrs), strict=True)
    ):
        size = length * len(list(run))
        facts = {"core:label": label or None, "iqduel:snr_db": snr}
        if facts := {key: value for key, value in facts.items() if value is not None}:
            notes.append({"core:sample_start": start, "core:sample_count": size, **facts})
        start += size
    metadata = {"global": {"iqduel:frame_length": length}, "annotations": notes}
    stored = partial(io.BytesIO, CF32.encode(frames.samples))
    return Recording((), Layout(CF32, [(0, start)]), stored, frames.sample_rate_hz, metadata)


def as_capture(frames: Frames) -> Recording:
    """The same samples with no mark of frames, so that commands look for bursts in them."""
    return replace(as_recording(frames), metadata={})


@contextmanager
def copy_of(recording: Recording, path: Path, *, overwrite: bool) -> Iterator[Copy]:
    """Copies `recording` to `path`, which appears when the block ends without an error."""
    if isinstance(writer := _writer(path, recording), ArrayWriter):
        raise InvalidInput(f"{path} would hold separate frames, not a recording")
    writer.check(path, recording)
    sample_type = writer.sample_type(path, recording.layout.sample_type)
    with (
        staged(writer.files(path), overwrite=overwrite, inputs=recording.paths) as stand_ins,
        writer.copy(recording, stand_ins, sample_type) as copy,
    ):
        yield copy


def _writer(path: Path, source: Source | None) -> ArrayWriter | RecordingWriter:
    if (suffix := suffix_of(path)) in (name[1:] for name in DECOMPRESSORS):
        raise InvalidInput(f"iqduel only reads .{suffix}; write {path.stem}, and compress that")
    chosen = BY_SUFFIX.get(suffix)
    if not chosen and isinstance(source, Recording) and suffix in map(suffix_of, source.paths[-1:]):
        chosen = RAW  # The user has stated what that suffix holds.
    if chosen and chosen.write:
        return chosen.write
    written = ", ".join(f".{each.suffixes[0]}" for each in FORMATS if each.write)
    cause = (
        f"iqduel only reads .{suffix}"
        if chosen
        else f"the name {path} does not say what format to write"
    )
    raise InvalidInput(f"{cause}; end it in {written}, .cs16, .cs8 or .cu8")
