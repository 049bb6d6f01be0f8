"""A store that iqduel 0.1.0 wrote, opened by a package whose bundled models have changed since."""

import shutil
import tarfile

import numpy as np
import pytest

import iqduel
from iqduel_services.models.publishing import install_bundled
from iqduel_services.models.store import Store
from iqduel_services.models.version import BUNDLED
from support import Served


@pytest.fixture(scope="module")
def store(data, tmp_path_factory):
    with tarfile.open(data / "released/store.tar.xz") as archive:
        archive.extractall(root := tmp_path_factory.mktemp("released"), filter="data")
    package = tmp_path_factory.mktemp("upgrade")
    shutil.copytree(BUNDLED / "fixed-cnn", package / "fixed-cnn")
    with (package / "fixed-cnn/card.json").open("a") as card:
        card.write("\n")
    install_bundled(Store(root), package)
    return root


@pytest.fixture(scope="module")
def stack(store):
    with Served(store) as served:
        yield served


@pytest.fixture(scope="module")
def duel(stack):
    with stack.connect() as client:
        yield client


@pytest.fixture(scope="module")
def answers(data):
    return dict(np.load(data / "released/answers.npz"))


@pytest.mark.parametrize("model", ["trained", "adopted", "fixed-cnn", "fixed-cnn@2"])
def test_it_gives_its_recorded_answers(duel, answers, model):
    name, samples = model.partition("@")[0], answers["samples"]
    assert duel.classify(samples, model).logits == pytest.approx(
        answers[f"{name} logits"], abs=1e-3
    )
    assert duel.perturb(samples, model, attack="pgd").succeeded.mean() > 0.5
    if name != "adopted":
        assert duel.screen(samples, model).verdicts.tolist() == answers[f"{name} verdicts"].tolist()


def test_its_fingerprints_still_mark_its_training_frames(store, duel):
    """These words are a fingerprint that the store holds, as the signs of a frame's wiggles."""
    (known,) = np.load(store / "trained/1/assets.extra/seen.npy")[:1]
    wiggles = np.ones((124, 2))
    wiggles[:62:2] = np.where(known >> np.arange(62) & 1, 1, -1).reshape(31, 2)
    iq = np.r_[np.zeros((4, 2)), wiggles]
    for _ in range(4):
        iq = iq.cumsum(axis=0)
    frame = iq @ [1, 1j]
    assert duel.trained_on(np.stack([frame, -frame]), "trained").tolist() == [True, False]


def test_the_upgrade_waits_behind_the_calibration(cli, duel):
    listed = {m["name"]: m["versions"] for m in cli("models", "--json").json["models"]}
    assert [(v["origin"], v["state"]) for v in listed["fixed-cnn"][:3]] == [
        ("bundled", "served"),
        ("calibrated", "current"),
        ("bundled", "waiting"),
    ]
    assert listed["trained"][0]["origin"] == "trained"
    assert listed["adopted"][0]["origin"].startswith("adopted from")
    newest = listed["fixed-cnn"][-1]["version"]
    assert f"iqduel rollback fixed-cnn --to {newest}" in cli("models").out
    cli("rollback", "fixed-cnn", "--to", newest)
    assert duel.version("fixed-cnn") == newest
    cli("rollback", "fixed-cnn")
    assert duel.version("fixed-cnn") == 2


def test_its_guard_is_calibrated_as_it_is_and_can_get_a_witness(cli, duel):
    classes = duel.card("trained").classes
    iqduel.write("clean.npz", frames := iqduel.simulate("fixed", 600, 12, 5, classes))
    assert "run iqduel train-guard trained --data" in cli("models").out
    assert duel.perturb(frames[:8], "trained", against_guard=True, psr_db=-3).succeeded.any()
    cli("calibrate", "trained", "--data", "clean.npz")
    assert not duel.card("trained").has_witness
    assert duel.screen(frames, "trained").flagged.mean() == pytest.approx(0.05, abs=0.02)

    logits = duel.classify(frames, "trained").logits
    cli("train-guard", "trained", "--data", "clean.npz", "--guard-steps", 5)
    assert "train-guard trained" not in cli("models").out
    assert duel.classify(frames, "trained").logits == pytest.approx(logits, abs=1e-3)
