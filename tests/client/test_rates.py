import numpy as np
import pytest

from iqduel.evaluation.attacks import warnings_about
from iqduel.evaluation.rates import overlapping_runs, rate_of, roc
from iqduel.signals.baseband import white_noise


def test_wilson_interval_matches_the_published_example():
    rate = rate_of(np.arange(263) < 81)  # Newcombe, 1998.
    assert (rate["low"], rate["high"]) == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_identical_frames_in_a_run_count_once():
    hits = np.arange(50) < 20
    repeated = rate_of(np.repeat(hits, 10), np.repeat(np.arange(50), 10))
    assert repeated["low"] == pytest.approx(rate_of(hits)["low"])


def test_overlapping_frames_are_found_at_any_scale():
    streams = white_noise(np.random.default_rng(0), (2, 256))
    frames = np.array(
        [(1 + at) * stream[at : at + 128] for stream in streams for at in (0, 64, 128)]
    )
    assert overlapping_runs(frames).tolist() == [0, 0, 0, 1, 1, 1]


def test_roc_area_of_two_gaussians():
    clean, attacked = np.random.default_rng(0).normal(size=(2, 5000))
    assert roc(clean, attacked + 2**0.5)["area"] == pytest.approx(0.841, abs=0.01)


def test_misleading_gradients_are_pointed_out():
    def curve(*rights):
        points = [{"psr_db": 10 * i, **rate_of(np.arange(100) < n)} for i, n in enumerate(rights)]
        return {"by_psr": points, "unchanged": rate_of(np.arange(100) < rights[-1] // 90)}

    assert not list(warnings_about({"attacks": {"noise": curve(90, 80), "fgsm": curve(50, 10)}}))
    found = " ".join(warnings_about({"attacks": {"noise": curve(90, 50), "fgsm": curve(40, 95)}}))
    assert (
        "Noise does more harm" in found
        and "less harm at 10" in found
        and "gradient is zero" in found
    )
