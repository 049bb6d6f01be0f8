"""A user's own model: trained or adopted, calibrated, then evaluated."""

import json
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest

import iqduel
from iqduel.evaluation.run import run_evaluation
from iqduel.evaluation.study import SMALL
from support import ROOT

VTCNN_CLASSES = "8PSK,AM-DSB,AM-SSB,BPSK,CPFSK,GFSK,PAM4,QAM16,QAM64,QPSK,WBFM"


def test_train_then_calibrate(cli, duel, store):
    def frames(seed, snr_db=12):
        return iqduel.simulate("fixed", 900, snr_db, seed, ["BPSK", "GFSK", "AM-DSB"])

    iqduel.write("train.npz", frames(1))
    iqduel.write("test.npz", frames(2))
    quick = ("--data", "train.npz", "--epochs", 20, "--guard-steps", 40)
    assert (
        "also training frames"
        in cli("train", "mine", *quick, "--test", "train.npz", fails=True).err
    )
    assert "bundled" in cli("train", "fixed-cnn", *quick, fails=True).err
    assert cli("train", "mine", *quick, "--test", "test.npz", "--json").json["test_accuracy"] > 0.9
    assert not list(store.glob(".checkpoints/*"))
    assert duel.screen(frames(2), "mine").flagged.mean() < 0.12

    iqduel.write("quiet.npz", frames(3, 8))
    printed = cli("calibrate", "mine", "--data", "quiet.npz", "--json").json
    assert printed["version"] == 2 and printed["held_out_frames"] == 225
    held_out = duel.screen(frames(3, 8)[-225:], "mine@1").flagged
    assert printed["false_alarm_rate_before"] == pytest.approx(held_out.mean(), abs=0.005)
    assert printed["false_alarm_rate_after"] < 0.1 < printed["detection_rate_after"]
    for used in ("train.npz", "quiet.npz"):
        iqduel.write(
            "louder.npz", (seen := iqduel.read(used)).with_samples(7 * seen.samples), overwrite=True
        )
        error = cli(
            "evaluate", "--model", "mine", "--data", "louder.npz", "-o", "report", fails=True
        ).err
        assert "was trained on 900 of these frames" in error
    assert duel.screen(frames(4, 8), "mine").flagged.mean() == pytest.approx(0.05, abs=0.03)


def test_a_class_name_stays_text_and_the_gate_fails(cli, fixed):
    names = ["<b>$x_$</b>", "=1+1"]
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((2, 128, 1)),
        keras.layers.Flatten(),
        keras.layers.Dense(2, activation="softmax"),
    ]
    keras.Sequential(layers).save("m.keras")
    cli("adopt", "odd", "m.keras", "--classes", ",".join(names), "--scale", "none")
    iqduel.write("set.npz", iqduel.Frames(fixed.samples, np.resize(names, len(fixed))))

    cli("classify", "set.npz", "--model", "odd", "--csv", "rows.csv")
    assert ",'=1+1," in Path("rows.csv").read_text() and ",=1+1" not in Path("rows.csv").read_text()
    assert "no guard" in cli("screen", "set.npz", "--model", "odd", fails=True).err

    error = cli(
        "evaluate",
        "--model",
        "odd",
        "--data",
        "set.npz",
        "-o",
        "report",
        "--fail-under",
        40,
        fails=True,
    ).err
    assert "is under 40%" in error
    page = Path("report/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x_$" in page and names[0] not in page and "Left out: guard" in page
    assert "http" not in page.replace("image/svg+xml", "").split("base64,")[0]


def test_a_report_replaces_no_figure_unasked(cli):
    Path("report/figures").mkdir(parents=True)
    Path("report/figures/roc.svg").write_text("retouched")
    assert "roc.svg exists" in cli("evaluate", "-m", "fixed-cnn", "-o", "report", fails=True).err
    assert Path("report/figures/roc.svg").read_text() == "retouched"


def test_a_report_resumes_repeats_and_matches_plain_calls(duel, fixed, tmp_path, monkeypatch):
    plan = replace(SMALL, attacked_frames=len(fixed), attacks=("fgsm", "pgd"), seed=3)
    first = run_evaluation(duel, ["fixed-cnn"], tmp_path / "a", plan, fixed).results

    def interrupt(step):
        if step.startswith("screening"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_evaluation(duel, ["fixed-cnn"], tmp_path / "b", plan, fixed, announce=interrupt)
    assert not (tmp_path / "b/report.html").exists()
    perturb, asked = iqduel.Duel.perturb, []
    monkeypatch.setattr(iqduel.Duel, "perturb", lambda *a, **k: asked.append(k) or perturb(*a, **k))
    run_evaluation(duel, ["fixed-cnn"], tmp_path / "b", plan, fixed)
    assert {options["attack"] for options in asked} == {"auto"}
    second = json.loads((tmp_path / "b/results.json").read_text())
    for section in ("clean", "digital", "guard", "against_guard", "breaking"):
        assert second[section] == first[section]

    frames = fixed[np.random.default_rng(3).permutation(len(fixed))]
    right = duel.classify(frames, "fixed-cnn").labels == frames.labels
    assert first["clean"]["accuracy"]["count"] == right.sum()
    for attack in ("noise", "fgsm", "pgd"):
        sent = duel.perturb(frames, "fixed-cnn", attack=attack, psr_db=-10, seed=3).samples
        right &= duel.classify(sent, "fixed-cnn").labels == frames.labels
    assert first["digital"]["worst_case"]["accuracy"]["count"] == right.sum()
    false_alarms = first["guard"]["policies"]["learned"]["false_alarms"]["count"]
    assert false_alarms == duel.screen(frames, "fixed-cnn").flagged.sum()


def test_a_third_party_model(cli, duel, store, data):
    frames = iqduel.read(data / "rml2016-04c/test.npz", snr_db=(10, 18))[::8]
    iqduel.write("some.npz", frames)
    path = data / "model/vtcnn.h5"
    adopt = (
        "adopt",
        "vtcnn",
        path,
        "--classes",
        VTCNN_CLASSES,
        "--data",
        "some.npz",
        "--guard-steps",
        0,
    )
    assert "--scale sum scores much better" in cli(*adopt, "--scale", "rms").err
    assert cli(*adopt, "--scale", "sum", "--json").json["warnings"] == [
        "the I row of the input has no effect on the model's output"
    ]

    scaled = frames.samples / np.abs(frames.samples).sum(axis=1, keepdims=True)
    theirs = keras.saving.load_model(path, compile=False)(
        np.stack([scaled.real, scaled.imag], axis=1)
    )
    assert duel.classify(frames, "vtcnn").probabilities == pytest.approx(
        np.asarray(theirs), abs=1e-3
    )
    assert duel.perturb(frames[::4], "vtcnn", attack="pgd").succeeded.mean() > 0.9
    shutil.rmtree(store / "vtcnn")


def test_auto_finds_the_scaling_that_a_model_was_trained_with(cli):
    frames = iqduel.simulate("fixed", 1500, 20, 1, ["BPSK", "GFSK", "QAM16"])
    iqduel.write("set.npz", frames)
    sizes = np.abs(frames.samples) / np.abs(frames.samples).max(axis=1, keepdims=True)
    # The mean magnitude under a peak of 1 tells a constant envelope from the rest.
    iq = keras.Input((128, 2))
    level = keras.ops.mean(keras.ops.sqrt(keras.ops.sum(iq * iq, axis=2)), axis=1, keepdims=True)
    original = keras.Model(iq, keras.layers.Dense(3)(level))
    means = np.array([sizes[frames.labels == name].mean() for name in ("BPSK", "GFSK", "QAM16")])
    original.set_weights([200 * means[None], -100 * means**2])
    original.save("m.keras")
    adopt = "adopt", "peaked", "m.keras", "--classes=BPSK,GFSK,QAM16"
    assert "give --scale" in cli(*adopt, fails=True).err
    assert cli(*adopt, "--data=set.npz", "--guard-steps=0", "--json").json["scale"] == "peak"
    cli("remove", "peaked", "--yes")


def test_the_guide_from_pytorch_to_a_report(cli, torch_python):
    guide = (ROOT / "docs/pytorch.md").read_text(encoding="utf-8")
    for language, text in re.findall(r"```(python|sh)\n(.*?)```", guide, re.DOTALL):
        if language == "python":
            subprocess.run([torch_python, "-c", text], check=True, capture_output=True)
        for line in text.replace("\\\n", "").splitlines() if language == "sh" else ():
            cli(*(word for word in shlex.split(line)[1:] if word != "--local"))
    found = iqduel.Evaluation.read("report")
    assert [each.model for each in found.ranking] == ["net-hard", "net"]
    assert found.clean_accuracy.value > 0.8 and found.differences[0].beyond_chance
