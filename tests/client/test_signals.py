import numpy as np
import pytest
from scipy import signal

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


def carriers_hz(samples):
    """Of AM, whose phase is the carrier's alone."""
    return np.angle(samples[..., 1:] * samples[..., :-1].conj()) / 2 / np.pi * 40_000


def test_hops_are_drawn_independently_from_the_papers_set():
    frames = iqduel.simulate("hop", 400, None, classes=["AM"])
    hops = np.rint(carriers_hz(frames.samples)[:, ::250] / 2000)
    channels, counts = np.unique(hops, return_counts=True)
    assert channels[counts > 40].tolist() == list(range(-7, 8, 2))
    assert np.mean(hops[:, 1:] == hops[:, :-1]) == pytest.approx(1 / 8, abs=0.025)


def test_a_continuous_stream_keeps_any_hop_set_and_dwell_across_frames():
    plan = {"hops_hz": [-9000, 5000], "dwell_samples": 333}
    frames = iqduel.simulate("hop", 20, None, classes=["AM"], continuous=True, **plan)
    hz = signal.medfilt(carriers_hz(frames.samples.ravel()), 31)[20:-20]
    assert set(np.rint(hz / 1000).astype(int)[::50]) == {-9, 5}
    changes = np.flatnonzero(np.diff(hz > -2000))
    assert len(changes) > 40 and np.abs((changes - changes[0] + 166) % 333 - 166).max() <= 2


@pytest.mark.parametrize(
    ("kind", "label", "plan"),
    [
        ("hop", "QPSK", {"hops_hz": [0]}),
        ("hop", "SSB", {"hops_hz": [0]}),
        ("fixed", "QPSK", {}),
        ("fixed", "AM-SSB", {}),
    ],
)
def test_no_frame_wraps_round_and_a_stream_has_no_seams(kind, label, plan):
    apart = iqduel.simulate(kind, 200, None, classes=[label], **plan).samples
    assert abs(np.mean(apart[:, -1] * apart[:, 0].conj())) < 0.25
    joined = iqduel.simulate(kind, 200, None, classes=[label], continuous=True, **plan).samples
    assert np.mean(joined[:-1, -1] * joined[1:, 0].conj()).real > 0.75


@pytest.mark.parametrize(
    ("kind", "plan"),
    [("hop", {"hops_hz": [21e3]}), ("hop", {"dwell_samples": 0}), ("fixed", {"hops_hz": [0]})],
)
def test_an_impossible_hop_plan_is_named(kind, plan):
    with pytest.raises(iqduel.InvalidInput, match=next(iter(plan))):
        iqduel.simulate(kind, **plan)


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
