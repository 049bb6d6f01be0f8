"""What the commands do, from Python."""

import io
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import iqduel
from captures import wideband_capture
from iqduel import pipeline
from support import IQDUEL

MODEL = "fixed-cnn"


def test_a_file_gives_what_its_frames_give(duel, fixed, tmp_path):
    np.r_[fixed.samples.ravel(), np.complex64([1j])].tofile(clean := tmp_path / "in.cf32")
    steps = []
    sent = pipeline.perturb(
        duel, str(clean), MODEL, tmp_path / "sent.npz", attack="fgsm",
        progress=lambda *step: steps.append(step),
    )  # fmt: skip
    expected = duel.perturb(fixed.samples, MODEL, attack="fgsm")
    assert sent.labels.tolist() == expected.labels.tolist()
    assert (sent.dropped_samples, steps[-1]) == (1, (len(fixed), len(fixed)))

    outputs = pipeline.Outputs(tmp_path / "restored.npz", csv=tmp_path / "rows.csv")
    screened = pipeline.screen(duel, tmp_path / "sent.npz", MODEL, outputs, false_alarm=0.1)
    direct = duel.screen(expected.samples, MODEL, false_alarm=0.1)
    assert screened.verdicts.tolist() == direct.verdicts.tolist()
    assert iqduel.read(outputs.samples).samples == pytest.approx(direct.samples, abs=1e-3)
    assert len(outputs.csv.read_text().splitlines()) == 1 + len(fixed)
    with pytest.raises(iqduel.InvalidInput, match="exists"):
        pipeline.screen(duel, tmp_path / "sent.npz", MODEL, outputs)


def test_a_recording_goes_by_bursts_unless_frames_are_asked_for(duel, tmp_path):
    samples, _ = wideband_capture(["BPSK", "PAM4"], (22, 28), seed=1)
    samples.tofile(path := tmp_path / "capture.bin")
    source = iqduel.open_file(path, format="cf32", sample_rate_hz=1e6)
    assert [b.label for b in pipeline.classify(duel, source, MODEL).bursts] == ["BPSK", "PAM4"]
    by_frame = pipeline.classify(duel, source, MODEL, frames=True)
    assert (len(by_frame.labels), by_frame.leftover_samples) == divmod(len(samples), 128)


def test_a_pipe_answers_each_frame_before_the_next_arrives(duel, fixed):
    (source, feed), (drain, sink) = (
        (open(r, "rb"), open(w, "wb"))  # noqa: SIM115
        for r, w in (os.pipe(), os.pipe())
    )
    with source, drain, sink, ThreadPoolExecutor(1) as pool:
        with feed:
            running = pool.submit(pipeline.perturb_pipe, duel, source, sink, MODEL, attack="noise")
            feed.write(fixed.samples[0].tobytes())
            feed.flush()
            answer = np.frombuffer(drain.read(128 * 8), np.complex64)
        assert running.result().frames == 1
    assert answer == pytest.approx(duel.perturb(fixed[:1], MODEL, attack="noise").samples[0])


def test_the_live_screen_gives_what_a_call_gives(stack, duel, fixed):
    sent = duel.perturb(fixed, MODEL, attack="pgd", psr_db=-5).samples
    screened = duel.screen(sent, MODEL)
    assert {"restored", "rejected"} <= set(screened.verdicts)
    tail = np.r_[np.zeros(128, np.complex64), np.complex64([1, 2j])]
    stored, expected = np.r_[sent.ravel(), tail].tobytes(), np.r_[screened.samples.ravel(), tail]

    passed = pipeline.screen_pipe(
        duel, io.BytesIO(stored), out := io.BytesIO(), MODEL, notify=print
    )
    assert passed.verdict_counts["rejected"] == np.sum(screened.verdicts == "rejected")
    done = subprocess.run(
        [*IQDUEL, "screen", "-", "-o", "-", "--model", MODEL],
        input=stored, capture_output=True, env=os.environ | stack.environment, check=True,
    )  # fmt: skip
    for written in (out.getvalue(), done.stdout):
        assert np.frombuffer(written, np.complex64) == pytest.approx(expected, abs=1e-3)
    assert f"{passed.verdict_counts['restored']} restored".encode() in done.stderr


def test_annotations_of_frames_have_the_edges_of_each_capture(duel, fixed, tmp_path):
    iqduel.write(
        path := tmp_path / "in.sigmf-meta", iqduel.Frames(fixed.samples[[0] * 4], None, None, 2e5)
    )
    meta = json.loads(path.read_text())
    meta["captures"] = [
        {"core:sample_start": 256 * i, "core:frequency": 1e8 * (i + 1)} for i in (0, 1)
    ]
    path.write_text(json.dumps(meta))
    pipeline.classify(duel, path, MODEL, pipeline.Outputs(annotations=tmp_path / "out.sigmf-meta"))
    notes = json.loads((tmp_path / "out.sigmf-meta").read_text())["annotations"]
    edges = [(note["core:freq_lower_edge"], note["core:freq_upper_edge"]) for note in notes]
    assert edges == [(0.999e8, 1.001e8), (1.999e8, 2.001e8)]


def test_a_pipe_that_is_always_ready_is_screened_in_large_blocks(duel, hop, monkeypatch):
    sizes, screen = [], duel.screen_stream

    def counted(blocks, *arguments, **options):
        return screen((sizes.append(len(b)) or b for b in blocks), *arguments, **options)

    monkeypatch.setattr(duel, "screen_stream", counted)
    reader, writer = io.BytesIO(hop.samples.tobytes()), io.BytesIO()
    pipeline.screen_pipe(duel, reader, writer, "hop-cldnn")
    assert sizes == [64] and writer.getvalue() == reader.getvalue()
