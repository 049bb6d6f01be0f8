"""A compressed file of any format is expanded to a temporary one, which is read as usual."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from iqduel.errors import InvalidInput
from iqduel.files.limits import check_expansion

DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_BYTES_AT_ONCE = 1 << 22


def expand(path: Path, folder: Path) -> Path:
    """Into `folder`, under its name without the last suffix."""
    if path.suffix.lower() == ".gz":
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 4, 0))
            stated = int.from_bytes(file.read(4), "little")
        # A truncated file ends in anything, and deflate never shrinks by more than this.
        check_expansion(path, min(stated, 1032 * path.stat().st_size))
    try:
        with (
            DECOMPRESSORS[path.suffix.lower()](path) as source,
            (folder / path.stem).open("wb") as copy,
        ):
            while data := source.read(_BYTES_AT_ONCE):
                check_expansion(path, copy.tell() + len(data))
                copy.write(data)
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InvalidInput(f"{path} is truncated, or not a {path.suffix} file: {error}") from None
    return folder / path.stem
