import io
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sigmf

import iqduel
from captures import wideband_capture
from iqduel import pipeline
from iqduel.files.sample_types import RTL_SDR
from iqduel.files.writing import as_recording
from iqduel.signals import general
from iqduel.signals.band import any_band
from iqduel.signals.baseband import white_noise
from support import IQDUEL

MODEL = "general-cnn"
FLAGGED = ("restored", "rejected")


def judged(duel, samples, **options):
    recording = as_recording(iqduel.Frames(samples[None], sample_rate_hz=1e6))
    return list(iqduel.judge_bursts(duel, recording, **options))


def by_sent(duel, labels, bands):
    rng = np.random.default_rng(5)
    for _ in range(bands):
        samples, sent = any_band(rng, labels, rng.uniform(12, 25, len(labels)))
        for burst in judged(duel, samples):
            middle = burst.sample_start + burst.sample_count / 2
            yield burst, [each.label for each in sent if each.start <= middle][-1]


def test_bursts_of_every_class_are_named_and_seldom_flagged(duel):
    found = list(by_sent(duel, general.CLASSES, 20))
    assert np.mean([burst.label == sent for burst, sent in found]) > 0.85
    assert np.mean([burst.verdict in FLAGGED for burst, _ in found]) < 0.02
    assert {burst.symbol_rate_hz for burst, _ in found if burst.label in ("FM", "noise")} == {None}


def test_a_signal_of_no_known_class_is_unfamiliar_and_no_attack(duel):
    verdicts = np.array([burst.verdict for burst, _ in by_sent(duel, [general.UNKNOWN] * 15, 4)])
    assert np.mean(verdicts == "unfamiliar") > 0.7
    assert np.isin(verdicts, FLAGGED).mean() < 0.05


def test_real_recordings_are_named(duel, data):
    right, flagged = [], []
    for name, facts in json.loads((data / "off-air/labels.json").read_text()).items():
        recording = iqduel.open_recording(
            data / "off-air" / name, sample_rate_hz=facts.get("sample_rate_hz")
        )
        bursts = [b for b in iqduel.judge_bursts(duel, recording) if b.label != "carrier"]
        assert len(bursts) == {"pwm": 3, "two_participants": 18, "wsp": 3}.get(
            name.split(".")[0], len(bursts)
        )
        right.append(max(bursts, key=lambda b: b.sample_count).label == facts["modulation"])
        flagged += [burst.verdict in FLAGGED for burst in bursts]
        if stated := facts.get("symbol_rate_hz"):
            assert bursts[0].symbol_rate_hz == pytest.approx(stated, rel=0.01)
    assert sum(right) >= 11 and not any(flagged)


def test_an_attacked_burst_is_flagged_and_only_it_is_changed(cli, duel):
    samples, truth = wideband_capture(["BPSK", "QPSK", "GFSK"], (22, 28), seed=1)
    (tuner,) = judged(duel, samples)[1].tuners
    own = samples[tuner.box.start : tuner.box.end]
    frames = tuner.down(own)
    own += tuner.up(duel.perturb(frames, MODEL, attack="pgd").samples - frames)
    iqduel.write("in.sigmf-meta", iqduel.Frames(samples[None], sample_rate_hz=1e6))
    meta = json.loads(Path("in.sigmf-meta").read_text())
    del meta["global"]["iqduel:frame_length"]
    meta["captures"][0]["core:frequency"] = 433e6
    Path("in.sigmf-meta").write_text(json.dumps(meta))

    outputs = "-o", "out.sigmf-meta", "--picture", "bursts.png"
    first, attacked, last = cli("screen", "in.sigmf-meta", *outputs, "--json").json["bursts"]
    assert [(b["label"], b["verdict"]) for b in (first, last)] == [
        ("BPSK", "clean"),
        ("2FSK", "clean"),
    ]
    assert attacked["verdict"] in FLAGGED and attacked["label"] in ("", "QPSK")
    assert first["confidence"] > 0.9
    assert first["symbol_rate_hz"] == pytest.approx(1e6 / truth[0].symbol_samples, rel=0.01)
    changed = np.flatnonzero(np.fromfile("out.sigmf-data", np.complex64) != samples)
    assert truth[0].start + truth[0].count < changed.min() and changed.max() < truth[2].start
    note = sigmf.fromfile("out.sigmf-meta").get_annotations()[0]
    centre = (note["core:freq_lower_edge"] + note["core:freq_upper_edge"]) / 2
    assert centre == pytest.approx(433e6 + truth[0].offset * 1e6, abs=2000)
    assert Path("bursts.png").read_bytes().startswith(b"\x89PNG")


def test_frames_have_no_default_model_and_a_rate_has_limits(cli, fixed):
    iqduel.write("frames.npz", fixed)
    assert "give --model" in cli("classify", "frames.npz", fails=True).err
    assert "no bursts" in cli("screen", "frames.npz", "--bursts", fails=True).err
    fixed.samples.tofile("in.cf32")
    assert "for bursts" in cli("screen", "in.cf32", "--false-alarm", 1e-5, fails=True).err


def test_live_bursts_are_printed_as_they_end(stack):
    samples, truth = wideband_capture(["BPSK", "GFSK"], (20, 25), seed=2)
    quiet = white_noise(np.random.default_rng(0), (600_000,))
    command = [*IQDUEL, "screen", "-", "--format=cu8", "--sample-rate=2.4e6", "--bursts", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | stack.environment, **pipes) as process:
        process.stdin.write(RTL_SDR.encode(np.r_[quiet, samples, quiet] / 30) + b"\x80")
        process.stdin.flush()
        with ThreadPoolExecutor(1) as pool, process.stdin:  # Both come while the pipe is open.
            lines = pool.submit(lambda: [process.stdout.readline() for _ in truth]).result(60)
        assert process.stdout.read() == b""
    assert process.returncode == 0
    records = list(map(json.loads, lines))
    assert [(r["label"], r["ongoing"]) for r in records] == [("BPSK", False), ("2FSK", False)]
    assert [r["sample_start"] - 600_000 for r in records] == pytest.approx(
        [t.start for t in truth], abs=100
    )


def endless(seconds):
    rng = np.random.default_rng(0)
    fsk = np.exp(1j * np.cumsum(rng.choice([0.3, 0.6], 2400 * seconds).repeat(20)))
    return (fsk + 0.1 * white_noise(rng, fsk.shape)).astype(np.complex64).tobytes()


def test_a_signal_that_never_ends_is_reported_at_intervals(duel):
    *earlier, last = pipeline.live_bursts(duel, io.BytesIO(endless(20)), sample_rate_hz=48e3)
    assert len(earlier) >= 3 and all(burst.ongoing for burst in earlier) and not last.ongoing
    assert {burst.label for burst in (*earlier, last)} == {"2FSK"}
    assert sum(burst.duration_s for burst in (*earlier, last)) == pytest.approx(20, abs=0.05)


def test_falling_behind_is_told_with_what_was_skipped(duel):
    class Receiver(io.BytesIO):
        def read(self, size):
            time.sleep(0.6 * size / 8 / 960e3)
            return super().read(size)

    keyed = np.frombuffer(endless(100), np.complex64) * (np.arange(4_800_000) % 40_000 < 20_000)
    notices, heard_s, receiver = [], 0, Receiver(keyed.tobytes())
    for burst in pipeline.live_bursts(duel, receiver, sample_rate_hz=960e3, notify=notices.append):
        heard_s += burst.duration_s
        while receiver.tell() < keyed.nbytes:
            time.sleep(0.05)
    skipped_s = sum(float(notice.split()[4]) for notice in notices if "cannot keep up" in notice)
    assert skipped_s > 1 and 2 * heard_s + skipped_s == pytest.approx(5, abs=0.1)


def test_a_simulated_capture_is_searched_for_its_bursts(cli):
    sent = cli(
        "simulate",
        "capture",
        "-o",
        "c.sigmf-meta",
        "--classes=2FSK,BPSK",
        "--count=3",
        "--snr-db=20",
        "--json",
    )
    found = cli("classify", "c.sigmf-meta", "--json").json["bursts"]
    assert [burst["label"] for burst in found] == sent.json["bursts"] == ["2FSK", "BPSK", "2FSK"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--snr-db=none", "needs an SNR"),
        ("--classes=PAM4", "unknown class 'PAM4'"),
        ("--count=0", "1 to 10,000 bursts"),
        ("--baseband", "takes only"),
    ],
)
def test_what_a_simulated_capture_refuses(cli, option, cause):
    assert cause in cli("simulate", "capture", "-o", "c.cf32", option, fails=True).err
