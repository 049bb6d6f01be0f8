"""Two-channel WAV as IQ. KiwiSDR writes hundreds of data chunks; libraries read only the first."""

import shutil
import struct
from pathlib import Path
from typing import IO

from iqduel.errors import InvalidInput
from iqduel.files.format import Format, Hints, RecordingWriter
from iqduel.files.recording import Layout, Recording, opener, whole_samples
from iqduel.files.sample_types import CF32, SampleType

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_TYPES = {
    (_PCM, 8): "cu8",
    (_PCM, 16): "ci16_le",
    (_PCM, 32): "ci32_le",
    (_FLOAT, 32): "cf32_le",
    (_FLOAT, 64): "cf64_le",
}
_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
_UNKNOWN_SIZE = 0xFFFFFFFF  # From a writer that could not seek back, or RF64.


def _open(path: Path, _hints: Hints) -> Recording:
    end, description, chunks = path.stat().st_size, b"", []
    with path.open("rb") as file:
        head = file.read(12)
        if head[:4] not in (b"RIFF", b"RF64") or head[8:] != b"WAVE":
            raise InvalidInput(f"{path} is not a WAV file")
        while len(header := file.read(_CHUNK.size)) == _CHUNK.size:
            kind, size = _CHUNK.unpack(header)
            start = file.tell()
            if kind == b"data":
                size = end - start if size == _UNKNOWN_SIZE else size
                if start + size > end:
                    raise InvalidInput(
                        f"{path} is truncated: {start + size - end:,} bytes are missing"
                    )
                chunks.append((start, size))
            elif kind == b"fmt ":
                description = file.read(min(size, 40))
            file.seek(start + size + size % 2)
    if len(description) < _FORMAT.size or not chunks:
        raise InvalidInput(f"{path} is truncated: it has no format or no sample data")

    coding, channels, rate, _, _, bits = _FORMAT.unpack_from(description)
    coding = int.from_bytes(description[24:26], "little") if coding == _EXTENSIBLE else coding
    if channels != 2:
        raise InvalidInput(
            f"{path} is real-valued, not IQ: it has {channels} channel(s), and IQ has 2"
        )
    if (coding, bits) not in _TYPES:
        raise InvalidInput(
            f"{path} has {bits}-bit samples in coding {coding}; save it as 16-bit or float"
        )
    sample_type = SampleType.named(_TYPES[coding, bits])
    segments = [(start, whole_samples(path, size, sample_type)) for start, size in chunks]
    return Recording((path,), Layout(sample_type, segments), opener(path), rate or None)


def _header(sample_type: SampleType, count: int, sample_rate_hz: float | None) -> bytes:
    size = count * sample_type.size
    if not sample_rate_hz:
        raise InvalidInput("a WAV file needs a sample rate, and these samples have none")
    if max(size + 36, sample_rate_hz * sample_type.size) >= _UNKNOWN_SIZE:
        raise InvalidInput("these samples are too many or too fast for WAV; write SigMF instead")
    coding, bits = next(key for key, name in _TYPES.items() if name == sample_type.name)
    rate = round(sample_rate_hz)
    description = _FORMAT.pack(coding, 2, rate, rate * sample_type.size, sample_type.size, bits)
    body = b"WAVE" + _CHUNK.pack(b"fmt ", _FORMAT.size) + description + _CHUNK.pack(b"data", size)
    return _CHUNK.pack(b"RIFF", len(body) + size) + body


class _Writer(RecordingWriter):
    def sample_type(self, path: Path, own: SampleType) -> SampleType:
        return own if own.name in _TYPES.values() else CF32

    def fill(self, recording: Recording, file: IO[bytes], sample_type: SampleType) -> Layout:
        if [path.suffix.lower() for path in recording.paths] == [".wav"]:
            with recording.open() as source:
                shutil.copyfileobj(source, file)  # With every header, and KiwiSDR's time stamps.
            return recording.layout
        file.write(_header(sample_type, recording.sample_count, recording.sample_rate_hz))
        return super().fill(recording, file, sample_type)


WAV = Format(("wav",), _open, _Writer())
