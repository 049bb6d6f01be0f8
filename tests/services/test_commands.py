import csv
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import sigmf

import iqduel
from iqduel.cli import printing
from iqduel.signals.baseband import white_noise
from support import IQDUEL, ROOT, measured_psr_db

FIXED = ("--model", "fixed-cnn")


def test_the_whole_loop_through_files(cli):
    hop = ("--model", "hop-cldnn", "--json")
    cli("simulate", "hop", "-o", "set.npz", "--count", 40)
    assert cli("classify", "set.npz", *hop).json["accuracy"] == 1
    assert (
        cli("perturb", "set.npz", "-o", "sent.sigmf-meta", "--attack", "pgd", *hop).json[
            "success_rate"
        ]
        > 0.9
    )
    assert cli("classify", "sent.sigmf-meta", *hop).json["accuracy"] < 0.1
    screened = cli("screen", "sent.sigmf-meta", "-o", "restored.sigmf-meta", *hop).json
    assert screened["accuracy"] > 0.7
    assert cli("classify", "restored.sigmf-meta", *hop).json["labels"] == screened["labels"]
    assert np.array_equal(iqduel.read("restored.sigmf-meta").labels, iqduel.read("set.npz").labels)
    assert "hop-lstm" in cli("models").out


@pytest.mark.parametrize("name", ["screened.npz", "screened.mat"])
def test_a_data_set_with_rejected_frames_can_be_classified(cli, duel, fixed, name):
    iqduel.write("sent.npz", duel.perturb(fixed, "fixed-cnn", attack="pgd", psr_db=-5).frames)
    screened = cli("screen", "sent.npz", "-o", name, *FIXED, "--json").json
    classified = cli("classify", name, *FIXED, "--json").json
    assert classified["labels"] == screened["labels"]
    assert classified["silent_frames"] == screened["verdict_counts"]["rejected"]

    iqduel.write("zeros.npz", iqduel.read(name))
    assert "all its samples are zero" in cli("classify", "zeros.npz", *FIXED, fails=True).err


def test_an_integer_recording_keeps_its_shape_and_the_report_is_of_what_was_stored(
    cli, duel, fixed
):
    loud = np.rint(fixed.samples[:20].view(np.float32) * 90).clip(-128, 127).astype(np.int8)
    loud[5] = 0
    stored = np.r_[loud.ravel(), np.int8([1, 2, 3, 4])]
    stored.tofile("in.cs8")
    report = cli(
        "perturb", "in.cs8", "-o", "out.cs8", "--attack", "pgd", "--psr-db", -25, *FIXED, "--json"
    ).json
    written = np.fromfile("out.cs8", np.int8)
    assert (
        len(written) == len(stored)
        and written[-4:].tolist() == [1, 2, 3, 4]
        and not written[1280:1536].any()
    )
    assert np.abs(written.astype(int) - stored).max() < 10

    before, after = (
        np.delete(iqduel.read(name, 128).samples, 5, axis=0) for name in ("in.cs8", "out.cs8")
    )
    assert report["psr_db"].pop(5) is None and report["succeeded"].pop(5) is False
    spent = [-np.inf if db is None else db for db in report["psr_db"]]  # JSON has no infinity.
    assert spent == pytest.approx(measured_psr_db(before, after), abs=1e-3)
    assert max(spent) <= -25 and np.isfinite(spent).mean() > 0.7
    fooled = duel.classify(before, "fixed-cnn").labels != duel.classify(after, "fixed-cnn").labels
    assert report["succeeded"] == fooled.tolist()

    cli(
        "screen",
        "out.cs8",
        "--frames",
        "--csv",
        "rows.csv",
        "--annotations",
        "notes.sigmf-meta",
        *FIXED,
    )
    rows = csv.DictReader(Path("rows.csv").read_text().splitlines())
    assert [row["sample_start"] for row in rows if row["verdict"] == "unscreened"] == [
        "640",
        "2560",
    ]
    sigmf.fromfile("notes.sigmf-meta").validate()
    assert iqduel.read("notes.sigmf-meta", 128).labels is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("perturb", "in.cf32", "-o", "in.cf32", "--overwrite"), "is the input"),
        (("perturb", "in.cf32", "-o", "taken.npz"), "exists"),
        (("perturb", "in.cf32", "-o", "out.xyz"), "does not say what format"),
        (("perturb", "in.cf32", "-o", "out.cf32", "--attack", "jsma"), "unknown attack"),
        (
            ("perturb", "in.cf32", "-o", "out.sigmf-meta", "--attack", "noise"),
            "frame 700: it holds NaN",
        ),
        (("screen", "in.cf32"), "sample 89,600 is NaN"),
        (("classify", "absent.npz"), "No such file"),
        (("classify", "in.cf32", "--wrong"), "No such option"),
    ],
)
def test_a_failure_is_one_line_and_leaves_nothing_behind(cli, arguments, cause):
    samples = white_noise(np.random.default_rng(0), (800, 128))
    samples[700] = np.nan
    samples.tofile("in.cf32")
    Path("taken.npz").touch()
    error = cli(*arguments, *FIXED, fails=True).err
    assert cause in error and error.count("\n") == 1
    assert sorted(os.listdir()) == ["in.cf32", "taken.npz"]


@pytest.mark.parametrize(
    "arguments",
    [
        ("classify", "in.cf32", "--frames", "--model"),
        ("perturb", "in.cf32", "-o", "out.cf32", "--model"),
        ("screen", "-", "--model"),
        ("calibrate", "--data", "in.cf32", "--frames"),
    ],
)
def test_every_command_refuses_another_sample_rate(cli, hop, arguments):
    hop.samples.tofile("in.cf32")
    error = cli(*arguments, "hop-cldnn", "--sample-rate", 80e3, fails=True).err
    assert "80000 S/s" in error and "40000 S/s" in error


def test_command_line_options_do_what_python_keywords_do(cli, duel, hop):
    iqduel.write("in.npz", hop[:2])
    cli(
        *[
            "perturb",
            "in.npz",
            "-o",
            "out.npz",
            "--model",
            "hop-cldnn",
            "--attack",
            "pgd",
            "--steps",
            "2",
            "--over-the-air",
        ],
        *[
            "--band-hz",
            "30000",
            "--filter-hz=-9000:15000",
            "--listener-snr-db",
            "3",
            "--ensemble",
            "hop-lstm",
        ],
    )
    channel = iqduel.Channel(snr_db=3, filter_hz=(-9000, 15000))
    options = {"band_hz": 30e3, "channel": channel, "ensemble": "hop-lstm", "over_the_air": True}
    sent = duel.perturb(hop[:2], "hop-cldnn", attack="pgd", steps=2, **options)
    assert iqduel.read("out.npz").samples == pytest.approx(sent.samples, abs=1e-4)


def test_a_hop_model_takes_the_whole_band(cli):
    frames = iqduel.simulate("hop", 6, 10, classes=["MFSK"]).samples.ravel()
    quiet = 0.316 * white_noise(np.random.default_rng(0), (9000,))
    np.r_[quiet, frames, quiet].tofile("in.cf32")
    (burst,) = cli("classify", "in.cf32", "--model", "hop-cldnn", "--json").json["bursts"]
    assert (burst["label"], burst["verdict"]) == ("MFSK", "clean")


def test_real_bursts(cli, data):
    rtl = next(data.glob("recordings/*.cu8"))
    burst = cli("classify", rtl, "--sample-rate", 2.4e6, *FIXED, "--json").json["bursts"][-1]
    assert burst["label"] in ("GFSK", "CPFSK")
    assert (burst["offset_hz"], burst["symbol_samples"]) == pytest.approx((275e3, 24), rel=0.06)
    (burst,) = cli("screen", data / "recordings/fsk.complex", *FIXED, "--json").json["bursts"]
    assert burst["label"] in ("GFSK", "CPFSK") or burst["verdict"] == "unfamiliar"


def test_a_chunked_wav_keeps_its_time_stamps(cli, data):
    wav = next(data.glob("recordings/*.wav"))
    cli("perturb", wav, "-o", "out.wav", "--attack", "noise", *FIXED)
    before, after = wav.read_bytes(), Path("out.wav").read_bytes()
    assert (
        len(after) == len(before)
        and after != before
        and after.count(b"kiwi") == before.count(b"kiwi")
    )


def test_a_live_pipe_returns_every_sample_in_order(stack, duel, fixed):
    samples = np.r_[fixed.samples.ravel(), np.zeros(128, np.complex64), np.complex64([1, 2j])]
    command = [*IQDUEL, "perturb", "-", "-o", "-", "--attack", "noise", *FIXED]
    done = subprocess.run(
        command,
        input=samples.tobytes(),
        capture_output=True,
        env=os.environ | stack.environment,
        check=True,
    )
    expected = np.r_[
        duel.perturb(fixed, "fixed-cnn", attack="noise").samples.ravel(), samples[-130:]
    ]
    assert np.frombuffer(done.stdout, np.complex64) == pytest.approx(expected, abs=1e-5)
    assert b"1 silent; 2 leftover samples" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("classifier", "--batch", 8),
        ("guard", "--stream"),
        ("perturbation", "--rate", 20, "--attack", "fgsm"),
    ],
)
def test_load(cli, arguments):
    figures = cli("load", *arguments, "--duration", 1, "--warm-up", 0.2, "--json").json
    assert figures["calls"] > 0 and figures["errors"] == {}
    assert 0 < figures["p50_ms"] <= figures["p95_ms"] <= figures["p99_ms"]


def test_load_shows_a_dash_where_nothing_was_refused(cli):
    row = cli("load", "classifier", "--duration", 0.2, "--warm-up", 0).out.splitlines()[1]
    assert row.split()[-2:] == ["-", "none"]


def test_load_notices_a_wrong_reply(cli, monkeypatch):
    monkeypatch.setattr("iqduel.load.workloads._screened", lambda _reply: (1, ["wrong"]))
    assert "WRONG_REPLY" in cli("load", "guard", "--duration", 0.3, "--warm-up", 0, fails=True).out


def test_the_examples(stack, tmp_path):
    def run(name):
        command = [sys.executable, ROOT / "clients/examples" / name]
        return subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | stack.environment, text=True
        )

    assert 0.5 < float(run("transmitter.py").split(" dB")[0].split()[-1]) <= 1
    assert int(run("receiver.py").split("%")[0].split()[-1]) < 30


def test_the_demo(stack, store):
    rows = json.loads(subprocess.check_output([*IQDUEL, "demo", "--json", f"--store={store}"]))
    assert rows["clean"]["accuracy"] > 0.97 and rows["noise"]["accuracy"] > 0.97
    assert rows["attacked"]["accuracy"] < 0.2 < rows["attacked"]["guarded_accuracy"]


def test_info_says_where_each_fact_came_from(cli, fixed):
    iqduel.write("set.mat", fixed)
    facts = cli("info", "set.mat", "--json").json
    assert (facts["frames"], facts["classes"]["QPSK"], facts["snrs_db"]) == (96, 8, [14])
    assert facts["origins"]["sample_rate_hz"] == "the array sample_rate_hz"
    Path("g001_433.92M_250k.cu8").write_bytes(bytes(501))
    printed = cli("info", "g001_433.92M_250k.cu8", "--sample-rate=1e6")
    assert re.search(
        r"sample rate hz +1,000,000 +the option.*\ncentre hz +433,920,000 +the name", printed.out
    )


def test_rejected_frames_read_back_from_a_npy_file(cli, fixed):
    iqduel.write("x.npy", fixed.samples * (np.arange(96) > 1)[:, None])
    assert cli("classify", "x.npy", "-m", "fixed-cnn", "--json").json["silent_frames"] == 2


def test_control_characters_in_an_error_stay_text(cli):
    told = cli("info", "a\x1b[2Jb.cf32", fails=True).err
    assert "a\\x1b[2Jb" in told and "\x1b" not in told


def test_with_json_an_error_is_json(cli):
    failed = cli("info", "missing.cf32", "--json", fails=True)
    assert not failed.out and "missing.cf32" in json.loads(failed.err)["error"]


def test_the_version(cli):
    stated = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version").out == f"iqduel {stated}\n"


def test_the_options_of_perturb_stand_under_headings(cli):
    sections = {x.partition(":")[0]: x for x in cli("perturb", "--help").out.split("\n\n")}
    assert "--psr-db" in sections["The budget"] and "--neighbours" in sections["AWFGS"]
    assert "--whole-band" in sections["Over the air"] and "--model" in sections["Options"]


def test_redirected_progress_is_told_in_lines(capsys, monkeypatch):
    monkeypatch.setattr(printing, "_LINE_EVERY_S", 0)
    with printing.progress_bar("training") as advance:
        advance(1, 4)
    assert capsys.readouterr() == ("", "iqduel: training: 25%\n")


def test_load_times_the_refusals_of_an_overloaded_service(cli):
    flood = "--batch", 64, "--attack", "mi-fgsm", "--concurrency", 64, "--warm-up", 0
    figures = cli("load", "perturbation", *flood, "--duration", 1, "--json").json
    assert list(figures["errors"]) == ["UNAVAILABLE"] and figures["refusal_p99_ms"] > 0
