import numpy as np
import pytest
import tensorflow as tf

import iqduel
from iqduel_services.defences.thresholds import Scored, Thresholds

RNG = np.random.default_rng(0)


def scored(count, levels=range(4), classes=range(3), shift=0.0):
    """Scores are normal, around three times the noise level."""
    level = RNG.choice(levels, count) + RNG.random(count) / 10
    return Scored(RNG.normal(3 * level.round() + shift), level, RNG.choice(classes, count))


def flagged(thresholds, frames, rate=0.05):
    return np.mean(thresholds.at(rate).excess(frames) > 0)


@pytest.fixture(scope="module")
def first():
    return Thresholds.calibrate(*scored(20_000)[:2])


def test_thresholds_hold_at_every_noise_level(first):
    for level in range(4):
        assert flagged(first, scored(5000, [level]), 0.03) == pytest.approx(0.03, abs=0.012)


def test_a_rate_finer_than_the_calibration_is_refused():
    with pytest.raises(iqduel.InvalidInput, match=r"calibrated for false_alarm 0\.025 to"):
        Thresholds.calibrate(np.arange(50.0)).at(0.01)


@pytest.mark.parametrize("shift", [-2, 2])
def test_a_capture_moves_only_the_levels_and_classes_that_it_covers(first, shift):
    updated = first.updated([scored(1000, [2], [1], shift)], 3)
    assert flagged(updated, scored(5000, [2], [1], shift)) == pytest.approx(0.05, abs=0.02)
    for others in (scored(500, [0, 1]), scored(500, [2], [0, 2])):
        assert np.array_equal(updated.at(0.05).excess(others), first.at(0.05).excess(others))


def test_the_rate_holds_in_each_capture_and_after_a_second_update(first):
    easy, hard, later = (
        {"levels": [1], "shift": -1},
        {"levels": [1], "shift": 1},
        {"levels": [3], "shift": 2},
    )
    updated = first.updated([scored(2000, **easy), scored(500, **hard)], 3)
    updated = updated.updated([scored(500, **later)], 3)
    for kind in (hard, later):
        assert flagged(updated, scored(5000, **kind)) == pytest.approx(0.05, abs=0.025)


def test_tensors_get_the_thresholds_that_arrays_get(first):
    table, frames = first.updated([scored(100, shift=1)], 3).at(0.1), scored(50)
    tensors = tf.constant(frames.noise_level, tf.float32), tf.constant(frames.classes, tf.int32)
    assert np.array_equal(table.of(*tensors), table.of(*frames[1:]))
