import io
import subprocess

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

import iqduel
from demodulator import Modem, peak_ratio_db
from iqduel.link.listener import Heard, Listener
from iqduel.signals import hop as hopping
from support import IQDUEL

NAME = "fixed-qpsk"
MODEM = Modem("QPSK", 200_003, seed=21)


def heard(duel, listener, samples, model):
    frames = listener.hear(samples, 20)
    labels = duel.classify(frames.reshape(-1, frames.shape[2]), model).labels
    return Heard.of(labels.reshape(frames.shape[:2]), "QPSK")


@pytest.fixture(scope="module")
def sent(duel):
    return duel.perturb(MODEM.samples, generator=NAME)


def test_it_hides_qpsk_and_keeps_the_link(duel, sent):
    listener = Listener(128)
    assert heard(duel, listener, MODEM.samples, "fixed-cnn").frames > 0.9
    hidden = heard(duel, listener, sent.samples, "fixed-cnn")
    assert hidden.frames <= 0.1 and not hidden.votes
    assert sent.hiding.frames == pytest.approx(hidden.frames, abs=0.04)
    assert sent.samples.shape == MODEM.samples.shape
    assert 0.8 < MODEM.loss_db(sent.samples) <= 1
    assert sent.link_loss_db == pytest.approx(MODEM.loss_db(sent.samples), abs=0.1)
    assert MODEM.outside_db(sent.samples) < -38
    assert peak_ratio_db(sent.samples) <= peak_ratio_db(MODEM.samples) + 1


def test_it_hides_a_hopper_from_before_its_mixer(duel):
    modem, hops = Modem("QPSK", 300_000, 25, seed=22), np.array(hopping.Hopper.hops_hz) / 40e3
    listener, sent = (
        Listener(2000, 1, tuple(hops), 250),
        duel.perturb(modem.samples, generator="hop-qpsk"),
    )
    assert heard(duel, listener, modem.samples, "hop-cldnn").frames > 0.9
    assert heard(duel, listener, sent.samples, "hop-cldnn").frames <= 0.1
    assert 1.2 < modem.loss_db(sent.samples) <= 1.5


def test_a_lower_limit_turns_it_down(duel, sent):
    gentle = duel.perturb(MODEM.samples, generator=NAME, max_link_loss_db=0.4)
    assert 0.25 < MODEM.loss_db(gentle.samples) <= 0.4
    assert gentle.hiding.frames > sent.hiding.frames


@hypothesis.settings(max_examples=12)
@hypothesis.given(
    st.sets(st.integers(1, 4999), max_size=12), st.sampled_from([1, 1e-25, 3e4, 1e25])
)
def test_neither_chunks_nor_amplitude_matter(duel, cuts, amplitude):
    clean = MODEM.samples[:5000]
    blocks = np.split(clean * np.float32(amplitude), sorted(cuts))
    answers = [each.samples for each in duel.perturb_stream(blocks, generator=NAME)]
    assert list(map(len, answers)) == list(map(len, blocks))
    whole = duel.perturb(clean, generator=NAME).samples
    assert np.abs(np.concatenate(answers) / amplitude - whole).max() < 2e-5


def test_frames_are_one_waveform(duel, sent):
    frames = iqduel.Frames(MODEM.samples[:128_000].reshape(-1, 128), ["QPSK"] * 1000, None, 2.4e6)
    result = duel.perturb(frames, generator=NAME, label="qpsk")
    assert result.samples.shape == (1000, 128) and result.frames.labels[0] == "QPSK"
    assert np.abs(result.samples.ravel() - sent.samples[:128_000])[:-300].max() < 2e-5


def test_silence_stays_and_nan_stops(duel):
    clean = MODEM.samples[:12_800].copy()
    clean[5003:7001] = 0
    assert not duel.perturb(clean, generator=NAME).samples[5003:7001].any()
    clean[300] = np.nan
    with pytest.raises(iqduel.BadFrame, match=r"frame 2: .* NaN"):
        duel.perturb(clean.reshape(-1, 128), generator=NAME)
    lenient = duel.perturb(clean.reshape(-1, 128), generator=NAME, strict=False)
    assert list(lenient.errors) == [2] and np.isfinite(lenient.samples[3:]).all()
    with pytest.raises(iqduel.InvalidInput, match="sample 300 is NaN"):
        iqduel.pipeline.generate_pipe(duel, io.BytesIO(clean.tobytes()), io.BytesIO(), NAME)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (Modem("QPSK", 40_000, 10).samples, "QPSK at 10 samples a symbol .* is for QPSK at 8 "),
        (Modem("QPSK", 3_000, 8, 0.6).samples, "roll-off of 0.60"),
        (Modem("8PSK", 40_000).samples, "the input is 8PSK"),
        (Modem("BPSK", 40_000).samples, "the input is BPSK"),
        (iqduel.simulate("fixed", 200, None, 0, ["GFSK"], baseband=True), "not one continuous"),
        (iqduel.simulate("fixed", 200, None, 0, ["QPSK"]), "not one continuous"),
    ],
)
def test_another_waveform_is_refused(duel, samples, message):
    with pytest.raises(iqduel.InvalidInput, match=message):
        duel.perturb(samples, generator=NAME)


def test_other_mistakes_are_named(duel):
    hopped = iqduel.simulate("hop", 20, None, classes=["QPSK"], continuous=True)
    for call, message in (
        (lambda: duel.perturb(hopped, generator="hop-qpsk"), "already hops"),
        (
            lambda: duel.perturb(
                iqduel.Frames(hopped.samples, sample_rate_hz=8e4), generator="hop-qpsk"
            ),
            "80000 S/s",
        ),
        (lambda: duel.perturb(hopped, "hop-cldnn", generator=NAME), "knows its own model"),
        (lambda: duel.perturb(hopped, generator=NAME, psr_db=-3), "does not take psr_db"),
        (lambda: duel.perturb(hopped, generator=NAME, label="AM"), "hides QPSK"),
        (
            lambda: duel.perturb(hopped, generator="nobody"),
            "unknown generator 'nobody'; .*fixed-qpsk",
        ),
    ):
        with pytest.raises(iqduel.Error, match=message):
            call()


@pytest.mark.parametrize("name", ["tx.cf32", "tx.sigmf-meta", "tx.npz"])
def test_a_file_comes_out_as_long_and_aligned(cli, sent, name):
    iqduel.write(name, MODEM.samples[None])
    facts = cli("perturb", name, "-o", "out.cf32", "--generator", NAME, "--json").json
    assert np.abs(np.fromfile("out.cf32", np.complex64) - sent.samples).max() < 2e-5
    assert facts["link_loss_db"] == pytest.approx(sent.link_loss_db, abs=0.05)
    assert {
        "evm",
        "peak_ratio_db",
        "out_of_channel_db",
        "held_out_frames_named_rate",
    } <= facts.keys()


def test_an_rtl_sdrs_silence_passes_a_pipe_unchanged(duel):
    stored = np.rint(MODEM.samples[:40_000].view(np.float32) * 60 + 127.5).astype(np.uint8)
    stored[20_000:30_000] = np.resize([127, 128, 128], 10_000)
    out = io.BytesIO()
    iqduel.pipeline.generate_pipe(
        duel, io.BytesIO(stored.tobytes() + b"x"), out, NAME, format="cu8"
    )
    changed = np.frombuffer(out.getvalue()[:-1], np.uint8) != stored
    assert changed[:20_000].mean() > 0.9 and not changed[20_000:30_000].any()


def test_a_closed_pipe_ends_the_command(stack, tmp_path):
    np.tile(MODEM.samples, 8).tofile(tmp_path / "tx")
    with (tmp_path / "tx").open("rb") as source:
        process = subprocess.Popen(
            [*IQDUEL, "perturb", "-", "-o", "-", "--generator", NAME],
            stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=stack.environment,
        )  # fmt: skip
    assert len(process.stdout.read(1000)) == 1000
    process.stdout.close()
    assert b"Traceback" not in process.stderr.read() and process.wait(20)


def test_a_trained_generator_has_versions_and_keeps_its_limit(cli, duel):
    Modem("QAM16", 60_000, 4, 0.5).samples.tofile("mine.cf32")
    train = ["train-generator", "mine", "--data=mine.cf32", "--model=fixed-cnn", "--steps=60"]
    assert "QAM16" in cli(*train, "--label=QPSK", fails=True).err
    assert (
        "4 samples a symbol"
        in cli(*train, "--label=QAM16", "--sample-rate=5", "--symbol-rate=1", fails=True).err
    )
    facts = cli(*train, "--label=qam16", "--max-link-loss-db=0.5", "--json").json
    assert (facts["version"], round(facts["symbol_samples"], 3)) == (1, 4)
    other = Modem("QAM16", 100_000, 4, 0.5, seed=1)
    assert 0.1 < other.loss_db(duel.perturb(other.samples, generator="mine@1").samples) <= 0.5
    (listed,) = (
        each for each in cli("models", "--json").json["generators"] if each["name"] == "mine"
    )
    assert (listed["label"], listed["versions"][0]["origin"]) == ("QAM16", "trained on mine.cf32")
    iqduel.write("frames.npz", iqduel.simulate("fixed", 24))
    assert "name of a generator" in cli("train", "mine", "--data=frames.npz", fails=True).err
    cli("remove", "mine", "--yes")
    with pytest.raises(iqduel.NotFound):
        duel.perturb(other.samples, generator="mine")
