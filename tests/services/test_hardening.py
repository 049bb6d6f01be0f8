"""harden, train-guard and export, as a model's owner runs them."""

import subprocess
import sys

import keras
import numpy as np
import pytest

import iqduel
from iqduel.frames import to_iq
from support import IQDUEL

CLASSES = ["BPSK", "GFSK", "AM-DSB"]
LOAD_WITHOUT_IQDUEL = """
import sys, keras, numpy as np
network = keras.saving.load_model("out.keras")
np.save("logits.npy", network(np.load("input.npy")))
assert not [name for name in sys.modules if "iqduel" in name and "editable" not in name]
"""


def frames(seed, count=1500):
    return iqduel.simulate("fixed", count, 12, seed, CLASSES)


def exported_logits(cli, model, given):
    assert cli("export", model, "-o", "out.keras", "--json").json["input_shape"] == list(
        given.shape[1:]
    )
    np.save("input.npy", given)
    subprocess.run([sys.executable, "-c", LOAD_WITHOUT_IQDUEL], check=True)
    return np.load("logits.npy")


def test_an_adopted_model_is_hardened_guarded_and_handed_back(cli, duel):
    iqduel.write("train.npz", train := frames(1))
    iqduel.write("test.npz", test := frames(2, 150))
    keras.utils.set_random_seed(0)
    layers = keras.layers
    network = keras.Sequential(
        [
            keras.Input((2, 128)),
            layers.Permute((2, 1)),
            layers.Conv1D(24, 16, strides=4, activation="relu"),
            layers.Conv1D(24, 3, activation="relu"),
            layers.GlobalAveragePooling1D(),
            layers.Dense(3, activation="softmax"),
        ]
    )
    network.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    network.fit(to_iq(train.samples).mT, np.arange(len(train)) % 3, epochs=12, verbose=0)
    network.save("soft.keras")
    cli("adopt", "soft", "soft.keras", "--classes", ",".join(CLASSES), "--scale", "none")

    harden = ("harden", "soft", "--data", "train.npz", "--psr-db", -15, "--steps", 600)
    assert "another name" in cli(*harden, "--as", "soft", fails=True).err
    assert "also training" in cli(*harden, "--as", "hard", "--test", "train.npz", fails=True).err
    printed = cli(*harden, "--as", "hard", "--test", "test.npz", "--json").json
    for model, figures in (("soft", printed["before"]), ("hard", printed["after"])):
        right = duel.classify(test, model).labels == test.labels
        survived = ~duel.perturb(test, model, attack="auto", psr_db=-15).succeeded
        assert figures["clean"] == right.mean()
        assert figures["attacked"] == pytest.approx(survived.mean(), abs=0.02)
    assert printed["after"]["attacked"] > printed["before"]["attacked"] + 0.1
    assert duel.trained_on(train[:5], "hard").all() and duel.version("soft") == 1

    assert "no guard" in cli("screen", "test.npz", "--model", "hard", fails=True).err
    cli("train-guard", "hard", "--data", "train.npz", "--guard-steps", 60)
    assert duel.card("hard").has_witness and duel.screen(test, "hard").flagged.mean() < 0.15

    found = exported_logits(cli, "hard", to_iq(test.samples).mT)
    assert found == pytest.approx(duel.classify(test, "hard").logits, abs=1e-3)
    assert "exists" in cli("export", "hard", "-o", "out.keras", fails=True).err


def test_our_own_layers_are_exported_as_kerass(cli, duel, hop):
    found = exported_logits(cli, "hop-cldnn", to_iq(1e-4 * hop.samples))
    assert found == pytest.approx(duel.classify(hop, "hop-cldnn").logits, abs=1e-3)


def test_an_export_works_in_a_process_that_has_built_no_network(duel, store, tmp_path):
    path, frames = tmp_path / "general.keras", iqduel.simulate("general", 15, seed=1)
    subprocess.run([*IQDUEL, "export", "general-cnn", "-o", path, f"--store={store}"], check=True)
    found = np.asarray(keras.saving.load_model(path)(to_iq(frames.samples)))
    assert found == pytest.approx(duel.classify(frames, "general-cnn").logits, abs=1e-2)
