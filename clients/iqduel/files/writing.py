"""Writes frames, and changed copies of recordings."""

import io
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from iqduel.errors import InvalidInput
from iqduel.files.atomic import staged
from iqduel.files.raw import RAW_NAMES, raw_type
from iqduel.files.recording import Layout, Recording
from iqduel.files.sample_types import CF32, SampleType
from iqduel.files.sigmf_files import ARCHIVE, DATA, META, write_metadata
from iqduel.files.wav import WAV_TYPES, wav_header
from iqduel.frames import Array, Frames, as_frames

ARRAY_SUFFIXES = (".npz", ".npy", ".mat")
SIGMF_SUFFIXES = (META, DATA, ARCHIVE)
_SAMPLES_AT_ONCE = 1 << 20


def write(path: str | Path, frames: Frames | ArrayLike, *, overwrite: bool = False) -> None:
    """Writes in the format that the extension names. The file appears whole or not at all.

    SigMF, .npz and .mat keep the labels, SNRs and sample rate.
    """
    path, frames = Path(path), as_frames(frames)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        write_arrays(path, frames, overwrite=overwrite)
        return
    with copy_of(as_recording(frames), path, overwrite=overwrite):
        pass


def write_arrays(path: Path, frames: Frames, *, overwrite: bool, **more: Array) -> None:
    """As one of `ARRAY_SUFFIXES`. A .npy file has room for the samples alone."""
    arrays = {name: value for name, value in vars(frames).items() if value is not None}
    arrays |= more
    with staged([path], overwrite=overwrite) as (stand_in,), stand_in.open("wb") as file:
        match path.suffix.lower():
            case ".npy":
                np.save(file, frames.samples)
            case ".npz":
                np.savez(file, **arrays)
            case _:
                scipy.io.savemat(file, arrays)


def files_of(path: Path) -> list[Path]:
    """What writing to `path` creates."""
    return (
        [path.with_suffix(DATA), path.with_suffix(META)] if path.suffix in (META, DATA) else [path]
    )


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


@dataclass
class Copy:
    """A recording being written. Whatever is not written over stays as it was."""

    layout: Layout
    file: IO[bytes]
    annotations: Iterable[dict[str, Any]] = ()
    """To add if the format is SigMF, sorted by position."""


@contextmanager
def copy_of(recording: Recording, path: Path, *, overwrite: bool) -> Iterator[Copy]:
    """Copies `recording` to `path`, which appears when the block ends without an error."""
    sample_type = stored_type(path, recording)
    with staged(files_of(path), overwrite=overwrite, inputs=recording.paths) as stand_ins:
        data = stand_ins[0].with_suffix(DATA) if path.suffix == ARCHIVE else stand_ins[0]
        with data.open("w+b") as file:
            copy = Copy(_copy_samples(recording, file, sample_type, path.suffix.lower()), file)
            yield copy
        if path.suffix in SIGMF_SUFFIXES:
            write_metadata(data.with_suffix(META), data, recording, sample_type, copy.annotations)
        if path.suffix == ARCHIVE:
            with tarfile.open(stand_ins[0], "w", format=tarfile.PAX_FORMAT) as archive:
                for part in (data, data.with_suffix(META)):
                    archive.add(part, f"{path.stem}/{part.name}", filter=_anonymous)


def stored_type(path: Path, recording: Recording | None) -> SampleType:
    """The recording's own type if the format allows it. Raises if `path` names no format."""
    own, suffix = recording.layout.sample_type if recording else CF32, path.suffix.lower()
    if path.suffix in SIGMF_SUFFIXES:
        return own
    if suffix in ARRAY_SUFFIXES:
        return CF32
    if suffix == ".wav":
        return own if own.name in WAV_TYPES else CF32
    if suffix[1:] in RAW_NAMES:
        named = raw_type(suffix)
        return own if own.name == named.name else named
    if recording and recording.paths and suffix == recording.paths[-1].suffix.lower():
        return own
    raise InvalidInput(
        f"the name {path} does not say what format to write; "
        "end it in .sigmf-meta, .sigmf, .npz, .npy, .mat, .wav, .cf32, .cs16, .cs8 or .cu8"
    )


def _copy_samples(
    recording: Recording, file: IO[bytes], sample_type: SampleType, suffix: str
) -> Layout:
    layout, count = recording.layout, recording.sample_count
    with recording.open() as source:
        if suffix == ".wav" and [suffix] == [p.suffix.lower() for p in recording.paths]:
            shutil.copyfileobj(source, file)  # With every header, and KiwiSDR's time stamps.
            return layout
        if suffix == ".wav":
            file.write(wav_header(sample_type, count, recording.sample_rate_hz))
        copied = Layout(sample_type, [(file.tell(), count)])
        for start in range(0, count, _SAMPLES_AT_ONCE):
            stored = layout.read_bytes(source, start, min(_SAMPLES_AT_ONCE, count - start))
            file.write(
                stored
                if sample_type == layout.sample_type
                else _convert(stored, layout.sample_type, sample_type)
            )
    return copied


def _convert(stored: bytes, old: SampleType, new: SampleType) -> bytes:
    samples = old.decode(stored)
    peak = np.abs(samples.view(np.float32)).max()
    if new.step and not peak <= 1:
        raise InvalidInput(
            f"the samples reach {peak:.3g}, and {new.name} holds up to 1; "
            "scale them down, or write a float format"
        )
    return new.encode(samples)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member
