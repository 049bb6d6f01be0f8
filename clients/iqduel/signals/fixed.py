"""A fixed-frequency transmitter with RadioML's eleven modulations, behind a multipath channel."""

from dataclasses import replace

import numpy as np
from scipy import fft

from iqduel.frames import Array
from iqduel.signals import baseband
from iqduel.signals.baseband import Rng
from iqduel.signals.receivers import PERFECT

CLASSES = (
    "8PSK", "AM-DSB", "AM-SSB", "BPSK", "CPFSK", "GFSK",
    "PAM4", "QAM16", "QAM64", "QPSK", "WBFM", "noise",
)  # fmt: skip
SAMPLE_RATE_HZ = 200_000.0
FRAME_LENGTH = 128
SYMBOL_SAMPLES = 8

_FADING = replace(PERFECT, max_fading=1.2)
_USUAL_ROLL_OFF = 0.35
_MARGIN = 16  # Samples that are cut from each end, where a filter wraps round.
_CONSTELLATIONS = {
    "BPSK": baseband.psk(2),
    "QPSK": baseband.psk(4),
    "8PSK": baseband.psk(8),
    "PAM4": baseband.pam(4),
    "QAM16": baseband.qam(16),
    "QAM64": baseband.qam(64),
}


def streams(rng: Rng, label: str, count: int, length: int) -> Array:
    """`[count, length]`, after the channel and without noise. `noise` is an empty channel."""
    if label == "noise":
        return baseband.white_noise(rng, (count, length))
    sent = np.empty((count, fft.next_fast_len(length + 2 * _MARGIN)), np.complex64)
    stretch = 1 + (rng.binomial(24, 0.5, count) - 12) / 256  # A symbol-rate error near 1% RMS.
    for each in np.unique(stretch):
        rows = stretch == each
        sent[rows] = modulate(rng, label, rows.sum(), sent.shape[1], SYMBOL_SAMPLES * each)
    faded = _FADING.receive(rng, sent, SAMPLE_RATE_HZ)[:, _MARGIN:][:, :length]
    offset_hz = rng.choice([-1, 1], (count, 1)) * _log_uniform(rng, 0.5, 1000, count)
    return faded * baseband.fm(np.broadcast_to(offset_hz / SAMPLE_RATE_HZ, faded.shape))


def baseband_streams(rng: Rng, label: str, count: int, length: int) -> Array:
    """With RadioML's own symbol rate and roll-off, and no channel."""
    if label in _CONSTELLATIONS:
        points = _CONSTELLATIONS[label]
        return baseband.linear(rng, points, count, length, SYMBOL_SAMPLES, _USUAL_ROLL_OFF)
    return (streams if label == "noise" else modulate)(rng, label, count, length)


def modulate(
    rng: Rng, label: str, count: int, length: int, symbol_samples: float = SYMBOL_SAMPLES
) -> Array:
    """One class as it leaves the transmitter."""
    if label in _CONSTELLATIONS:
        roll_off = rng.uniform(0.2, 0.5, (count, 1))
        return baseband.linear(rng, _CONSTELLATIONS[label], count, length, symbol_samples, roll_off)
    if label in ("CPFSK", "GFSK"):
        return _fsk(rng, count, length, symbol_samples, gaussian=label == "GFSK")
    top_hz = 3_000 if label == "WBFM" else 5_000
    sideband = baseband.analytic_audio(
        rng, count, length, 300 / SAMPLE_RATE_HZ, top_hz / SAMPLE_RATE_HZ
    )
    if label == "AM-SSB":
        return sideband
    if label == "AM-DSB":
        return 1 + _log_uniform(rng, 0.003, 0.5, count) * sideband.real
    deviation_hz = 75_000 * _log_uniform(rng, 0.002, 0.3, count) * sideband.real
    return baseband.fm(deviation_hz / SAMPLE_RATE_HZ)


def _fsk(rng: Rng, count: int, length: int, symbol_samples: float, *, gaussian: bool) -> Array:
    """Binary FSK. Half of the frames have RadioML's modulation index, the rest any usual one."""
    longer = length + _MARGIN
    tones = baseband.held_symbols(rng, baseband.pam(2), count, longer, symbol_samples)
    lowest = 0.25 if gaussian else 0.5
    index = np.where(rng.random((count, 1)) < 0.5, lowest, rng.uniform(lowest, 1.2, (count, 1)))
    if gaussian:
        bandwidth = rng.uniform(0.3, 0.5, (count, 1)) / symbol_samples
        gain = 2 ** (-0.5 * (fft.rfftfreq(longer) / bandwidth) ** 2)
        tones = fft.irfft(fft.rfft(tones) * gain, longer)
    return baseband.fm(tones[:, _MARGIN // 2 :][:, :length] * index / 2 / symbol_samples)


def _log_uniform(rng: Rng, low: float, high: float, count: int) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), (count, 1))).astype(np.float32)
