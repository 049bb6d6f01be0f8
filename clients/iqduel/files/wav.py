"""Two-channel WAV and RF64, as IQ."""

import shutil
import struct
from pathlib import Path
from typing import IO

from iqduel.errors import InvalidInput
from iqduel.files.data_set import DataSet
from iqduel.files.format import Format, Hints, RecordingWriter, Source
from iqduel.files.recording import Layout, Recording, leftover_note, opener
from iqduel.files.riff import CHUNK, UNKNOWN_SIZE, contents
from iqduel.files.sample_types import CF32, CI24, SampleType
from iqduel.files.sound import check_channels, open_sound

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_TYPES = {
    (_PCM, 8): SampleType.named("cu8"),
    (_PCM, 16): SampleType.named("ci16"),
    (_PCM, 24): CI24,
    (_PCM, 32): SampleType.named("ci32"),
    (_FLOAT, 32): CF32,
    (_FLOAT, 64): SampleType.named("cf64"),
}
_FORMAT = struct.Struct("<HHIIHH")


def _open(path: Path, hints: Hints) -> Recording:
    with path.open("rb") as file:
        if (head := file.read(12))[:4] == b"RIFX":
            return open_sound(path, hints)
        if head[:4] not in (b"RIFF", b"RF64", b"BW64") or head[8:] != b"WAVE":
            raise InvalidInput(f"{path} is not a WAV file")
        description, chunks, fault = contents(file, path.stat().st_size)
    if len(description) < _FORMAT.size or not chunks:
        raise InvalidInput(f"{path} is truncated: it has no format or no sample data")
    coding, channels, rate, _, size, bits = _FORMAT.unpack_from(description)
    coding = int.from_bytes(description[24:26], "little") if coding == _EXTENSIBLE else coding
    check_channels(path, channels)
    # Samples of 12 bits, say, are stored at the top of 16.
    if not (sample_type := _TYPES.get((coding, 4 * size if bits < 4 * size <= 32 else bits))):
        return open_sound(path, hints)
    segments = [(start, size // sample_type.size) for start, size in chunks]
    notes = leftover_note(chunks[-1][1], sample_type)
    return Recording(
        (path,),
        Layout(sample_type, segments),
        opener(path),
        rate or None,
        origins={
            "format": f"{head[:4].decode()} WAV, {sample_type.name}",
            "sample rate": "the header",
        },
        notes=(f"{fault}; those were read",) if fault else notes,
    )


def _header(sample_type: SampleType, count: int, sample_rate_hz: float | None) -> bytes:
    if not sample_rate_hz:
        raise InvalidInput("a WAV file needs a sample rate, and these samples have none")
    if not 0.5 < sample_rate_hz < UNKNOWN_SIZE / sample_type.size:
        raise InvalidInput(
            f"WAV cannot state a sample rate of {sample_rate_hz:g}; write SigMF instead"
        )
    coding, bits = next(key for key, each in _TYPES.items() if each.name == sample_type.name)
    rate, size = round(sample_rate_hz), count * sample_type.size
    description = _FORMAT.pack(coding, 2, rate, rate * sample_type.size, sample_type.size, bits)
    chunks = CHUNK.pack(b"fmt ", _FORMAT.size) + description
    if size + 36 < UNKNOWN_SIZE:
        return CHUNK.pack(b"RIFF", size + 36) + b"WAVE" + chunks + CHUNK.pack(b"data", size)
    sizes = CHUNK.pack(b"ds64", 28) + struct.pack("<QQQI", size + 72, size, count, 0)
    return (
        CHUNK.pack(b"RF64", UNKNOWN_SIZE)
        + b"WAVE"
        + sizes
        + chunks
        + CHUNK.pack(b"data", UNKNOWN_SIZE)
    )


class _Writer(RecordingWriter):
    def sample_type(self, path: Path, own: SampleType) -> SampleType:
        return own if own in _TYPES.values() else CF32

    def check(self, path: Path, source: Source) -> None:
        _header(
            CF32
            if isinstance(source, DataSet)
            else self.sample_type(path, source.layout.sample_type),
            0,
            source.sample_rate_hz,
        )

    def fill(self, recording: Recording, file: IO[bytes], sample_type: SampleType) -> Layout:
        origins = recording.origins
        if (
            "WAV, c" in origins.get("format", "")
            and origins["sample rate"] == "the header"
            and not recording.notes
        ):
            with recording.open() as source:
                shutil.copyfileobj(source, file)  # With every header, and KiwiSDR's time stamps.
            return recording.layout
        file.write(_header(sample_type, recording.sample_count, recording.sample_rate_hz))
        return super().fill(recording, file, sample_type)


WAV = Format(("wav", "rf64", "bw64"), _open, _Writer())
