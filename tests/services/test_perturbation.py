import numpy as np
import pytest
import scipy.signal

import iqduel
from demodulator import Modem, peak_ratio_db
from support import measured_psr_db

MODEL = "hop-cldnn"
MOST_ACCURACY = {
    "awfgs-mifgsm": 0.2,
    "fgsm": 0.8,
    "bim": 0.3,
    "mi-fgsm": 0.4,
    "pgd": 0.05,
    "cw": 0.05,
    "deepfool": 0.15,
    "noise": 1,
}


def accuracy(duel, frames, model=MODEL):
    return np.mean(duel.classify(frames, model).labels == frames.labels)


@pytest.mark.parametrize("model", ["hop-cldnn", "hop-resnet", "hop-lstm"])
def test_the_hop_models_are_accurate(duel, hop, model):
    assert accuracy(duel, hop, model) >= 0.97


def test_an_empty_channel_is_noise(duel):
    assert accuracy(duel, iqduel.simulate("fixed", 200, classes=["noise"]), "fixed-cnn") > 0.85


@pytest.mark.parametrize("attack", MOST_ACCURACY)
def test_budget_and_success_are_true_at_any_amplitude(duel, hop, attack):
    frames = hop[:24].with_samples(hop.samples[:24] * np.repeat([1e-6, 1, 3e4], 8)[:, None])
    result = duel.perturb(frames, MODEL, attack=attack, psr_db=-10)
    psr_db = measured_psr_db(frames.samples, result.samples)
    assert (psr_db <= -10).all() and result.psr_db == pytest.approx(psr_db, abs=1e-3)
    labels = duel.classify(result.samples, MODEL).labels
    assert np.array_equal(result.labels, labels)
    assert np.array_equal(result.succeeded, labels != frames.labels)
    assert 0.95 * (attack == "noise") <= np.mean(~result.succeeded) <= MOST_ACCURACY[attack]


@pytest.mark.parametrize("attack", ["awfgs-mifgsm", "pgd", "noise"])
def test_a_frame_depends_on_its_id_and_seed_but_not_its_neighbours(duel, hop, attack):
    def third(samples, **options):
        return duel.perturb(samples, MODEL, attack=attack, **options).samples[-1:]

    usual = third(hop.samples[:3])
    for same in (
        third(np.r_[1000 * hop.samples[8:10], hop.samples[2:3]]),
        third(hop.samples[2:3], ids=[2]),
    ):
        assert measured_psr_db(usual, same) < -30
    assert measured_psr_db(usual, third(hop.samples[:3], seed=1)) > -30


def test_an_ensemble_fools_each_member(duel, hop):
    alone, together = (
        duel.perturb(hop, MODEL, attack="pgd", psr_db=-8, ensemble=e).frames
        for e in ([], ["hop-lstm"])
    )
    assert accuracy(duel, together) < 0.2
    assert accuracy(duel, together, "hop-lstm") < 0.1 < 0.35 < accuracy(duel, alone, "hop-lstm")


def test_over_the_air_survives_the_channel_and_spares_the_link(duel):
    frames, link = iqduel.simulate("hop", 32, None, seed=4), iqduel.QpskLink.simulate(8)
    hardy, noise = (
        duel.perturb(frames, MODEL, attack=attack, psr_db=-7, over_the_air=True).frames
        for attack in ("awfgs-mifgsm", "noise")
    )
    assert accuracy(duel, iqduel.Channel().apply(hardy)) < 0.35
    assert accuracy(duel, iqduel.Channel().apply(noise)) > 0.9
    ordinary, spared = (
        duel.perturb(link.frames, MODEL, psr_db=-7, over_the_air=air) for air in (False, True)
    )
    assert link.loss_db(spared.samples) <= 1.5 < link.loss_db(ordinary.samples) - 0.5
    assert spared.link_loss_db == pytest.approx(link.loss_db(spared.samples), abs=0.3)
    assert ordinary.link_loss_db is None


def test_the_joined_stream_stays_in_its_band_and_under_its_peak(duel):
    frames = iqduel.simulate("hop", 8, None, seed=4, classes=["MFSK"])
    sent = duel.perturb(
        frames, MODEL, attack="pgd", over_the_air=True, band_hz=(-4e3, 15e3), peak_limit=1.3
    )
    hz, density = scipy.signal.welch(
        (sent.samples - frames.samples).ravel(), 40e3, nperseg=4096, return_onesided=False
    )
    inside = (hz >= -4e3) & (hz <= 15e3)
    assert density[~inside].sum() < 1e-3 * density[inside].sum()
    assert np.abs(sent.samples.view(np.float32)).max() <= 1.3
    assert np.median(sent.psr_db) > -14


def test_with_its_limits_lifted_noise_spends_the_whole_budget(duel, hop, fixed):
    lifted = {"max_link_loss_db": np.inf, "max_peak_growth_db": np.inf, "whole_band": True}
    for frames, model in ((hop, MODEL), (fixed, "fixed-cnn")):
        sent = duel.perturb(frames, model, attack="noise", over_the_air=True, psr_db=-7, **lifted)
        assert sent.psr_db == pytest.approx(-7, abs=0.01)


@pytest.mark.parametrize(
    ("name", "options"),
    [("QPSK", {}), ("QAM16", {"attack": "pgd"}), ("QPSK", {"psr_db": 0, "max_link_loss_db": 0.5})],
)
def test_a_single_carrier_keeps_its_link_its_channel_and_its_peak(duel, name, options):
    modem, limit = Modem(name, 128 * 150), options.get("max_link_loss_db", 1.5)
    sent = duel.perturb(modem.samples.reshape(-1, 128), "fixed-cnn", over_the_air=True, **options)
    assert 0.7 * limit < modem.loss_db(sent.samples) <= limit
    assert sent.link_loss_db == pytest.approx(modem.loss_db(sent.samples), abs=0.15)
    assert sent.link_cost.estimated_share < 0.05 and sent.link_cost.out_of_channel_db < -45
    assert modem.outside_db(sent.samples) < -45
    assert peak_ratio_db(sent.samples) <= peak_ratio_db(modem.samples) + 1
    if limit > 1:
        assert (
            np.mean(duel.classify(iqduel.Channel().apply(sent.frames), "fixed-cnn").labels == name)
            < 0.35
        )


@pytest.mark.parametrize("label", ["QPSK", "MFSK"])
def test_a_hoppers_peak_grows_by_at_most_a_decibel(duel, label):
    frames = iqduel.simulate("hop", 8, None, seed=4, classes=[label])
    sent = duel.perturb(frames, MODEL, over_the_air=True, psr_db=-5)
    assert peak_ratio_db(sent.samples) <= peak_ratio_db(frames.samples) + 1
    assert sent.link_loss_db <= 1.5 and np.median(sent.psr_db) > -15
    assert (sent.link_cost.estimated_share == 1) == (label == "MFSK")


@pytest.mark.parametrize("attack", ["awfgs-mifgsm", "pgd", "fgsm", "auto", "deepfool"])
def test_an_attack_does_not_correct_the_model(duel, attack):
    frames = iqduel.simulate("fixed", 400, 4, seed=5, classes=["QPSK"])
    wrong = frames.samples[duel.classify(frames, "fixed-cnn").labels != "QPSK"]
    assert len(wrong) >= 20
    assert "QPSK" not in duel.perturb(wrong, "fixed-cnn", attack=attack, label="qpsk").labels
    assert np.mean(duel.perturb(wrong, "fixed-cnn", attack=attack).labels == "QPSK") < 0.3
