import numpy as np
import pytest
import scipy

import iqduel
from demodulator import Modem
from iqduel.frames import rms, unit_power
from iqduel.link.analysis import analyse
from iqduel.link.constellations import constellation_named
from iqduel.link.cost import CostTotal, LinkCost
from iqduel.link.pulses import fit_pulses


def tapered_noise(like, psr_db, width=1.0):
    rng = np.random.default_rng(1)
    noise = rng.standard_normal((*like.shape, 2)) @ [1, 1j]
    noise = np.fft.ifft(np.fft.fft(noise) * (np.abs(np.fft.fftfreq(like.shape[1])) < width / 2))
    noise *= scipy.signal.windows.tukey(like.shape[1], 0.3)
    return (unit_power(noise) * rms(like) * 10 ** (psr_db / 20)).astype(np.complex64)


def cost_of(frames, delta, label="", symbol_samples=None):
    link = analyse(unit_power(frames), [label] * len(frames), symbol_samples)
    return link, LinkCost.overall(link.costs((delta / rms(frames)).astype(np.complex64)))


@pytest.mark.parametrize(("symbol_samples", "roll_off"), [(2, 0.35), (5, 0.25), (8, 0.5)])
def test_pulses_are_found_blind(symbol_samples, roll_off):
    samples = Modem("QAM16", 20 * 1024, symbol_samples, roll_off).samples
    samples = samples * np.exp(0.02j * np.pi * np.arange(len(samples)))
    pulses, _ = fit_pulses(unit_power(samples.reshape(20, -1)))
    assert np.median(pulses.symbol_samples) == pytest.approx(symbol_samples, rel=1e-4)
    assert np.median(pulses.roll_off) == pytest.approx(roll_off, abs=0.01)
    assert np.median(pulses.offset) == pytest.approx(0.01, abs=1e-4)


@pytest.mark.parametrize("length", [128, 1024])
@pytest.mark.parametrize(
    ("name", "psr_db"),
    [("BPSK", -10), ("QPSK", -12), ("8PSK", -17), ("QAM16", -19), ("QAM64", -25)],
)
def test_the_loss_is_a_demodulators(name, psr_db, length):
    modem = Modem(name, 1 << 16)
    frames = modem.samples.reshape(-1, length)
    delta = tapered_noise(frames, psr_db, 0.25)
    link, cost = cost_of(frames, delta, name, 8)
    assert 0.7 < modem.loss_db(frames + delta) == pytest.approx(cost.loss_db, abs=0.25)
    assert np.mean(link.modulations == name) > 0.8 or (name, length) == ("QAM64", 128)
    assert cost.evm == pytest.approx(10 ** (psr_db / 20) * 0.5**0.5, rel=0.15)


def test_a_hoppers_loss_is_that_of_a_receiver_that_knows_the_hops():
    known = iqduel.QpskLink.simulate(40, seed=3)
    delta = tapered_noise(known.frames.samples, -4)
    link, cost = cost_of(known.frames.samples, delta, "QPSK")
    assert np.mean(link.modulations == "QPSK") > 0.8
    assert cost.loss_db == pytest.approx(known.loss_db(known.frames.samples + delta), abs=0.1)


def test_more_of_the_signal_itself_costs_nothing():
    frames = Modem("QAM16", 8192).samples.reshape(-1, 1024)
    cost = cost_of(frames, 0.3 * frames)[1]
    assert abs(cost.loss_db) < 0.01 and cost.evm < 1e-3 and not cost.estimated_share


@pytest.mark.parametrize("label", ["MFSK", "AM", "SSB"])
def test_other_signals_are_estimated(label):
    frames = iqduel.simulate("hop", 8, None, classes=[label]).samples
    link, cost = cost_of(frames, tapered_noise(frames, -7), label)
    assert cost.estimated_share == 1 and not link.has_symbols.any()
    assert 10 * np.log10(1.2) + 0.1 < cost.loss_db < 2


def test_power_outside_the_channel_is_counted():
    frames = Modem("QPSK", 8192).samples.reshape(-1, 1024)
    inside, across = (cost_of(frames, tapered_noise(frames, -20, w))[1] for w in (0.15, 1))
    assert inside.out_of_channel_db < -60
    assert across.out_of_channel_db == pytest.approx(-20 + 10 * np.log10(1 - 1.5 / 8), abs=0.3)


def test_a_total_is_the_cost_of_all_its_parts():
    parts, total = (
        [LinkCost(db, db > 1, db / 9, 4 + db, 4, -40 - db) for db in (1, 2, 0)],
        CostTotal(),
    )
    for part, size in zip([None, *parts], [9, 1, 2, 3], strict=True):
        total.add(part, size)
    assert vars(total.cost) == pytest.approx(vars(LinkCost.overall(parts, [1, 2, 3])))
    assert total.cost.loss_db == pytest.approx(10 * np.log10((10**0.1 + 2 * 10**0.2 + 3) / 6))


def test_constellations_have_several_spellings():
    assert {constellation_named(name).name for name in ("16QAM", "qam-16", "QAM16")} == {"QAM16"}
    assert constellation_named("GFSK") is None
