"""Attacks on a linear classifier, where the right answer is known exactly."""

from functools import cache
from typing import get_type_hints

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import iqduel
from iqduel.frames import to_iq
from iqduel.signals.baseband import white_noise
from iqduel.v1.options import AttackOptions
from iqduel_services.attacks.budget import add_within_budget
from iqduel_services.attacks.perturber import Perturber
from iqduel_services.attacks.table import ATTACKS, make_attack
from iqduel_services.attacks.whitening import whitening_matrix
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.steps import finish
from iqduel_services.target import Ensemble
from support import ROOT, measured_psr_db

LENGTH = 32
WEIGHTS = np.random.default_rng(0).normal(size=(2 * LENGTH, 3)).astype(np.float32)
FRAMES = white_noise(np.random.default_rng(1), (16, LENGTH))


@cache
def linear(gain=1.0, bias=0.0):
    iq = keras.Input((LENGTH, 2))
    dense = keras.layers.Dense(3)
    network = keras.Model(iq, dense(keras.layers.Flatten(name="features")(iq)))
    dense.set_weights([gain * WEIGHTS, np.array([bias, 0, 0])])
    model = Model(iqduel.Card(("a", "b", "c"), LENGTH, scale="none"), network)
    return Ensemble(FastClassifier(model))


def run(target, /, frames, snr_db=None, **options):
    attack = Perturber(make_attack(**options), target)
    outcomes = finish(attack.run([attack.job(x, i, snr_db=snr_db) for i, x in enumerate(frames)]))
    return np.array([o.samples for o in outcomes]), np.array([o.succeeded for o in outcomes])


def distance_to_boundary(frames, bias=0.0, confidence=0.0):
    logits = to_iq(frames).reshape(len(frames), -1) @ WEIGHTS + [bias, 0, 0]
    slopes = np.linalg.norm(WEIGHTS[:, :, None] - WEIGHTS[:, None], axis=0)[logits.argmax(1)]
    gaps = logits.max(axis=1, keepdims=True) - logits + confidence
    return np.min(np.where(slopes > 0, gaps / np.maximum(slopes, 1e-9), np.inf), axis=1)


@pytest.mark.parametrize(
    ("amplitude", "gain", "bias"), [(1, 1.0, 0.0), (1e-6, 1000.0, 0.0), (5, 1.0, 20.0)]
)
def test_deepfool_lands_at_the_analytic_distance(amplitude, gain, bias):
    frames = amplitude * FRAMES
    sent, succeeded = run(linear(gain, bias), frames, attack="deepfool", psr_db=0, overshoot=0.02)
    assert succeeded.all()
    expected = 1.02 * distance_to_boundary(frames, bias)
    assert np.linalg.norm(sent - frames, axis=1) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("gain", "confidence"), [(1.0, 0.0), (1000.0, 0.0), (1.0, 5.0)])
def test_cw_comes_near_the_analytic_distance(gain, confidence):
    sent, succeeded = run(linear(gain), FRAMES, attack="cw", psr_db=0, confidence=confidence)
    ratio = np.linalg.norm(sent - FRAMES, axis=1) / distance_to_boundary(
        FRAMES, confidence=confidence
    )
    assert succeeded.all() and ratio.min() >= 1 and np.median(ratio) < 1.02


def test_fgsm_follows_the_sign_of_the_cross_entropy_gradient():
    sent, _ = run(linear(), FRAMES, attack="fgsm", epsilon=0.01)
    logits = to_iq(FRAMES).reshape(16, -1).astype(float) @ WEIGHTS
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    gradient = (probabilities - np.eye(3)[logits.argmax(1)]) @ WEIGHTS.T
    assert to_iq(sent - FRAMES).reshape(16, -1) == pytest.approx(0.01 * np.sign(gradient), rel=1e-3)


@pytest.mark.parametrize("attack", ATTACKS)
def test_huge_logits_and_negative_frames_change_nothing(attack):
    frames = -np.abs(FRAMES.real) - 1j * np.abs(FRAMES.imag)
    (sent, usual), (_, scaled) = (
        run(linear(gain), frames, attack=attack, psr_db=-8) for gain in (1.0, 1000.0)
    )
    assert (measured_psr_db(frames, sent) <= -8).all()
    assert scaled.sum() >= usual.sum() - 1 and (attack == "noise" or usual.sum() >= 12)


@pytest.mark.parametrize("attack", ["pgd", "cw"])
def test_a_target_is_reached(attack):
    sent, succeeded = run(linear(), FRAMES, attack=attack, psr_db=0, target="B")
    assert succeeded.all() and ((to_iq(sent).reshape(16, -1) @ WEIGHTS).argmax(1) == 1).all()


def test_restarts_keep_successes_and_add_more():
    once, thrice = (
        run(linear(), FRAMES, attack="pgd", steps=1, step_size=0.2, restarts=n) for n in (1, 8)
    )
    assert thrice[1].sum() > once[1].sum()
    assert np.array_equal(once[0][once[1]], thrice[0][once[1]])


@pytest.mark.parametrize(("noise_free", "psr_db"), [(False, -10 * np.log10(11)), (True, -10)])
def test_a_pnr_budget(noise_free, psr_db):
    sent, _ = run(linear(), FRAMES, 10, attack="noise", pnr_db=0, noise_free=noise_free)
    assert measured_psr_db(FRAMES, sent) == pytest.approx(psr_db, abs=0.01)


def test_the_attacks_the_proto_and_the_manual_have_the_same_options():
    declared = get_type_hints(AttackOptions)
    assert {"attack"}.union(*(a.options() for a in ATTACKS.values())) == set(declared)
    for attack in ATTACKS.values():
        for name, kind in get_type_hints(attack).items():
            if name in declared and kind in (int, float, str, bool):
                assert declared[name] == kind | None, name
    manual = (ROOT / "docs/attacks.md").read_text(encoding="utf-8")
    assert [name for name in (*declared, *ATTACKS) if f"`{name}" not in manual] == []


def test_new_sizes_and_settings_do_not_recompile():
    target = Ensemble(*linear().classifiers)
    for count, psr_db, steps in ((16, -10, 10), (3, -20, 4), (1, -5, 700)):
        run(target, FRAMES[:count], attack="pgd", psr_db=psr_db, steps=steps, momentum=steps % 2)
    assert [compiled.traces for compiled in target.graphs.values()] == [1]


def test_the_default_attack_takes_channel_draws():
    assert make_attack(over_the_air=True, channel_draws=7).views == 7


def test_only_the_last_used_graphs_are_kept(monkeypatch):
    monkeypatch.setattr("iqduel_services.target.MAX_GRAPHS", 3)
    target = Ensemble()

    def scaled(_target, factor, x):
        return factor * x

    busy = target.compiled(scaled, 100)
    for factor in range(8):
        assert target.compiled(scaled, factor)(np.ones(1)) == factor
        assert target.compiled(scaled, 100) is busy and len(target.graphs) <= 3
    for length in range(1, 8):
        target.compiled(scaled, 100)(np.ones((1, length)))
        assert sum(each.traces for each in target.graphs.values()) <= 4


@given(st.integers(0, 99), st.floats(-20, 20), st.floats(-80, 20), st.floats(0, 50), st.booleans())
def test_no_attack_can_exceed_the_budget_or_the_peak(seed, exponent, psr_db, excess, limited):
    clean, delta = white_noise(np.random.default_rng(seed), (2, 4, LENGTH)) * np.float32(
        10**exponent
    )
    peak = float(np.abs(to_iq(clean)).max()) if limited else None
    settings = make_attack("pgd", **({"peak_limit": peak} if peak else {}))
    sent = add_within_budget(clean, delta * np.float32(excess), np.full(4, psr_db), settings)
    assert (measured_psr_db(clean, sent) <= psr_db).all()
    assert np.abs(to_iq(sent)).max() <= (peak or np.inf)


@pytest.mark.parametrize(("amplitude", "step"), [(1e-6, 0.01), (3e4, 0.01), (1, 1.0)])
def test_whitening_decorrelates_the_delay_line(amplitude, step):
    noise = white_noise(np.random.default_rng(0), (1, 8001))
    coloured = (noise[:, 1:] + 0.7j * noise[:, :-1]) / np.sqrt(1.49)
    lines = np.lib.stride_tricks.sliding_window_view(coloured[0], 3)
    output = lines @ whitening_matrix((amplitude * coloured).astype(np.complex64), 3, step)[0].T
    assert np.abs(output.T @ output.conj() / len(output) - np.eye(3)).max() < 0.12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"attack": "jsma"}, "unknown attack 'jsma'"),
        ({"attack": "deepfool", "target": "a"}, "does not take target"),
        ({"psr_db": float("nan")}, "psr_db must be between"),
        ({"steps": 10**6}, "steps must be between 1 and 1000"),
        ({"psr_db": -10, "epsilon": 1}, "one budget"),
        ({"steps": 1000, "neighbours": 100, "restarts": 2}, "the limit is 100,000"),
        ({"attack": "pgd", "channel_draws": 2}, "without over_the_air"),
        ({"over_the_air": True, "channel_draws": 2, "neighbours": 3}, "neighbours or channel"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(iqduel.InvalidInput, match=cause):
        make_attack(**options)


@pytest.mark.parametrize(
    ("amplitude", "gain", "bias"), [(1, 1.0, 0.0), (1e-6, 1000.0, 0.0), (5, 1e-3, 0.02)]
)
def test_auto_lands_at_the_analytic_distance(amplitude, gain, bias):
    frames = amplitude * FRAMES
    sent, succeeded = run(linear(gain, bias), frames, attack="auto", psr_db=0)
    expected = distance_to_boundary(frames, bias / gain)
    assert succeeded.all()
    assert np.linalg.norm(sent - frames, axis=1) == pytest.approx(
        expected, rel=0.01, abs=2e-4 * amplitude
    )


def test_auto_breaks_exactly_the_frames_that_the_budget_allows():
    radius = float(np.median(distance_to_boundary(FRAMES)))
    sent, succeeded = run(linear(), FRAMES, attack="auto", epsilon=radius)
    assert np.array_equal(succeeded, distance_to_boundary(FRAMES) < radius)
    assert np.linalg.norm(sent - FRAMES, axis=1)[~succeeded] == pytest.approx(radius, rel=1e-3)


def test_auto_finds_the_nearest_point_that_meets_several_margins():
    """A target must beat both other classes: a quadratic programme, which SciPy solves."""
    sent, succeeded = run(linear(), FRAMES, attack="auto", psr_db=3, target="a")
    leads = (WEIGHTS[:, :1] - WEIGHTS[:, 1:]).T.astype(float)
    for frame, found in zip(to_iq(FRAMES).reshape(16, -1), sent - FRAMES, strict=True):
        ahead = optimize.LinearConstraint(leads, -leads @ frame)
        best = optimize.minimize(lambda d: d @ d, np.zeros(64), constraints=ahead, tol=1e-9).x
        assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(best), rel=0.03, abs=1e-3)
    assert succeeded.all()


def test_auto_fools_every_model_of_an_ensemble():
    both = Ensemble(*linear().classifiers, *linear(1000.0, 3000.0).classifiers)
    sent, _ = run(both, FRAMES, attack="auto", psr_db=0, ensemble=("other",))
    for classifier in both.classifiers:
        assert (classifier.predict(sent) != linear().answer(FRAMES)).all()


def test_auto_keeps_to_a_band():
    attack = Perturber(make_attack("auto", psr_db=6, band_hz=(0.0, 0.4)), linear(), 1.0)
    outcomes = attack.run_all(FRAMES)
    spectrum = np.abs(np.fft.fft([o.samples for o in outcomes] - FRAMES)) ** 2
    assert all(o.succeeded for o in outcomes) and spectrum[:, 17:].sum() < 0.01 * spectrum.sum()


@pytest.mark.parametrize("extra", [{}, {"momentum": 0.5, "peak_limit": 9}, {"target": "b"}])
def test_pgd_stops_each_frame_once_it_has_the_confidence(extra):
    def margins(**options):
        sent, succeeded = run(linear(), FRAMES, attack="pgd", psr_db=0, steps=40, **options)
        logits = np.sort(to_iq(sent).reshape(len(sent), -1) @ WEIGHTS)
        own = np.argmax(to_iq(FRAMES).reshape(len(sent), -1) @ WEIGHTS, axis=1)
        own = (to_iq(sent).reshape(len(sent), -1) @ WEIGHTS)[np.arange(len(sent)), own]
        assert succeeded.all()
        return logits[:, -1] - (logits[:, -2] if "target" in options else own)

    stopped, finished = margins(confidence=3, **extra), margins(**extra)
    assert stopped.min() > 3
    assert np.median(stopped) < 10 < finished.min()


def test_pgd_with_a_confidence_out_of_reach_takes_every_step():
    stopped, _ = run(linear(), FRAMES, attack="pgd", confidence=1e6)
    assert stopped == pytest.approx(run(linear(), FRAMES, attack="pgd")[0])


def test_pgd_cannot_stop_early_behind_a_random_channel():
    with pytest.raises(iqduel.InvalidInput, match="confidence cannot be combined with over_the"):
        make_attack("pgd", confidence=0, over_the_air=True)
