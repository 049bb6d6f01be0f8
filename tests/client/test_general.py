import numpy as np
import pytest

import iqduel
from iqduel.frames import power
from iqduel.signals import general
from iqduel.signals.band import any_band


def medians(label, measure):
    frames = iqduel.simulate("general", 15, None, 1, [label]).samples
    return np.median([measure(frame) for frame in frames])


@pytest.mark.parametrize("label", [*general.CLASSES, general.UNKNOWN])
def test_every_burst_has_unit_power_at_any_length(label):
    rng = np.random.default_rng(0)
    for length in np.geomspace(400, 9000, 25).astype(int):
        assert power(general.transmit(rng, label, length)) == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    ("label", "low", "high"),
    [("2FSK", 1, 1.1), ("4FSK", 1, 1.1), ("FM", 1, 1.1), ("chirp", 1, 1.1), ("QPSK", 1.05, 1.3),
     ("QAM64", 1.35, 1.65), ("OFDM", 1.75, 2.2), ("noise", 1.8, 2.2)],
)  # fmt: skip
def test_envelopes_have_their_textbook_kurtosis(label, low, high):
    assert low <= medians(label, lambda x: np.mean(np.abs(x) ** 4) / power(x) ** 2) <= high


@pytest.mark.parametrize(("label", "order"), [("BPSK", 2), ("QPSK", 4)])
def test_psk_has_a_line_at_its_order_and_none_below(label, order):
    def line(exponent):
        return lambda x: np.abs(np.fft.fft(x**exponent)).max() / np.abs(x**exponent).sum()

    assert medians(label, line(order)) > 0.4 > medians(label, line(order // 2))


def test_a_frame_is_tuned_to_its_main_lobe():
    def inside(frame):
        density = np.abs(np.fft.fft(frame)) ** 2
        return (
            density[np.abs(np.fft.fftfreq(len(frame))) < general.LOBE_SHARE / 2].sum()
            / density.sum()
        )

    assert medians("QAM16", inside) == pytest.approx(0.95, abs=0.02)


def test_a_band_has_each_burst_where_and_as_strong_as_it_says():
    samples, sent = any_band(np.random.default_rng(0), ["QPSK", "OFDM", "2FSK"], [30] * 3)
    for burst in sent:
        own = samples[burst.start : burst.start + burst.count]
        assert np.var(own) / burst.bandwidth == pytest.approx(1000, rel=0.15)
        assert np.angle(np.vdot(own[:-1], own[1:])) / 2 / np.pi == pytest.approx(
            burst.offset, abs=0.03
        )
