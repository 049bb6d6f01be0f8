import json
import wave

import h5py
import numpy as np
import pytest
import sigmf
from hypothesis import given
from hypothesis import strategies as st

import iqduel
from iqduel.files.sample_types import SampleType
from iqduel.files.table import BY_SUFFIX
from iqduel.files.writing import copy_of, files_of
from support import measured_psr_db

TONE = (0.5 * np.exp(2j * np.pi * np.arange(256) / 8)).astype(np.complex64)
INTERLEAVED = TONE.view(np.float32)
STORED = {
    "cf32_le": INTERLEAVED,
    "cf64_be": INTERLEAVED.astype(">f8"),
    "ci16_le": np.rint(INTERLEAVED * 32768).astype("<i2"),
    "ci16_be": np.rint(INTERLEAVED * 32768).astype(">i2"),
    "ci32_le": np.rint(INTERLEAVED * 2.0**31).astype("<i4"),
    "cu16_le": np.rint(INTERLEAVED * 32768 + 32768).astype("<u2"),
    "ci8": np.rint(INTERLEAVED * 128).astype("i1"),
    "cu8": np.rint(INTERLEAVED * 128 + 128).astype("u1"),
}


def save_sigmf(folder, datatype="cf32_le", facts=(), **sections):
    STORED[datatype].tofile(folder / "x.sigmf-data")
    path = folder / "x.sigmf-meta"
    path.write_text(json.dumps({"global": {"core:datatype": datatype, **dict(facts)}, **sections}))
    return path


def assert_is_the_tone(frames):
    assert np.allclose(frames.samples.ravel(), TONE, atol=0.012)


@pytest.mark.parametrize("datatype", STORED)
def test_sigmf_in_every_datatype(tmp_path, datatype):
    assert_is_the_tone(iqduel.read(save_sigmf(tmp_path, datatype), 128))


@pytest.mark.parametrize(
    ("extension", "datatype"),
    [
        ("cfile", "cf32_le"),
        ("CS16", "ci16_le"),
        ("complex32s", "ci16_le"),
        ("complex16s", "ci8"),
        ("cu8", "cu8"),
    ],
)
def test_raw_files_by_extension(tmp_path, extension, datatype):
    STORED[datatype].tofile(path := tmp_path / f"x.{extension}")
    assert_is_the_tone(iqduel.read(path, 128))


def test_an_ambiguous_extension_needs_a_format(tmp_path):
    STORED["ci16_le"].tofile(path := tmp_path / "x.iq")
    with pytest.raises(iqduel.InvalidInput, match="give a format"):
        iqduel.read(path, 128)
    assert_is_the_tone(iqduel.read(path, 128, format="ci16"))


def test_wav_from_the_standard_library(tmp_path):
    with wave.open(str(path := tmp_path / "x.wav"), "wb") as file:
        file.setparams((2, 2, 48_000, 0, "NONE", ""))
        file.writeframes(STORED["ci16_le"].tobytes())
    assert_is_the_tone(frames := iqduel.read(path, 128))
    assert frames.sample_rate_hz == 48_000
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.warns(iqduel.FileWarning, match="states 1,024 bytes of samples, and it holds 924"):
        assert iqduel.open_recording(path).sample_count == 231


@pytest.mark.parametrize("extension", [suffix for suffix in BY_SUFFIX if BY_SUFFIX[suffix].write])
def test_the_tone_survives_writing(tmp_path, extension):
    iqduel.write(
        path := tmp_path / f"x.{extension}", iqduel.Frames(TONE.reshape(2, -1), sample_rate_hz=8e3)
    )
    assert_is_the_tone(iqduel.read(path, 128))


@pytest.mark.parametrize("extension", ["sigmf-meta", "sigmf", "npz", "mat"])
@pytest.mark.parametrize("count", [1, 30])
def test_labels_snrs_and_rate_survive_writing(tmp_path, extension, count):
    frames = iqduel.simulate("fixed", count, [0, 7.5])
    iqduel.write(path := tmp_path / f"x.{extension}", frames)
    for name, value in vars(iqduel.read(path)).items():
        assert np.array_equal(value, getattr(frames, name)), name


@pytest.mark.parametrize("extension", ["sigmf-meta", "sigmf"])
def test_the_sigmf_library_accepts_what_we_write(tmp_path, extension):
    frames = iqduel.simulate("fixed", 5)
    iqduel.write(path := tmp_path / f"x.{extension}", frames)
    theirs = sigmf.fromfile(str(path))
    theirs.validate()
    assert np.array_equal(theirs.read_samples(), frames.samples.ravel())


def test_headers_offsets_and_annotations(tmp_path):
    path = save_sigmf(
        tmp_path,
        facts={"core:offset": 1000},
        captures=[{"core:sample_start": 1000, "core:header_bytes": 5}],
        annotations=[
            {"core:sample_start": 1064, "core:sample_count": 70.0, "core:label": "inner"},
            {"core:sample_start": 1000, "core:sample_count": 200, "core:label": "outer"},
        ],
    )
    (tmp_path / "x.sigmf-data").write_bytes(b"hello" + TONE.tobytes())
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert_is_the_tone(frames := iqduel.read(path, 64))
    assert frames.labels.tolist() == ["outer", "inner", "outer", ""]

    with copy_of(iqduel.open_recording(path), copy := tmp_path / "y.sigmf-meta", overwrite=False):
        pass
    assert iqduel.read(copy, 64).labels.tolist() == frames.labels.tolist()


@pytest.mark.parametrize(
    ("facts", "sections", "cause"),
    [
        ({"core:sha512": "0" * 128}, {}, "checksum"),
        ({"core:datatype": "rf32_le"}, {}, "real-valued"),
        ({"core:num_channels": 2}, {}, "2 channels"),
        ({"core:trailing_bytes": 3}, {}, "truncated"),
        ({}, {"captures": [{"core:sample_start": 999}]}, "truncated"),
        ({}, {"captures": [{"core:sample_start": "0"}]}, "core:sample_start is '0'"),
        ({"core:sample_rate": "n/a"}, {}, "core:sample_rate is 'n/a'"),
        ({"core:dataset": "absent.bin"}, {}, "no sample data"),
    ],
)
def test_a_faulty_recording_names_its_fault(tmp_path, facts, sections, cause):
    with pytest.raises(iqduel.InvalidInput, match=cause):
        iqduel.read(save_sigmf(tmp_path, facts=facts, **sections), 128)


def test_a_recording_opens_by_its_name_as_text(tmp_path):
    assert iqduel.open_recording(str(save_sigmf(tmp_path))).sample_count == len(TONE)


def test_a_recording_shorter_than_a_frame(tmp_path):
    with pytest.raises(iqduel.InvalidInput, match="shorter than a frame: 256 samples"):
        iqduel.read(save_sigmf(tmp_path), 2000)


@given(
    st.binary(max_size=80),
    st.sampled_from(["wav", "sigmf", "sigmf-meta", "npz", "npy", "mat", "h5", "pkl"]),
)
def test_junk_is_refused_with_our_own_error(tmp_path_factory, junk, extension):
    (path := tmp_path_factory.mktemp("junk") / f"x.{extension}").write_bytes(
        b"RIFF0000WAVE" * (extension == "wav") + junk
    )
    with pytest.raises(iqduel.InvalidInput):
        iqduel.read(path, 128)


@given(st.sampled_from(["ci8", "cu8", "ci16", "cu16_be"]), st.binary(min_size=8, max_size=8))
def test_integers_round_trip_exactly(name, stored):
    sample_type = SampleType.named(name)
    assert sample_type.encode(sample_type.decode(stored)) == stored


@given(st.integers(0, 1000), st.floats(0.02, 3), st.floats(-30, 0))
def test_storing_never_enlarges_a_change_or_wraps_around(seed, amplitude, psr_db):
    ci8, (signal, noise) = (
        SampleType.named("ci8"),
        np.random.default_rng(seed).normal(size=(2, 3, 64, 2)) @ [1, 1j],
    )
    clean = ci8.as_stored(amplitude * signal)
    changed = (clean + amplitude * 10 ** (psr_db / 20) * noise).astype(np.complex64)
    stored = ci8.store_change(clean, changed)
    assert (measured_psr_db(clean, stored) <= measured_psr_db(clean, changed) + 1e-5).all()
    assert np.array_equal(ci8.as_stored(stored), stored)


def test_a_format_that_is_only_read_is_not_written(tmp_path):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file["iq"] = TONE
    with pytest.raises(iqduel.InvalidInput, match=r"only reads \.h5"):
        files_of(tmp_path / "y.h5", iqduel.open_recording(path))


def test_samples_past_full_scale_are_not_clipped_in_silence(tmp_path):
    with pytest.raises(iqduel.InvalidInput, match="holds up to 1"):
        iqduel.write(tmp_path / "x.cs16", 3 * TONE[None])
    assert not list(tmp_path.iterdir())


def test_an_existing_file_is_replaced_only_when_asked(tmp_path):
    (path := tmp_path / "x.npz").write_text("precious")
    with pytest.raises(iqduel.InvalidInput, match="exists"):
        iqduel.write(path, TONE[None])
    assert path.read_text() == "precious"
    path.chmod(0o600)
    iqduel.write(path, TONE[None], overwrite=True)
    assert path.stat().st_mode & 0o777 == 0o600
    assert_is_the_tone(iqduel.read(path))


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("dmr*meta", 81_600),
        ("0x0*meta", 1700),
        ("fsk.*", 67_912),
        ("home*", 117_396),
        ("*.cu8", 102_400),
        ("*.wav", 351_744),
    ],
)
def test_real_recordings_are_read_whole(data, pattern, count):
    assert iqduel.open_recording(next(data.glob(f"recordings/{pattern}"))).sample_count == count


def test_no_frame_spans_two_captures(data):
    recording = iqduel.open_recording(data / "recordings/0x0.sigmf-meta")
    assert [(start, len(frames)) for start, frames in recording.blocks(128, 99)] == [
        (100, 4),
        (700, 7),
    ]


def test_an_open_ended_annotation_stops_with_its_capture(tmp_path):
    notes = [{"core:sample_start": 64, "core:label": "A"}]
    path = save_sigmf(
        tmp_path, captures=[{"core:sample_start": x} for x in (0, 192)], annotations=notes
    )
    assert iqduel.read(path, 64).labels.tolist() == ["", "A", "A", ""]
