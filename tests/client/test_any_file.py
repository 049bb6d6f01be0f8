"""What holds for every format: names, compression, limits, damage, and reading back."""

import bz2
import gzip
import json
import lzma
import pickle
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

import iqduel
from fuzz import check_damaged, seed_files
from iqduel.files import limits
from iqduel.files.frame_sink import sink_for
from iqduel.files.names import facts_in
from iqduel.files.reading import all_frames
from iqduel.files.table import FORMATS
from iqduel.scratch import Scratch

WRITTEN = [each.suffixes[0] for each in FORMATS if each.write] + ["cs16", "cu8"]
FRAMES = iqduel.simulate("fixed", 6, [0, 10])


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return seed_files(tmp_path_factory.mktemp("seeds"))


@pytest.mark.parametrize(
    ("name", "rate", "centre"),
    [
        ("g012_868.3M_1024k.cu8", 1024e3, 868.3e6),
        ("remote_315M_250k.cs16.gz", 250e3, 315e6),
        ("door_433.92MHz_2.048Msps.cu8", 2.048e6, 433.92e6),
        ("gqrx_20240102_030405_145800000_1800000_fc.raw", 1.8e6, 145.8e6),
        ("HackRF-20200101_120000-433_920MHz-2_4MSps-2MHz.complex16s", 2.4e6, 433.92e6),
        ("SDRSharp_20200101_120000Z_7100000Hz_IQ.wav", None, 7.1e6),
        ("first_10k.cf32", None, None),
        ("take_2_4Msps.cf32", None, None),
    ],
)
def test_recorders_names(name, rate, centre):
    assert facts_in(name)[:2] == (rate, centre)


def test_an_option_wins_over_a_name_and_half_a_sample_is_noted(tmp_path):
    (path := tmp_path / "g001_433.92M_250k.cu8").write_bytes(bytes(257))
    with pytest.warns(iqduel.FileWarning, match="last 1 byte"):
        recording = iqduel.open_recording(path, sample_rate_hz=1e6, centre_hz=5)
    assert (recording.sample_rate_hz, recording.centres_hz, recording.sample_count) == (
        1e6,
        [5],
        128,
    )
    with pytest.raises(iqduel.InvalidInput, match="read back wrongly"):
        iqduel.write(tmp_path / "g002_433.92M_250k.cf32", FRAMES)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
@pytest.mark.parametrize("name", ["x.npz", "x.sigmf", "x.cf32"])
def test_any_format_may_be_compressed(tmp_path, name, suffix, module):
    iqduel.write(tmp_path / name, FRAMES)
    (path := tmp_path / f"{name}.{suffix}").write_bytes(
        packed := module.compress((tmp_path / name).read_bytes())
    )
    assert np.array_equal(iqduel.read(path, 128).samples, FRAMES.samples)
    path.write_bytes(packed[: len(packed) // 2])
    with pytest.raises(iqduel.InvalidInput, match="truncated"):
        iqduel.read(path, 128)


def test_a_file_that_expands_too_far_is_refused(tmp_path, monkeypatch):

    monkeypatch.setattr(limits, "_ALWAYS_ALLOWED", 1 << 20)
    zeros = np.zeros((2000, 128), np.complex64)
    np.savez_compressed(tmp_path / "x.npz", X=zeros)
    scipy.io.savemat(tmp_path / "x.mat", {"X": zeros}, do_compression=True)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("X", zeros.shape, zeros.dtype)
    for suffix, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
        (tmp_path / f"x.cf32.{suffix}").write_bytes(module.compress(zeros.tobytes()))
    with zipfile.ZipFile(tmp_path / "x.sigmf.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.sigmf-data", zeros.tobytes())
    (tmp_path / "x.pkl").write_bytes(pickle.dumps({"X": [zeros[0]] * 2000}))
    for path in tmp_path.iterdir():
        with pytest.raises(iqduel.InvalidInput, match="expands to more than"):
            iqduel.read(path, 128)


def test_sigmf_in_capitals_in_a_zip_and_in_a_collection(tmp_path):
    for name, frames in (("a", FRAMES), ("b", FRAMES[:2])):
        iqduel.write(tmp_path / f"{name}.sigmf-meta", frames)
    with zipfile.ZipFile(tmp_path / "both.SigMF.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(tmp_path.glob("?.sigmf-*")):
            archive.write(path, f"both/{path.name.upper()}")
            path.rename(tmp_path / path.name.upper())
    streams = {"collection": {"core:streams": [{"name": "a"}, {"name": "b"}]}}
    (tmp_path / "both.sigmf-collection").write_text(json.dumps(streams))
    assert iqduel.read(tmp_path / "A.SIGMF-META").labels.tolist() == FRAMES.labels.tolist()
    for name in ("both.SigMF.zip", "both.sigmf-collection"):
        with pytest.raises(
            iqduel.InvalidInput, match=r"2 recordings \(a, b\); choose one with --part"
        ):
            iqduel.read(tmp_path / name)
        assert np.array_equal(iqduel.read(tmp_path / name, part="b").samples, FRAMES.samples[:2])


@settings(max_examples=250)
@given(st.data(), st.sampled_from(WRITTEN))
def test_every_output_reads_back_from_every_input(seeds, tmp_path_factory, data, suffix):
    source = iqduel.open_file(data.draw(st.sampled_from(seeds)), sample_rate_hz=8e3).fitted(32)
    path, given = tmp_path_factory.mktemp("out") / f"x.{suffix}", all_frames(source, 32)
    with sink_for(source, path, overwrite=False) as sink:
        for start, frames in source.blocks(32, 3):
            sink.put(start, frames, -frames.samples)
    back = iqduel.read(path, 32)
    assert back.samples == pytest.approx(-given.samples, abs=0.012)
    holds_labels = suffix in ("sigmf-meta", "sigmf", "npz", "mat")
    assert back.sample_rate_hz == (8e3 if holds_labels or suffix == "wav" else None)
    for own, other in ((given.labels, back.labels), (given.snr_db, back.snr_db)):
        assert not holds_labels or own is None or np.array_equal(own, other, own.dtype.kind == "f")


@given(
    st.sampled_from([1, 2, 32, 33]),
    st.sampled_from([2, 32, 33]),
    st.sampled_from(["mat", "npz", "npy", "sigmf"]),
    st.booleans(),
)
def test_what_iqduel_wrote_is_never_ambiguous(tmp_path_factory, count, length, suffix, is_labelled):
    samples = np.arange(count * length).reshape(count, length) + 1j
    labels = np.resize(["0", "a b"], count) if is_labelled else None
    iqduel.write(
        path := tmp_path_factory.mktemp("own") / f"x.{suffix}", iqduel.Frames(samples, labels)
    )
    back = iqduel.read(path)
    assert np.array_equal(back.samples, samples) and (
        suffix == "npy" or np.array_equal(back.labels, labels)
    )


def test_damaged_files_give_only_results_and_our_errors(seeds, tmp_path):
    outcomes = [check_damaged(seeds, seed, tmp_path) for seed in range(600)]
    assert 0.1 < np.mean(outcomes) < 0.9


def test_an_archive_with_an_absurd_size_or_name_is_refused(seeds, tmp_path):
    assert not any(check_damaged(seeds, seed, tmp_path) for seed in (18460, 80074))


def test_a_killed_process_leaves_no_folder_past_the_next_run(tmp_path):
    program = "import os, pathlib, iqduel.scratch as s; x = s.Scratch(pathlib.Path()); os._exit(1)"
    kept = Scratch(tmp_path)
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=False)
    assert len(list(tmp_path.iterdir())) == 2
    Scratch(tmp_path).close()
    assert list(tmp_path.iterdir()) == [kept.path]
