"""A fixed-frequency transmitter with RadioML's eleven modulations, behind a multipath channel."""

import numpy as np
import scipy
from scipy import fft

from iqduel.frames import Array
from iqduel.signals import baseband
from iqduel.signals.baseband import Rng

CLASSES = (
    "8PSK", "AM-DSB", "AM-SSB", "BPSK", "CPFSK", "GFSK",
    "PAM4", "QAM16", "QAM64", "QPSK", "WBFM", "noise",
)  # fmt: skip
SAMPLE_RATE_HZ = 200_000.0
FRAME_LENGTH = 128
SYMBOL_SAMPLES = 8

_BLOCK = 2 * FRAME_LENGTH  # A frame is cut from the middle, away from the block's wrap-around.
_CONSTELLATIONS = {
    "BPSK": baseband.psk(2),
    "QPSK": baseband.psk(4),
    "8PSK": baseband.psk(8),
    "PAM4": baseband.pam(4),
    "QAM16": baseband.qam(16),
    "QAM64": baseband.qam(64),
}
_PATH_DELAYS = np.array([0, 0.9, 1.7])
_PATH_GAINS = np.array([1, 0.8, 0.3])


def waveforms(rng: Rng, label: str, count: int) -> Array:
    """Noise-free frames of one class, after the channel. `noise` is an empty channel."""
    if label == "noise":
        return baseband.white_noise(rng, (count, FRAME_LENGTH))
    spectra = fft.fft(modulate(rng, label, count)) * _multipath(rng, count)
    frames = np.empty((count, FRAME_LENGTH), np.complex64)
    stretched = _BLOCK + rng.binomial(24, 0.5, count) - 12  # A symbol-rate error near 1% RMS.
    for length in np.unique(stretched):
        block = scipy.signal.resample(spectra[stretched == length], length, axis=1, domain="freq")
        frames[stretched == length] = block[:, FRAME_LENGTH // 2 :][:, :FRAME_LENGTH]
    offset_hz = rng.choice([-1, 1], (count, 1)) * _log_uniform(rng, 0.5, 1000, count)
    cycles = offset_hz * np.arange(FRAME_LENGTH) / SAMPLE_RATE_HZ + rng.random((count, 1))
    return frames * baseband.phasor(2 * np.pi * cycles)


def modulate(rng: Rng, label: str, count: int, length: int = _BLOCK) -> Array:
    """One class as it leaves the transmitter. `length` is a whole number of symbols."""
    if label in _CONSTELLATIONS:
        symbols = rng.choice(_CONSTELLATIONS[label], (count, length // SYMBOL_SAMPLES))
        roll_off = rng.uniform(0.2, 0.5, (count, 1))
        timing = rng.uniform(0, SYMBOL_SAMPLES, count)
        return baseband.pulse_train(symbols, SYMBOL_SAMPLES, roll_off, timing)
    if label in ("CPFSK", "GFSK"):
        return _fsk(rng, count, length, gaussian=label == "GFSK")
    top_hz = 3_000 if label == "WBFM" else 5_000
    sideband = baseband.analytic_audio(
        rng, count, 4 * length, 300 / SAMPLE_RATE_HZ, top_hz / SAMPLE_RATE_HZ
    )[:, :length]
    if label == "AM-SSB":
        return sideband
    if label == "AM-DSB":
        return 1 + _log_uniform(rng, 0.003, 0.5, count) * sideband.real
    deviation_hz = 75_000 * _log_uniform(rng, 0.002, 0.3, count) * sideband.real
    return baseband.phasor(2 * np.pi * np.cumsum(deviation_hz, axis=1) / SAMPLE_RATE_HZ)


def _fsk(rng: Rng, count: int, length: int, *, gaussian: bool) -> Array:
    """Binary FSK. Half of the frames have RadioML's modulation index, the rest any usual one."""
    tones = baseband.held_symbols(rng, baseband.pam(2), count, length, SYMBOL_SAMPLES)
    lowest = 0.25 if gaussian else 0.5
    index = np.where(rng.random((count, 1)) < 0.5, lowest, rng.uniform(lowest, 1.2, (count, 1)))
    if gaussian:
        bandwidth = rng.uniform(0.3, 0.5, (count, 1)) / SYMBOL_SAMPLES
        gain = 2 ** (-0.5 * (fft.rfftfreq(length) / bandwidth) ** 2)
        tones = fft.irfft(fft.rfft(tones) * gain)
    return baseband.phasor(np.cumsum(tones, axis=1) * np.pi * index / SYMBOL_SAMPLES)


def _multipath(rng: Rng, count: int) -> Array:
    """Frequency responses of a Rician path (K = 4) and two Rayleigh echoes of varied strength."""
    taps = baseband.white_noise(rng, (count, 3)) * _PATH_GAINS
    taps[:, 0] = np.sqrt(4 / 5) + taps[:, 0] * np.sqrt(1 / 5)
    taps[:, 1:] *= rng.uniform(0, 1.2, (count, 1))
    delays = _PATH_DELAYS * rng.uniform(0.5, 1.5, (count, 1))
    return np.einsum("np,npf->nf", taps.astype(np.complex64), baseband.delay(_BLOCK, delays))


def _log_uniform(rng: Rng, low: float, high: float, count: int) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), (count, 1))).astype(np.float32)
