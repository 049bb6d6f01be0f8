import os
import pickle

import h5py
import numpy as np
import pytest
import scipy.io

import iqduel

FRAMES = iqduel.simulate("fixed", 12, [0, 10], classes=["BPSK", "QPSK", "GFSK"])
ROWS = np.stack([FRAMES.samples.real, FRAMES.samples.imag], axis=1)


@pytest.mark.parametrize(
    "stored", [FRAMES.samples, ROWS, ROWS.transpose(0, 2, 1), ROWS[..., None], ROWS[:, None]]
)
def test_every_layout_gives_the_same_frames(tmp_path, stored):
    np.save(tmp_path / "x.npy", stored)
    np.savez(tmp_path / "x.npz", X=stored)
    scipy.io.savemat(tmp_path / "x.mat", {"anything": stored})
    for path in tmp_path.iterdir():
        assert np.array_equal(iqduel.read(path).samples, FRAMES.samples)


@pytest.mark.parametrize("extension", ["npy", "mat"])
def test_one_complex_vector_is_a_recording(tmp_path, extension):
    np.save(tmp_path / "x.npy", FRAMES.samples.ravel().astype(complex))
    scipy.io.savemat(tmp_path / "x.mat", {"iq": FRAMES.samples.reshape(-1, 1)})
    assert np.array_equal(iqduel.read(tmp_path / f"x.{extension}", 128).samples, FRAMES.samples)


@pytest.mark.parametrize("shape", [(5, 2, 2), (5, 256), (5, 3, 128)])
def test_an_ambiguous_layout_is_refused(tmp_path, shape):
    np.save(tmp_path / "x.npy", np.ones(shape))
    with pytest.raises(iqduel.InvalidInput, match="ambiguous layout"):
        iqduel.read(tmp_path / "x.npy")


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_radioml_pickle(tmp_path, protocol):
    groups = {("QPSK", -2): ROWS[:4], ("BPSK", 8): ROWS[4:]}
    (path := tmp_path / "x.pkl").write_bytes(pickle.dumps(groups, protocol))
    frames = iqduel.read(path, classes=["qpsk"])
    assert np.array_equal(frames.samples, FRAMES.samples[:4])
    assert (frames.labels.tolist(), frames.snr_db.tolist()) == (["QPSK"] * 4, [-2] * 4)


def test_a_pickle_cannot_name_another_object(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (path := tmp_path / "x.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(iqduel.InvalidInput, match="mkdir, and only arrays are allowed"):
        iqduel.read(path)
    assert not (tmp_path / "made").exists()


def test_radioml_hdf5_by_class_and_snr(tmp_path):
    with h5py.File(path := tmp_path / "x.hdf5", "w") as file:
        file["X"], file["Y"] = ROWS.transpose(0, 2, 1), np.eye(3)[np.arange(12) % 3]
        file["Z"] = FRAMES.snr_db[:, None]
    frames = iqduel.read(
        path, class_names=["BPSK", "QPSK", "GFSK"], classes=["GFSK"], snr_db=(5, 20)
    )
    assert np.array_equal(frames.samples, FRAMES.samples[[5, 11]])
    with pytest.raises(iqduel.InvalidInput, match="2 class names were given"):
        iqduel.read(path, class_names=["BPSK", "QPSK"])


def test_labels_must_match_the_frames(tmp_path):
    np.savez(path := tmp_path / "x.npz", X=ROWS, y=["a", "b"])
    with pytest.raises(iqduel.InvalidInput, match="12 frames along its first axis, but 2 labels"):
        iqduel.read(path)
