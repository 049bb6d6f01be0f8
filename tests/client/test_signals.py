import numpy as np
import pytest

import iqduel
from iqduel.frames import power
from iqduel.signals.link import textbook_ber


@pytest.mark.parametrize("kind", ["hop", "fixed"])
@pytest.mark.parametrize("snr_db", [-10, 10])
def test_the_stated_snr_is_the_true_one(kind, snr_db):
    frames = iqduel.simulate(kind, 600, snr_db, seed=1)
    noise_power = power(frames.samples).mean() - 1
    assert -10 * np.log10(noise_power) == pytest.approx(snr_db, abs=0.2)


def test_a_seed_decides_the_frames():
    first, again, other = (iqduel.simulate("fixed", 24, seed=seed).samples for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_every_hop_frame_visits_all_eight_frequencies():
    frames = iqduel.simulate("hop", 8, None, classes=["AM"])
    spectrum = np.abs(np.fft.fft(frames.samples)) ** 2
    hz = np.fft.fftfreq(2000, 1 / 40_000)
    for centre in range(-14_000, 14_001, 4_000):
        share = spectrum[:, np.abs(hz - centre) < 2000].sum(axis=1) / spectrum.sum(axis=1)
        assert np.allclose(share, 1 / 8, atol=0.05)


@pytest.mark.parametrize("eb_n0_db", [0, 4, 6])
def test_the_link_follows_the_textbook_curve(eb_n0_db):
    link = iqduel.QpskLink.simulate(1500)
    counted = link.counted_ber(link.frames.samples, eb_n0_db)
    assert counted == pytest.approx(textbook_ber(eb_n0_db), rel=0.12)


def test_the_link_needs_the_textbook_power():
    link = iqduel.QpskLink.simulate(20)
    assert link.required_eb_n0_db(link.frames.samples) == pytest.approx(6.79, abs=0.02)


def test_power_spent_outside_the_receiver_costs_exactly_that_power():
    link = iqduel.QpskLink.simulate(20)
    far_off = 0.5 * link.carrier * np.exp(2j * np.pi * 0.25 * np.arange(2000))
    assert link.loss_db(link.frames.samples + far_off) == pytest.approx(
        10 * np.log10(1.25), abs=0.01
    )
