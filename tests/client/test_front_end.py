import numpy as np
import pytest

import iqduel
from iqduel.bursts.front_end import Overrides, tuned_bursts
from iqduel.bursts.judge import is_attacked
from iqduel.files.writing import as_recording
from iqduel.signals.baseband import white_noise
from iqduel.signals.capture import wideband_capture

CARD = iqduel.Card(("a", "b"), 128, symbol_samples=8)


def bursts_of(samples, overrides=None):
    recording = as_recording(iqduel.Frames(samples[None], sample_rate_hz=1e6))
    return list(tuned_bursts(recording, CARD, overrides or Overrides()))


@pytest.mark.parametrize("amplitude", [1e-6, 1, 3e4])
def test_bursts_are_placed_and_measured_despite_dc(amplitude):
    samples, truth = wideband_capture(["BPSK", "QAM16", "CPFSK", "8PSK"], (15, 25), seed=3)
    found = bursts_of(amplitude * (samples + 5 - 2j))
    for (estimate, tuner), burst in zip(found, truth, strict=True):
        assert tuner.box.start == pytest.approx(burst.start, abs=400)
        assert tuner.box.end == pytest.approx(burst.start + burst.count, abs=400)
        assert estimate.offset == pytest.approx(burst.offset, abs=0.05 / burst.symbol_samples)
        assert 1 / estimate.symbol_rate == pytest.approx(burst.symbol_samples, rel=0.01)


def test_noise_and_silence_hold_no_bursts():
    noise = white_noise(np.random.default_rng(0), (1_500_000,))
    assert bursts_of(np.r_[np.zeros(50_000, np.complex64), noise]) == []


def test_a_continuous_signal_is_one_burst_across_blocks():
    rng = np.random.default_rng(0)
    fsk = np.exp(1j * np.cumsum(np.repeat(rng.choice([-0.08, 0.08], 60_000), 20) + 1.0))
    ((_, tuner),) = bursts_of(fsk + 0.3 * white_noise(rng, fsk.shape))
    assert (tuner.box.start, tuner.box.end) == (0, len(fsk))


def test_overrides_pick_a_burst_and_replace_its_estimates():
    samples, truth = wideband_capture(["BPSK", "QPSK"], seed=5)
    ((estimate, _),) = bursts_of(samples, Overrides(truth[1].offset * 1e6, 5e4, 4e4))
    assert estimate == pytest.approx((truth[1].offset, 0.05, 0.04))


def test_a_change_comes_back_to_where_the_burst_is():
    samples, _ = wideband_capture(["QPSK"], (30, 30), seed=2)
    ((_, tuner),) = bursts_of(samples)
    piece = tuner.pieces()[0]
    part = samples[piece.start : piece.stop]
    left = part + tuner.up(-tuner.down(part, piece), piece)
    assert np.mean(np.abs(left) ** 2) < 1.1 < 10 < np.mean(np.abs(part) ** 2)


@pytest.mark.parametrize("frames", [1, 2, 5, 200])
def test_a_burst_keeps_the_false_alarm_rate_at_any_length(frames):
    flags = np.random.default_rng(0).random((1500, frames)) < 0.05
    assert np.mean([is_attacked(row, 0.05) for row in flags]) < 0.065
    assert is_attacked(np.ones(frames, bool), 0.05)
