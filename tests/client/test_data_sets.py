import os
import pickle
from collections import OrderedDict, defaultdict

import h5py
import numpy as np
import pytest
import scipy.io

import iqduel
from fuzz import save_v73
from iqduel.files.reading import all_frames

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


NAMES, NUMBERS = ["BPSK", "QPSK", "GFSK"], np.arange(12) % 3
PAIRS = list(zip(FRAMES.labels.tolist(), FRAMES.snr_db.astype(int).tolist(), strict=True))


def save(path, arrays):
    if path.name == "v73.mat":
        save_v73(path, **arrays)
    elif path.suffix == ".mat":
        scipy.io.savemat(path, arrays)
    elif path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".pkl":
        path.write_bytes(pickle.dumps(arrays, 2))
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def cells(values):
    (array := np.empty(len(values), object))[:] = list(values)
    return array


@pytest.mark.parametrize(
    ("name", "arrays", "class_names"),
    [
        ("x.npz", {"X": ROWS, "lbl": PAIRS, "mods": sorted(NAMES), "snrs": [0, 10]}, None),
        ("x.npz", {"testX": ROWS, "y_test": np.c_[NUMBERS, FRAMES.snr_db]}, NAMES),
        ("x.npz", {"X": ROWS, "y": NUMBERS, "classes": NAMES, "SNR": FRAMES.snr_db}, None),
        ("x.npz", {"I": ROWS[:, 0], "Q": ROWS[:, 1], "labels": np.array(PAIRS, object)}, None),
        ("x.h5", {"a/b/X": ROWS, "a/b/Y": np.eye(3)[NUMBERS], "a/b/Z": FRAMES.snr_db}, NAMES),
        ("x.pkl", OrderedDict(X=list(ROWS), lbl=PAIRS), None),
        ("x.mat", {"X": FRAMES.samples.T, "Y": NUMBERS + 1.0, "snr": FRAMES.snr_db}, NAMES),
        ("x.mat", {"X": ROWS.T[:, None], "Y": np.eye(3)[NUMBERS].T, "Z": FRAMES.snr_db}, NAMES),
        (
            "x.mat",
            {"s": {"iq": cells(FRAMES.samples), "mod": cells(FRAMES.labels), "snr": FRAMES.snr_db}},
            None,
        ),
        (
            "x.mat",
            {
                "s": cells(
                    [
                        {"iq": x, "label": y, "snr": z}
                        for x, (y, z) in zip(FRAMES.samples, PAIRS, strict=True)
                    ]
                )
            },
            None,
        ),
        ("v73.mat", {"X": FRAMES.samples.T, "Y": NUMBERS + 1, "snr": FRAMES.snr_db}, NAMES),
        ("v73.mat", {"s": {"X": ROWS, "labels": FRAMES.labels.tolist(), "Z": FRAMES.snr_db}}, None),
        (
            "v73.mat",
            {"frames": list(FRAMES.samples), "mods": FRAMES.labels.tolist(), "Z": FRAMES.snr_db},
            None,
        ),
    ],
)
def test_notebooks_and_matlabs_data_sets(tmp_path, name, arrays, class_names):
    frames = iqduel.read(save(tmp_path / name, arrays), class_names=class_names)
    for column in ("samples", "labels", "snr_db"):
        assert np.array_equal(getattr(frames, column), getattr(FRAMES, column)), column


def test_a_default_dictionary_of_lists(tmp_path):
    groups = defaultdict(list, {(b"QPSK", "4"): list(ROWS)})
    frames = iqduel.read(save(tmp_path / "x.pkl", groups))
    assert (frames.labels[0], frames.snr_db[0]) == ("QPSK", 4) and len(frames) == 12


@pytest.mark.parametrize("name", ["x.npz", "x.mat", "v73.mat", "x.h5"])
@pytest.mark.parametrize("layout", ["column", "two columns", "two rows", "two arrays"])
def test_one_recording_in_any_array(tmp_path, name, layout):
    run = FRAMES.samples.reshape(-1, 1)
    arrays = {
        "column": {"Y": run},
        "two columns": {"data": run.view("f4")},
        "two rows": {"data": run.view("f4").T},
        "two arrays": {"i": run.real, "q": run.imag},
    }[layout]
    recording = iqduel.open_recording(save(tmp_path / name, arrays | {"Fs": 9e3}))
    assert np.array_equal(all_frames(recording, 128).samples, FRAMES.samples)
    assert (recording.sample_rate_hz, recording.frame_length) == (9e3, None)


SQUARE = np.resize(FRAMES.samples, (128, 128))


@pytest.mark.parametrize(
    ("name", "arrays", "cause", "option", "samples", "labels"),
    [
        ("x.mat", {"X": SQUARE.T}, "square.*--frames-in", {"frames_in": "columns"}, SQUARE, None),
        (
            "v73.mat",
            {"X": SQUARE[:40]},
            "40 by 128.*--frames-in",
            {"frames_in": "rows"},
            SQUARE[:40],
            None,
        ),
        (
            "x.mat",
            {"X": ROWS, "Y": NUMBERS % 2 + 1},
            "--labels-from",
            {"labels_from": 1},
            FRAMES.samples,
            {"BPSK", "QPSK"},
        ),
        (
            "x.npz",
            {"X_train": -ROWS, "y_train": NUMBERS, "X_test": ROWS, "y_test": 0 * NUMBERS},
            r"\(X_train, X_test\).*--part",
            {"part": "test"},
            FRAMES.samples,
            {"BPSK"},
        ),
        (
            "x.h5",
            {"a/X": -ROWS, "a/Y": NUMBERS, "b/X": ROWS},
            "a/X, b/X",
            {"part": "b/X"},
            FRAMES.samples,
            None,
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    tmp_path, name, arrays, cause, option, samples, labels
):
    with pytest.raises(iqduel.InvalidInput, match=cause):
        iqduel.read(path := save(tmp_path / name, arrays), class_names=NAMES)
    frames = iqduel.read(path, class_names=NAMES, **option)
    assert np.array_equal(frames.samples, samples)
    assert labels == (None if frames.labels is None else set(frames.labels))


def test_only_matlabs_frames_are_turned_to_fit_a_length(tmp_path):
    assert np.array_equal(
        iqduel.read(save(tmp_path / "x.mat", {"X": SQUARE[:40].T}), 128).samples, SQUARE[:40]
    )
    with pytest.raises(iqduel.InvalidInput, match="have 40 samples, and 128 are needed"):
        iqduel.read(save(tmp_path / "x.npz", {"X": SQUARE[:40].T}), 128)


@pytest.mark.parametrize("labels", [NUMBERS / 2, np.zeros((12, 3)), np.full(12, np.nan)])
def test_no_label_is_invented(tmp_path, labels):
    with pytest.raises(iqduel.InvalidInput, match="its labels"):
        iqduel.read(save(tmp_path / "x.npz", {"X": ROWS, "Y": labels}))
