"""Changes to the store, as running services see them."""

import shutil

import numpy as np
import pytest

import iqduel
from captures import DIGITAL, wideband_capture
from iqduel_services.models.folder import load_model
from iqduel_services.models.publishing import publish
from iqduel_services.models.store import Store
from iqduel_services.models.store_editor import StoreEditor
from iqduel_services.models.version import BUNDLED
from iqduel_services.training import workflows
from networks import always
from support import eventually, under_load


@pytest.fixture
def name(request, stack, store):
    yield (chosen := request.node.originalname[:60])
    shutil.rmtree(store / chosen, ignore_errors=True)


@pytest.fixture
def add(store, name):
    return lambda model: publish(Store(store), name, model, "a test")


@pytest.fixture(scope="module")
def guarded():
    return load_model(BUNDLED / "fixed-cnn")


@pytest.fixture
def answers(duel, fixed):
    two = fixed.samples[:2]

    def ask(model):
        results = duel.classify(two, model), duel.perturb(two, model, attack="noise")
        (label,) = {label for result in results for label in result.labels}
        return label

    return ask


def test_each_version_answers_to_its_number(cli, duel, name, add, answers, fixed):
    for label in "abc":
        add(always(label))
    assert [answers(name + suffix) for suffix in ("", "@3", "@2")] == ["c", "c", "b"]
    for call in (duel.classify, duel.perturb, duel.screen):
        with pytest.raises(iqduel.NotFound, match=f"iqduel rollback {name} --to 1"):
            call(fixed, f"{name}@1")
        with pytest.raises(iqduel.NotFound, match="no version 9; it has 1, 2, 3"):
            call(fixed, f"{name}@9")

    iqduel.write("in.npz", fixed.samples[:2])
    for command in (("classify",), ("perturb", "-o", "out.npz", "--attack", "noise")):
        assert cli(*command, "in.npz", "-m", f"{name}@2", "--json").json["labels"] == ["b", "b"]
    (listed,) = (m for m in cli("models", "--json").json["models"] if m["name"] == name)
    assert [(v["state"], v["origin"]) for v in listed["versions"]] == [
        (state, "a test") for state in ("stored", "served", "current")
    ]


def test_rollback_and_remove_take_effect_at_once_under_load(cli, duel, name, add, answers, fixed):
    for label in "abc":
        add(always(label))

    def calls():
        duel.screen(fixed[:4], "fixed-cnn"), duel.perturb(fixed[:4], "fixed-cnn", attack="fgsm")
        return duel.classify(np.tile(fixed.samples, (6, 1)), "fixed-cnn")

    with under_load(calls) as others:
        with under_load(lambda: duel.classify(np.tile(fixed.samples, (6, 1)), name)) as own:
            for command, label in [
                (("rollback", name), "b"),
                (("rollback", name, "--to", 1), "a"),
                (("rollback", name, "--to", 3), "c"),
                (("remove", f"{name}@3", "--yes"), "a"),
            ]:
                answers(name)
                cli(*command)
                assert answers(name) == label
        assert f"delete {name}@1, {name}@2" in cli("remove", name, fails=True).err
        assert answers(name) == "a"
        assert cli("remove", name, "--yes", "--json").json["removed"] == [1, 2]
        for call in (duel.classify, duel.perturb, duel.screen):
            with pytest.raises(iqduel.NotFound, match="unknown model"):
                call(fixed, name)
    assert others and own and all(len(set(result.labels)) == 1 for result in own)


def test_an_open_call_gets_no_answer_from_removed_weights(store, duel, name, add, fixed):
    add(always("old"))
    doomed = add(always("removed"))
    duel.perturb(one := fixed.samples[:1], name, attack="cw")
    slow = {"attack": "cw", "steps": 1000, "search_steps": 20}
    with under_load(lambda: duel.perturb(one, name, **slow).labels[0]) as labels:
        StoreEditor(Store(store)).remove([doomed])
    assert set(labels) == {"old"}


def test_a_folder_deleted_by_hand_leaves_no_old_weights(store, name, add, answers):
    add(always("old"))
    assert answers(name) == "old"
    shutil.rmtree(store / name)
    assert add(always("new")).number == 2
    assert answers(name) == "new"


@pytest.mark.parametrize("file", ["assets.extra/card.json", "saved_model.pb"])
def test_a_damaged_version_gives_way_to_the_last_good_one(
    stack, store, duel, name, add, fixed, file
):
    add(always("good"))
    damaged = add(always("damaged")).folder
    (damaged / file).write_text("damaged")
    (foreign := store / "notes/2024").mkdir(parents=True, exist_ok=True)
    assert {"fixed-cnn", name} <= {info.name for info in duel.models()}
    assert duel.classify(fixed[:1], name).labels == ["good"]
    assert str(damaged) in stack.log and str(foreign) in stack.log


def test_a_guard_stream_outlasts_quick_publications(store, duel, name, add, guarded, fixed):
    first, editor = add(guarded), StoreEditor(Store(store))
    expected = duel.screen(fixed[:4], name).labels.tolist()
    with under_load(lambda: list(duel.screen_stream([fixed[:4]] * 20, name))) as streams:
        for _ in range(8):
            last = editor.add(name, lambda folder: shutil.copytree(first.folder, folder))
        count = len(streams)
        eventually(lambda: len(streams) > count + 3)
    assert all(block.labels.tolist() == expected for stream in streams for block in stream)
    assert duel.version(name) == last.number


def test_calibrate_publishes_nothing_over_a_newer_model(
    cli, monkeypatch, name, add, answers, guarded, fixed
):
    add(guarded)
    calibrated = workflows.calibrated
    monkeypatch.setattr(
        workflows, "calibrated", lambda *given: add(always("adopted")) and calibrated(*given)
    )
    iqduel.write("clean.npz", fixed)
    assert "nothing was published" in cli("calibrate", name, "--data", "clean.npz", fails=True).err
    assert answers(name) == "adopted"


def test_calibrating_from_bursts_holds_the_rate_on_other_bursts(cli, duel, name, add, guarded):
    """The guard starts out flagging all that it disputes, until calibration mends that."""
    learned = guarded.card.thresholds["learned"]
    strict = {**learned, "scores": (np.array(learned["scores"]) - 100).tolist()}
    add(guarded.with_card(thresholds={**guarded.card.thresholds, "learned": strict}))
    for seed in (1, 2):
        wideband_capture(DIGITAL * 8, (15, 25), seed)[0].tofile(f"{seed}.cf32")

    def flagged():
        """The share of frames, which are screened at half of the bursts' rate."""
        bursts = iqduel.judge_bursts(duel, "2.cf32", name, false_alarm=0.1)
        return np.mean([burst.flagged_share for burst in bursts])

    assert flagged() > 0.3
    assert 1600 < cli("calibrate", name, "--data", "1.cf32", "--json").json["frames"] < 4000
    assert 0.01 < flagged() < 0.12


@pytest.mark.parametrize("policy", ["learned", "paper"])
def test_calibrating_at_one_snr_leaves_the_others_alone(cli, duel, name, add, guarded, policy):
    first = add(guarded).number
    iqduel.write("strong.npz", iqduel.simulate("fixed", 600, 25, 31, ["BPSK", "QPSK"]))
    cli("calibrate", name, "--data", "strong.npz")

    def suspicion(frames):
        return [
            duel.screen(frames, f"{name}@{v}", policy=policy).scores["suspicion"]
            for v in (first, first + 1)
        ]

    before, after = suspicion(iqduel.simulate("fixed", 240, 5, 32))
    assert after == pytest.approx(before, abs=1e-3)
    before, after = suspicion(iqduel.simulate("fixed", 240, 25, 33, ["BPSK", "QPSK"]))
    assert np.mean(after != before) > 0.05 and np.mean(after > 0) < 0.1
