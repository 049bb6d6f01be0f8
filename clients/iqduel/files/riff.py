"""Finds the samples in a WAV file, whatever its header claims.

libsndfile cannot open KiwiSDR's files, which have hundreds of data chunks, and it trusts the sizes
that a recorder leaves when it is killed, cannot seek back, or runs past 4 GiB.
"""

import re
import struct
from typing import IO, NamedTuple

CHUNK = struct.Struct("<4sI")
UNKNOWN_SIZE = 0xFFFFFFFF
_ID = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
_USUAL = re.compile(rb"data|kiwi|LIST|id3 |ID3 |auxi|bext|cue |iXML|JUNK|PEAK|_PMX|fmt |fact")
_TAIL_BYTES = 1 << 16
_MAX_CHUNKS = 1 << 22


class Contents(NamedTuple):
    description: bytes
    """The `fmt ` chunk."""
    data: list[tuple[int, int]]
    """The offset and size of each run of samples."""
    fault: str
    """What was wrong with the stated sizes, if anything."""


def contents(file: IO[bytes], end: int) -> Contents:
    data: list[tuple[int, int]] = []
    description, long_size, fault, position = b"", 0, "", 12
    while len(data) < _MAX_CHUNKS and (header := _header(file, position)):
        (kind, size), start = header, position + CHUNK.size
        if kind == b"data":
            size, fault = _data_size(file, start, long_size or size, end)
            data.append((start, size))
        elif kind == b"fmt ":
            description = file.read(min(size, 40))
        elif kind == b"ds64":
            long_size = int.from_bytes(file.read(16)[8:], "little")
        position = start + size + size % 2
    return Contents(description, data, fault)


def _header(file: IO[bytes], position: int) -> tuple[bytes, int] | None:
    file.seek(position)
    return CHUNK.unpack(found) if len(found := file.read(CHUNK.size)) == CHUNK.size else None


def _data_size(file: IO[bytes], start: int, stated: int, end: int) -> tuple[int, str]:
    for size in range(stated, end - start + 1, 1 << 32):  # A size of 32 bits wraps round.
        if _is_end_of_samples(file, start + size + size % 2, end, may_be_padding=size > 0):
            return size, ""
    size = _trailing_chunks(file, start, end) - start
    if stated == UNKNOWN_SIZE:
        return size, ""
    return size, f"its header states {stated:,} bytes of samples, and it holds {size:,}"


def _is_end_of_samples(file: IO[bytes], position: int, end: int, *, may_be_padding: bool) -> bool:
    """Whether the file ends there, or goes on with another chunk or a tag."""
    if not (header := _header(file, position)):
        return True
    (kind, size), file_rest = header, end - position - CHUNK.size
    if _USUAL.fullmatch(kind) or kind[:3] in (b"TAG", b"ID3"):
        return True
    if not any(kind) and not size and may_be_padding and file_rest < 4096:
        return not any(file.read(file_rest))
    if not (_ID.fullmatch(kind) and size <= file_rest):
        return False
    following = _header(file, position + CHUNK.size + size + size % 2)
    return not following or bool(_ID.fullmatch(following[0]))


def _trailing_chunks(file: IO[bytes], start: int, end: int) -> int:
    """Where the metadata that follows the samples begins, or else the end."""
    file.seek(origin := max(start, end - _TAIL_BYTES))
    tail, starts = file.read(), {end}
    for match in reversed(list(_USUAL.finditer(tail[:-4]))):
        size = CHUNK.unpack_from(tail, match.start())[1]
        after = origin + match.start() + CHUNK.size + size
        if starts & {after, after + size % 2}:
            starts.add(origin + match.start())
    return min(starts)
