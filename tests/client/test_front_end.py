import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

import iqduel
from captures import wideband_capture
from iqduel.bursts.front_end import FrontEnd, Overrides
from iqduel.bursts.waterfall import Waterfall
from iqduel.frames import unit_power
from iqduel.signals import baseband
from iqduel.signals.baseband import white_noise

BY_SYMBOLS = iqduel.Card(("a", "b"), 128, symbol_samples=8)
BY_LOBE = iqduel.Card(("a", "b"), 1024, lobe_share=0.35)
WHOLE_BAND = iqduel.Card(("a", "b"), 2000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def bursts_of(samples, card=BY_LOBE, overrides=None, block=200_000):
    """The last part of each, whose box is that of the whole burst."""
    front_end, found = FrontEnd(card, overrides or Overrides(), 1e6), {}
    blocks = np.array_split(samples.astype(np.complex64), len(samples) // block + 1)
    for index, each in enumerate(blocks, 1):
        for part in front_end.push(each, is_last=index == len(blocks)):
            found[part.burst] = part if part.estimate else found[part.burst]
    return sorted(
        found.values(), key=lambda part: (round(part.box.start / 500), part.estimate.offset)
    )


def spans(bursts):
    return np.array([(burst.box.start, burst.box.end) for burst in bursts])


def tone(cycles, count):
    return np.exp(2j * np.pi * cycles * np.arange(count))


def qpsk(rng, count, symbol_samples, cycles):
    symbols = baseband.linear(rng, baseband.psk(4), 1, count, symbol_samples, 0.35)
    return unit_power(symbols)[0] * tone(cycles, count)


def in_noise(rng, count, *placed):
    samples = white_noise(rng, (count,)).astype(complex)
    for start, wave in placed:
        samples[start : start + len(wave)] += wave
    return samples


@pytest.mark.parametrize("amplitude", [1e-20, 1, 1e18])
def test_bursts_are_placed_and_measured_despite_dc(amplitude):
    samples, truth = wideband_capture(["BPSK", "QAM16", "CPFSK", "8PSK"], (15, 25), seed=3)
    found = bursts_of(amplitude * (samples + 5 - 2j), BY_SYMBOLS)
    assert spans(found) == pytest.approx(
        np.array([(sent.start, sent.start + sent.count) for sent in truth]), abs=150
    )
    for burst, sent in zip(found, truth, strict=True):
        assert burst.estimate.offset == pytest.approx(sent.offset, abs=0.05 / sent.symbol_samples)
        assert 1 / burst.estimate.symbol_rate == pytest.approx(sent.symbol_samples, rel=0.01)
        assert 1 < burst.estimate.bandwidth * sent.symbol_samples < 2.5


@given(st.floats(-0.45, 0.45), st.sampled_from([0.01, 0.1, 0.3]), st.integers(0, 3000))
def test_an_excerpt_holds_the_samples_of_its_band(cycles, width, start):
    samples, waterfall = tone(cycles, 8000).astype(np.complex64), Waterfall(256)
    waterfall.extend(samples[:4100], is_last=False)
    offset = waterfall.dc
    waterfall.extend(samples[4100:], is_last=True)
    if abs(offset) + abs(waterfall.dc) < 1e-3:
        found = waterfall.excerpt(start + 300, start + 4000, cycles, width)
        times = found.start + found.step * np.arange(len(found.samples))
        expected = np.exp(2j * np.pi * (cycles - found.centre) * times)
        assert found.samples == pytest.approx(expected, abs=0.03)


def test_noise_holds_no_bursts_whatever_the_receiver_does(rng):
    count = 3_000_000
    sloping = scipy.signal.lfilter([1, 0.6j], 1, white_noise(rng, (count,)))
    gain = 10 ** (0.3 * np.sin(np.arange(count) * 2 * np.pi / 1.7e6))
    assert bursts_of((sloping + 6 - 3j) * gain) == []


def test_stretches_of_zeros_leave_the_floor_alone(rng):
    samples = in_noise(rng, 600_000, (395_000, qpsk(rng, 4000, 10, 0.2)))
    samples[np.arange(len(samples)) % 30_000 >= 10_000] = 0
    assert spans(bursts_of(samples)) == pytest.approx(np.array([[395_000, 399_000]]), abs=100)


@pytest.mark.parametrize("block", [20_000, 262_144])
def test_a_signal_that_never_ends_is_one_burst_in_parts_of_bounded_length(rng, block):
    fsk = np.exp(1j * np.cumsum(np.repeat(rng.choice([-0.08, 0.08], 160_000), 20) + 1.0))
    (burst,) = bursts_of(in_noise(rng, len(fsk), (0, 3 * fsk)), block=block)
    assert spans([burst]) == pytest.approx(np.array([[0, len(fsk)]]), abs=20)
    assert burst.tuner.box.duration < 1_500_000


@pytest.mark.parametrize("level", [0.35, 0.5, 3])
def test_a_steady_spur_is_one_burst_though_others_cross_it(rng, level):
    crossing = [(start, 8 * qpsk(rng, 3000, 3, 0.1)) for start in (100_000, 299_000, 700_000)]
    spur, *others = bursts_of(in_noise(rng, 900_000, (0, level * tone(0.123, 900_000)), *crossing))
    assert spur.box.duration > 890_000
    assert (spur.estimate.offset, spur.estimate.bandwidth) == pytest.approx((0.123, 0), abs=1e-4)
    assert spans(others)[:, 0] == pytest.approx([100_000, 299_000, 700_000], abs=100)


@pytest.mark.parametrize("silence", [0, 30_000])
def test_a_tone_without_noise_is_found(silence):
    (burst,) = bursts_of(np.pad(tone(0.125, 100_000), silence))
    assert burst.estimate.offset == pytest.approx(0.125, abs=1e-4)
    assert burst.box.duration == pytest.approx(100_000, abs=300)


@pytest.mark.parametrize("symbol_samples", [12, 300])
@pytest.mark.parametrize(("delay", "weaker_db"), [(0, 0), (0, 8), (30_000, 0), (30_000, 15)])
def test_adjacent_channels_are_two_bursts(rng, symbol_samples, weaker_db, delay):
    spacing, gain = 1.4 / symbol_samples, (1000 / symbol_samples) ** 0.5
    one, other = (qpsk(rng, 120_000, symbol_samples, 0.1 + k * spacing) for k in (0, 1))
    placed = (20_000, gain * one), (20_000 + delay, gain * 10 ** (-weaker_db / 20) * other)
    found = bursts_of(in_noise(rng, 190_000, *placed))
    assert [b.estimate.offset for b in found] == pytest.approx(
        [0.1, 0.1 + spacing], abs=spacing / 10
    )
    assert spans(found)[:, 0] == pytest.approx([20_000, 20_000 + delay], abs=2000)


@pytest.mark.parametrize("chip", [4, 60, 2500])
def test_a_keyed_message_is_one_burst_with_its_own_bandwidth(rng, chip):
    def message():
        bits = rng.integers(2, size=40)
        chips = np.stack([np.ones(40), bits, bits, np.zeros(40)], axis=1).ravel()[:-1]
        return 5 * chips.repeat(chip) * tone(0.2, len(chips) * chip)

    starts = 10_000 + 220 * chip * np.arange(3)
    found = bursts_of(
        in_noise(rng, starts[-1] + 200 * chip + 10_000, *((s, message()) for s in starts))
    )
    assert spans(found) == pytest.approx(np.c_[starts, starts + 158 * chip], abs=2 * chip + 20)
    assert all(0.3 < burst.estimate.bandwidth * chip < 4 for burst in found)


def test_each_transponder_reply_is_a_burst(rng):
    def reply():
        bits = rng.integers(2, size=112)
        return np.r_[1, 0, 1, 0, 0, 0, 0, 1, 0, 1, np.zeros(6), np.c_[bits, 1 - bits].ravel()]

    starts = 3000 + np.cumsum(rng.integers(500, 9000, 20))
    placed = [(s, rng.uniform(6, 20) * reply() * tone(rng.normal(0, 0.03), 240)) for s in starts]
    found = bursts_of(in_noise(rng, starts[-1] + 5000, *placed))
    assert spans(found) == pytest.approx(np.c_[starts, starts + 240], abs=20)


@pytest.mark.parametrize("symbol_samples", [150, 3000])
def test_the_tones_of_wide_fsk_are_one_burst(rng, symbol_samples):
    fsk = baseband.fm(rng.choice([0.1, 0.2], (1, 60)).repeat(symbol_samples, axis=1))[0]
    (burst,) = bursts_of(in_noise(rng, len(fsk) + 40_000, (20_000, fsk)))
    assert (burst.estimate.offset, burst.estimate.bandwidth) == pytest.approx(
        (0.15, 0.105), abs=0.02
    )


@pytest.mark.parametrize("card", [WHOLE_BAND, BY_LOBE])
@pytest.mark.parametrize(("cycles", "gain"), [(0.1, 20), (-0.3, 20), (-0.3, 300)])
def test_a_short_strong_burst_leaves_the_long_weak_one_under_it(rng, card, cycles, gain):
    placed = (
        (20_000, 1.5 * qpsk(rng, 120_000, 25, 0.1)),
        (70_000, gain * qpsk(rng, 6000, 10, cycles)),
    )
    weak, strong = bursts_of(in_noise(rng, 160_000, *placed), card)
    assert spans([weak, strong]) == pytest.approx(np.array([[20e3, 140e3], [70e3, 76e3]]), abs=700)
    assert np.abs(weak.frames).max() < 8


def test_a_click_is_no_burst(rng):
    assert bursts_of(in_noise(rng, 50_000, (20_000, [300, -100j]))) == []


def test_a_burst_shorter_than_a_frame_is_repeated_to_fill_one(rng):
    (burst,) = bursts_of(in_noise(rng, 40_000, (20_000, 5 * qpsk(rng, 800, 10, 0.2))))
    (frame,) = burst.frames
    period = np.flatnonzero(frame == frame[0])[1]
    assert period == pytest.approx(80 / 0.35, rel=0.15)
    assert (frame[period:] == frame[:-period]).all()


def test_overrides_pick_a_burst_and_replace_its_estimates():
    samples, truth = wideband_capture(["BPSK", "QPSK"], seed=5)
    (burst,) = bursts_of(samples, BY_SYMBOLS, Overrides(truth[1].offset * 1e6, 5e4, 4e4))
    assert burst.estimate == pytest.approx((truth[1].offset, 0.05, 0.04))


@pytest.mark.parametrize("card", [BY_SYMBOLS, BY_LOBE, WHOLE_BAND])
@pytest.mark.parametrize("count", [1500, 20_900])
def test_taking_away_the_frames_of_a_burst_leaves_none_of_it(rng, card, count):
    samples = in_noise(rng, 60_000, (20_000, 30 * qpsk(rng, count, 20, -0.21)))
    (burst,) = bursts_of(samples, card)
    tuner = burst.tuner.with_ringing(len(samples))
    own = samples[tuner.box.start : tuner.box.end]
    own += tuner.up(-tuner.down(own))
    assert np.convolve(np.abs(samples) ** 2, np.ones(200) / 200).max() < 9  # Of 900.


PIECES = st.tuples(
    st.sampled_from(["zeros", "constant", "noise", "tone", "qpsk", "click"]),
    st.sampled_from([1, 7, 100, 700, 9000, 30_000]),
    st.sampled_from([1e-3, 1, 30, 1e4]),
)


@settings(max_examples=150)
@given(st.lists(PIECES, min_size=1, max_size=6), st.sampled_from([BY_SYMBOLS, BY_LOBE, WHOLE_BAND]))
def test_any_samples_give_finite_frames_inside_the_capture(pieces, card):
    rng = np.random.default_rng(0)
    kinds = {
        "zeros": np.zeros,
        "constant": np.ones,
        "noise": lambda count: white_noise(rng, (count,)),
        "tone": lambda count: tone(0.49, count),
        "qpsk": lambda count: qpsk(rng, count, 6, -0.2),
        "click": lambda count: np.arange(count) == 0,
    }
    samples = np.concatenate([gain * kinds[kind](count) for kind, count, gain in pieces])
    with np.errstate(divide="raise", over="raise", invalid="raise"):
        found = bursts_of(samples, card, block=20_000)
    for burst in found:
        assert 0 <= burst.tuner.box.start < burst.tuner.box.end <= len(samples)
        assert burst.estimate.bandwidth > 0 and np.isfinite(burst.frames).all()


def test_bursts_that_are_on_the_air_together_are_each_found(rng):
    sent = [(int(rng.integers(5_000, 90_000)), lane) for lane in np.arange(-0.4, 0.41, 0.05)]
    gains = 10 ** (rng.uniform(10, 28, len(sent)) / 20) / 50**0.5
    placed = [
        (t, g * qpsk(rng, 40_000, 50, lane)) for (t, lane), g in zip(sent, gains, strict=True)
    ]
    found = sorted(bursts_of(in_noise(rng, 140_000, *placed)), key=lambda b: b.estimate.offset)
    assert spans(found) == pytest.approx(np.array([(t, t + 40_000) for t, _ in sent]), abs=500)


def test_weak_bursts_are_found_beside_a_strong_signal_that_never_ends(rng):
    starts = np.arange(100_000, 2_900_000, 170_000)
    weak = [(start, 1.5 * qpsk(rng, 5000, 20, -0.1)) for start in starts]
    _, *found = bursts_of(in_noise(rng, 3_000_000, (0, 80 * qpsk(rng, 3_000_000, 12, 0.3)), *weak))
    assert spans(found)[:, 0] == pytest.approx(starts, abs=100)


def test_noise_of_less_than_one_adc_step_holds_no_bursts(rng):
    samples = 0.3 * in_noise(rng, 400_000, (200_000, 100 * qpsk(rng, 9000, 20, 0.1)))
    samples *= 1 + 0.4 * (np.arange(400_000) % 20_000 < 1500)
    assert spans(bursts_of(samples.round() / 128)) == pytest.approx(
        np.array([[200e3, 209e3]]), abs=50
    )


def test_a_weaker_burst_across_a_carrier_does_not_make_it_swallow_later_ones(rng):
    starts = np.arange(100_000, 3_900_000, 200_000)
    crossing = [(start, 0.6 * qpsk(rng, 9000, 50, 0.25)) for start in starts]
    crossing.append((30_000, qpsk(rng, 6000, 12, 0.28)))
    carrier, *found = bursts_of(
        in_noise(rng, 4_000_000, (0, 1.2 * tone(0.3, 4_000_000)), *crossing)
    )
    assert carrier.box.duration > 3_990_000 and carrier.estimate.bandwidth < 1e-4
    assert spans(found)[:, 0] == pytest.approx(starts, abs=1500)
