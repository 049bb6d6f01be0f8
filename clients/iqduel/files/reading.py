"""Opens any file that iqduel reads."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from iqduel.errors import FileWarning, InvalidInput
from iqduel.files.compressed import DECOMPRESSORS, expand
from iqduel.files.data_set import DataSet
from iqduel.files.format import Hints, Source
from iqduel.files.frame_axes import FrameArray
from iqduel.files.names import Named, facts_in
from iqduel.files.raw import RAW
from iqduel.files.recording import Recording, tuned_to
from iqduel.files.table import BY_SUFFIX, suffix_of
from iqduel.frames import Array, Frames, join
from iqduel.scratch import Scratch


class FileOptions(TypedDict, total=False):
    """What a file leaves open. An option always wins over what the file or its name says.

    Attributes:
        centre_hz: the frequency that a recording's receiver was tuned to.
        part: the array, group, recording or two columns to read, where a file holds several.
        frames_in: `rows` or `columns`, for a matrix that does not show which its frames are.
        labels_from: 0 or 1, the number of the first of the `class_names`.
    """

    centre_hz: float | None
    part: str | None
    frames_in: str | None
    labels_from: int | None


def read(
    path: str | Path,
    frame_length: int | None = None,
    *,
    format: str | None = None,
    sample_rate_hz: float | None = None,
    class_names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    snr_db: float | tuple[float, float] | None = None,
    **options: Unpack[FileOptions],
) -> Frames:
    """Reads a file into memory. docs/files.md lists the formats.

    Args:
        path: a recording or a data set.
        frame_length: what to cut a recording into. Samples left over are dropped.
        format: a sample type such as `ci16`, or an extension, where the file's own says too little.
        sample_rate_hz: in place of what the file states.
        class_names: the names of numbered or one-hot labels, in order.
        classes: keep only these classes of a data set.
        snr_db: keep only this SNR, or this range with both ends.
        options: see `FileOptions`.
    """
    source = open_file(path, format, sample_rate_hz, class_names, classes, snr_db, **options)
    return all_frames(source, frame_length)


def all_frames(source: Source, frame_length: int | None = None) -> Frames:
    if (frame_length := source.frame_length if frame_length is None else frame_length) is None:
        raise InvalidInput(
            f"{source.paths[0]} is one run of samples: give a frame length to cut it into"
        )
    count = source.frame_count(frame_length)
    return join(frames for _, frames in source.blocks(frame_length, count))


def open_file(
    path: str | Path,
    format: str | None = None,
    sample_rate_hz: float | None = None,
    class_names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    snr_db: float | tuple[float, float] | None = None,
    **options: Unpack[FileOptions],
) -> Source:
    """A recording or a data set, with nothing read into memory yet. `read` has the arguments.

    A fault that does not stop the file from being read gives a `FileWarning`.
    """
    path, centre_hz = Path(path), options.pop("centre_hz", None)
    hints = Hints((format or "").lower().lstrip("."), class_names, **options)  # type: ignore[misc]
    if sample_rate_hz is not None and not 0 < sample_rate_hz < np.inf:
        raise InvalidInput(f"the sample rate must be positive; got {sample_rate_hz}")
    if hints.frames_in not in (None, "rows", "columns") or hints.labels_from not in (None, 0, 1):
        raise InvalidInput("frames_in is rows or columns, and labels_from is 0 or 1")
    try:
        source = _with_stated(_open(path, hints), facts_in(path.name), sample_rate_hz, centre_hz)
    except OSError as error:
        raise InvalidInput(
            f"cannot read {error.filename or path}: {error.strerror or error}"
        ) from None
    for note in source.notes:
        warnings.warn(f"{path}: {note}", FileWarning, stacklevel=2)
    if not classes and snr_db is None:
        return source
    if isinstance(source, Recording):
        source = _as_data_set(source)
    ends = None if snr_db is None else np.resize(snr_db, 2)
    return source.select(classes, None if ends is None else (ends[0], ends[1]))


def open_recording(
    path: str | Path,
    format: str | None = None,
    sample_rate_hz: float | None = None,
    **options: Unpack[FileOptions],
) -> Recording:
    source = open_file(path, format, sample_rate_hz, **options)
    if not isinstance(source, Recording):
        raise InvalidInput(f"{path} holds separate frames, not a recording")
    return source


def leading_samples(source: Source, most: int) -> Array:
    """The start of a recording's longest capture, or a data set's first frames end to end."""
    if isinstance(source, Recording):
        capture = max(source.captures, key=len, default=range(0))
        with source.open() as file:
            return source.layout.read(file, capture.start, min(len(capture), most))
    parts, count = [], 0
    for _, frames in source.blocks(None, 256):
        parts.append(frames.samples.ravel())
        if (count := count + frames.samples.size) >= most:
            break
    return np.concatenate(parts)[:most]


def _open(path: Path, hints: Hints) -> Source:
    path.open("rb").close()
    if path.suffix.lower() in DECOMPRESSORS:
        return _open_compressed(path, hints)
    by_name, suffix = facts_in(path.name).sample_type, suffix_of(path)
    if not (kind := hints.kind or (suffix if suffix in BY_SUFFIX else by_name)):
        raise InvalidInput(
            f"the name of {path} does not say how its samples are stored; "
            "give a format, such as cf32, ci16, ci8, cu8 or pkl"
        )
    source = BY_SUFFIX.get(kind, RAW).open(path, hints._replace(kind=kind))
    told = "the option" if hints.kind else "the name"
    return replace(source, origins={"format": kind, **source.origins, "format by": told})


def _open_compressed(path: Path, hints: Hints) -> Source:
    scratch = Scratch()
    if Path(path.stem).suffix.lower() in DECOMPRESSORS:
        raise InvalidInput(f"{path} is compressed twice; expand it once")
    try:
        kind = hints.kind.removesuffix(path.suffix.lower())
        source = _open(expand(path, scratch.path), hints._replace(kind=kind))
    except InvalidInput as error:
        scratch.close()
        raise InvalidInput(str(error).replace(str(scratch.path / path.stem), str(path))) from None
    origins = {**source.origins, "format": f"{source.origins['format']}, in {path.suffix}"}
    return replace(source, paths=(path,), origins=origins, scratch=scratch)


def _with_stated(source: Source, named: Named, rate: float | None, centre: float | None) -> Source:
    """An option wins over the file, and the file over its name."""
    origins = dict(source.origins)
    if rate or (named.sample_rate_hz and not source.sample_rate_hz):
        origins["sample rate"] = "the option" if rate else "the name"
        source = replace(source, sample_rate_hz=rate or named.sample_rate_hz)
    if isinstance(source, Recording) and (centre is not None or not source.centres_hz):
        origins["centre"] = "the name" if centre is None else "the option"
        centre = named.centre_hz if centre is None else centre
        source = replace(source, metadata=tuned_to(source.metadata, centre))
    return replace(source, origins=origins)


def _as_data_set(recording: Recording) -> DataSet:
    if not recording.frame_length:
        raise InvalidInput(
            f"{recording.paths[0]} is a recording; only data sets are selected by class or SNR"
        )
    frames = all_frames(recording)
    stored, rows = FrameArray(frames.samples, 0, 1, None), range(len(frames))
    return DataSet(
        recording.paths, stored, rows, frames.labels, frames.snr_db, frames.sample_rate_hz
    )
