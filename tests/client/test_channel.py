from dataclasses import replace

import numpy as np
import pytest

import iqduel
from iqduel.frames import power, to_iq
from iqduel.signals.receivers import PERFECT, cheap_receiver

RATE, LENGTH = 40_000, 2000
TIME = np.arange(LENGTH)


def heard(cycles=0.0, **fields):
    """A tone of amplitude 1,000 behind those faults alone, scaled back."""
    tone = np.tile(1000 * np.exp(2j * np.pi * cycles * TIME), (300, 1))
    channel = replace(PERFECT, max_phase_rad=0, **fields)
    return channel.apply(iqduel.Frames(tone, sample_rate_hz=RATE)).samples / 1000


def assert_reaches(values, limit):
    assert 0.9 * limit < np.abs(values).max() <= 1.005 * limit


def test_a_perfect_receiver_changes_nothing():
    assert heard(0.1) == pytest.approx(np.exp(0.2j * np.pi * TIME) * np.ones((300, 1)), abs=1e-6)


def test_the_carrier_is_offset_and_drifts_within_its_range():
    def hz(samples):
        return np.angle(samples[:, 1:] / samples[:, :-1]) / 2 / np.pi * RATE

    offsets = hz(heard(max_carrier_offset_hz=1000))
    assert offsets.min() < -900 and offsets.max() > 900
    assert_reaches(offsets, 1000)
    drifting = hz(heard(max_drift_hz=200))
    assert_reaches(drifting[:, -1] - drifting[:, 0], 200)


def test_phase_noise_is_a_random_walk():
    end = np.angle(heard(max_phase_noise_rad=0.6)[:, -1])
    assert end.std() == pytest.approx(0.6 / 3**0.5, rel=0.15)


def test_a_clock_error_scales_every_frequency():
    turned = heard(0.25, max_clock_error_ppm=100) * np.exp(-0.5j * np.pi * TIME)
    assert np.abs(turned) == pytest.approx(np.ones_like(turned.real), abs=2e-3)
    assert_reaches(np.angle(turned[:, -1] / turned[:, 0]) / (0.5 * np.pi * LENGTH) * 1e6, 100)
    with pytest.raises(iqduel.InvalidInput, match="at most 250"):
        heard(max_clock_error_ppm=300)


def test_the_filter_passes_the_centre_and_can_stop_the_edge():
    assert power(heard(0.2, min_passband=0.7)).min() > 0.99
    assert np.quantile(power(heard(0.45, min_passband=0.7)), 0.3) < 0.01


@pytest.mark.parametrize(("field", "bins"), [("max_spur_db", 200), ("max_dc_db", 1)])
def test_a_spur_is_anywhere_and_dc_is_at_the_centre(field, bins):
    added = heard(0.1, **{field: -10}) - heard(0.1)
    assert_reaches(power(added), 0.1)
    assert bins <= len(set(np.abs(np.fft.fft(added)).argmax(1))) <= 1.5 * bins


def test_gain_steps_between_two_levels():
    levels_db = 20 * np.log10(np.abs(heard(max_gain_step_db=6)))
    assert_reaches(np.ptp(levels_db, axis=1), 6)
    assert np.mean([len(np.unique(row.round(2))) == 2 for row in levels_db]) > 0.95


def test_imbalance_gives_the_textbook_image():
    for fields, image in (
        ({"max_gain_imbalance_db": 1}, (10**0.05 - 1) / (10**0.05 + 1)),
        ({"max_phase_imbalance_deg": 5}, np.tan(np.radians(2.5))),
    ):
        spectrum = np.fft.fft(heard(0.1, **fields))
        assert_reaches(spectrum[:, -200] / spectrum[:, 200], image)


def test_the_converter_rounds_and_clips():
    errors = to_iq(heard(0.0123, max_adc_step=0.2) - heard(0.0123))
    assert_reaches(errors, 0.1)
    peaks = np.abs(to_iq(heard(0.0123, min_full_scale_db=-12))).max(axis=(1, 2))
    assert_reaches(1 / peaks, 10**0.6)


def test_only_a_share_of_frames_meets_a_fault():
    changed = power(heard(0.1, max_dc_db=0, fault_share=0.3) - heard(0.1)) > 1e-6
    assert changed.mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("field", ["max_adc_step", "min_passband", "snr_db", "fault_share"])
def test_a_setting_out_of_range_is_named(field):
    with pytest.raises(iqduel.InvalidInput, match=field):
        iqduel.Channel(**{field: float("nan")})


def test_a_setting_in_hertz_needs_a_sample_rate():
    with pytest.raises(iqduel.InvalidInput, match="needs a sample rate"):
        iqduel.Channel(filter_hz=(-1, 1)).apply(np.ones((1, 64), complex))


def test_a_drawn_channel_acts_alike_on_numpy_and_tensorflow_arrays():
    import tensorflow as tf

    from iqduel_services.attacks.air import TENSORFLOW

    frames = iqduel.simulate("fixed", 4, None)
    channel = replace(cheap_receiver(3000, fault_share=1), filter_hz=(-5e4, 5e4), snr_db=10)
    drawn = channel.draw(np.random.default_rng(3), 4, 128, frames.sample_rate_hz)
    found = drawn.apply(tf.constant(frames.samples), tf.ones((4, 1), tf.complex64), TENSORFLOW)
    assert found.numpy() == pytest.approx(channel.apply(frames, 3).samples, abs=1e-5)
