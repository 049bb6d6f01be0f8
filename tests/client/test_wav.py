import struct

import numpy as np
import pytest
import soundfile

import iqduel
from iqduel.files.writing import copy_of

TONE = (0.5 * np.exp(2j * np.pi * np.arange(3000) / 7)).astype(np.complex64)
PAIRS = TONE.view(np.float32).reshape(-1, 2)
STORED = np.rint(PAIRS * 32768).astype("<i2").tobytes()
NOTES = b"LIST" + struct.pack("<I", 11) + b"INFOabcdefg\0"


def header(size, kind=b"RIFF", before=b""):
    layout = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 2, 8000, 32_000, 4, 16)
    return kind + bytes(4) + b"WAVE" + before + layout + b"data" + struct.pack("<I", size)


def samples_of(path):
    recording = iqduel.open_recording(path)
    return iqduel.read(path, recording.sample_count).samples[0]


@pytest.mark.parametrize(
    ("name", "format", "subtype"),
    [
        ("x.wav", "WAV", "PCM_24"), ("x.wav", "WAVEX", "PCM_24"), ("x.wav", "RF64", "FLOAT"),
        ("x.WAV", "RF64", "PCM_U8"), ("x.wav", "WAV", "ULAW"), ("x.flac", "FLAC", "PCM_16"),
        ("x.w64", "W64", "PCM_32"),
    ],
)  # fmt: skip
def test_what_libsndfile_writes_reads_as_it_reads_it(tmp_path, name, format, subtype):
    soundfile.write(path := tmp_path / name, PAIRS, 8000, subtype, format=format)
    expected = soundfile.read(path, dtype="float32")[0]
    assert np.array_equal(samples_of(path).view(np.float32), expected.ravel())
    for copy in (tmp_path / "copy.wav", tmp_path / "copy.sigmf-meta"):
        with copy_of(iqduel.open_recording(path), copy, overwrite=False) as written:
            written.layout.write(written.file, 1, TONE[:1])
        assert samples_of(copy) == pytest.approx(np.r_[TONE[0], TONE[0], TONE[2:]], abs=0.02)


@pytest.mark.parametrize("size", [0, 4000, 0x7FFFFFFF, 0xFFFFFFDB])
@pytest.mark.parametrize("after", [b"", NOTES], ids=["bare", "notes"])
def test_a_wrong_size_loses_no_sample_and_adds_none(tmp_path, size, after):
    (path := tmp_path / "x.wav").write_bytes(header(size) + STORED + after)
    with pytest.warns(iqduel.FileWarning, match="it holds 12,000"):
        assert samples_of(path) == pytest.approx(TONE, abs=1e-4)
        with copy_of(iqduel.open_recording(path), tmp_path / "y.wav", overwrite=False):
            pass
    assert soundfile.info(tmp_path / "y.wav").frames == len(TONE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("after", [NOTES, b"TAG" + bytes(125), bytes(512), b"mine" + bytes(4)])
def test_what_follows_a_right_size_is_no_signal(tmp_path, after):
    (path := tmp_path / "x.wav").write_bytes(header(len(STORED)) + STORED + after)
    assert len(samples_of(path)) == len(TONE)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [b"RIFF", b"RF64"])
def test_a_size_past_4_gib(tmp_path, kind):
    size = (1 << 32) + len(STORED)
    sizes = b"ds64" + struct.pack("<IQQQI", 28, 0, size, 0, 0) if kind == b"RF64" else b""
    with (path := tmp_path / "x.wav").open("wb") as file:
        file.write(header(len(STORED), kind, sizes) + STORED + STORED)
        file.seek(size - 2 * len(STORED), 1)
        file.write(NOTES)
    assert iqduel.open_recording(path).sample_count == size // 4


def test_a_copy_states_the_rate_that_was_given(tmp_path):
    (path := tmp_path / "x.wav").write_bytes(header(len(STORED)) + STORED)
    with copy_of(
        iqduel.open_recording(path, sample_rate_hz=5e3), tmp_path / "y.wav", overwrite=False
    ):
        pass
    assert soundfile.info(tmp_path / "y.wav").samplerate == 5000
