"""Every file format."""

from pathlib import Path

from iqduel.files import (
    hdf5,
    matlab,
    numpy_files,
    pickles,
    raw,
    sigmf_files,
    sound,
    text,
    wav,
)
from iqduel.files.format import Format

FORMATS = (
    sigmf_files.PAIR,
    sigmf_files.ARCHIVE,
    sigmf_files.ZIP,
    sigmf_files.COLLECTION,
    numpy_files.NPZ,
    numpy_files.NPY,
    matlab.MAT,
    hdf5.HDF5,
    pickles.PICKLE,
    wav.WAV,
    sound.SOUND,
    text.TEXT,
    raw.RAW,
)
BY_SUFFIX: dict[str, Format] = {suffix: each for each in FORMATS for suffix in each.suffixes}


def suffix_of(path: Path) -> str:
    """The longest that names a format, or else the last: in lower case, without its first dot."""
    known = (suffix for suffix in BY_SUFFIX if path.name.lower().endswith(f".{suffix}"))
    return max(known, key=len, default=path.suffix[1:].lower())
