"""Opens any file that iqduel reads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.data_set import DataSet
from iqduel.files.format import Hints, Source
from iqduel.files.raw import RAW
from iqduel.files.recording import Recording
from iqduel.files.table import BY_SUFFIX, suffix_of
from iqduel.frames import Array, Frames, join

_FRAMES_AT_ONCE = 4096


def read(
    path: str | Path,
    frame_length: int | None = None,
    *,
    format: str | None = None,
    sample_rate_hz: float | None = None,
    class_names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    snr_db: float | tuple[float, float] | None = None,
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
    """
    source = open_file(path, format, sample_rate_hz, class_names, classes, snr_db)
    if isinstance(source, DataSet):
        return join(frames for _, frames in source.blocks(frame_length, _FRAMES_AT_ONCE))
    if (frame_length := source.frame_length if frame_length is None else frame_length) is None:
        raise InvalidInput(f"{path} is one run of samples: give a frame length to cut it into")
    return join(frames for _, frames in source.blocks(frame_length, _FRAMES_AT_ONCE))


def open_file(
    path: str | Path,
    format: str | None = None,
    sample_rate_hz: float | None = None,
    class_names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    snr_db: float | tuple[float, float] | None = None,
) -> Source:
    """A recording or a data set, with nothing read into memory yet. `read` has the arguments."""
    path = Path(path)
    if sample_rate_hz is not None and not 0 < sample_rate_hz < np.inf:
        raise InvalidInput(f"the sample rate must be positive; got {sample_rate_hz}")
    try:
        source = _open(path, format, class_names)
    except OSError as error:
        raise InvalidInput(
            f"cannot read {error.filename or path}: {error.strerror or error}"
        ) from None
    source = replace(source, sample_rate_hz=sample_rate_hz or source.sample_rate_hz)
    if not classes and snr_db is None:
        return source
    if isinstance(source, Recording):
        source = _as_data_set(source)
    ends = None if snr_db is None else np.resize(snr_db, 2)
    return source.select(classes, None if ends is None else (ends[0], ends[1]))


def open_recording(
    path: str | Path, format: str | None = None, sample_rate_hz: float | None = None
) -> Recording:
    source = open_file(path, format, sample_rate_hz)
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


def _open(path: Path, stated: str | None, class_names: Sequence[str] | None) -> Source:
    path.open("rb").close()
    kind = stated.lower().lstrip(".") if stated else suffix_of(path)
    if not (stated or kind in BY_SUFFIX):
        raise InvalidInput(
            f"the name of {path} does not say how its samples are stored; "
            "give a format, such as cf32, ci16, ci8, cu8 or pkl"
        )
    return BY_SUFFIX.get(kind, RAW).open(path, Hints(kind, class_names))


def _as_data_set(recording: Recording) -> DataSet:
    if not (length := recording.frame_length):
        raise InvalidInput(
            f"{recording.paths[0]} is a recording; only data sets are selected by class or SNR"
        )
    frames = join(frames for _, frames in recording.blocks(length, _FRAMES_AT_ONCE))
    rows = np.arange(len(frames))
    return DataSet(
        recording.paths, frames.samples, rows, frames.labels, frames.snr_db, frames.sample_rate_hz
    )
