"""A simulated band: bursts of the general classes at random times and offsets, and a receiver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import fft

from iqduel.errors import InvalidInput
from iqduel.frames import Array, Frames, unit_power
from iqduel.signals import general
from iqduel.signals.baseband import Rng, log_uniform, phasor, white_noise
from iqduel.signals.receivers import PERFECT

_PATH = replace(
    PERFECT, max_echo_gain=0.3, max_phase_noise_rad=1.0, max_drift_hz=0.0005, fault_share=0.3
)
_SMOOTH_ENVELOPES = ("2FSK", "4FSK", "BPSK", "QPSK", "8PSK", "chirp", "FM", "carrier")
_CAPTURED = ("OOK", "2FSK", "QPSK", "chirp", "OFDM", "FM", "BPSK", "4FSK", "QAM16", "AM")
_CAPTURE_RATE_HZ = 2.4e6
_MAX_BURSTS = 10_000


@dataclass(frozen=True)
class SentBurst:
    label: str
    start: int
    count: int
    offset: float
    """In cycles a sample, as is the bandwidth."""
    bandwidth: float
    snr_db: float
    """Inside that bandwidth."""


def simulate_capture(
    count: int | None, snr_db: Sequence[float], seed: int, classes: Sequence[str] | None = None
) -> tuple[Frames, list[str]]:
    """One long frame of an RTL-SDR's band, and its bursts' classes, which are taken in turn."""
    classes = classes or _CAPTURED
    count = len(classes) if count is None else count
    if unknown := set(classes) - set(general.CLASSES):
        raise InvalidInput(
            f"unknown class {min(unknown)!r}; choose from {', '.join(general.CLASSES)}"
        )
    if not 1 <= count <= _MAX_BURSTS:
        raise InvalidInput(f"a capture holds 1 to {_MAX_BURSTS:,} bursts; got {count:,}")
    if not (len(snr_db) and all(abs(each) <= 100 for each in snr_db)):
        raise InvalidInput("a capture needs an SNR between -100 and 100 dB")
    labels = np.resize(classes, count).tolist()
    samples, _ = any_band(np.random.default_rng(seed), labels, np.resize(snr_db, count))
    samples *= 0.9 / np.abs(samples).max()  # It fits the integer formats too.
    return Frames(samples[None], sample_rate_hz=_CAPTURE_RATE_HZ), labels


def any_band(
    rng: Rng, labels: Sequence[str], snrs_db: Sequence[float] | Array, mean_gap: int = 4_000
) -> tuple[Array, list[SentBurst]]:
    """One burst for each label and SNR, behind a receiver that may have any of the usual faults."""
    passband = rng.uniform(0.6, 1) if rng.random() < 0.3 else 1
    samples, sent = _bursts(rng, labels, snrs_db, passband, mean_gap)
    if rng.random() < 0.3:
        samples += 0.03 * rng.random() * samples.conj()
    samples += white_noise(rng, samples.shape)
    if passband < 1:
        size = fft.next_fast_len(len(samples))
        slope = np.abs(fft.fftfreq(size).astype(np.float32)) * 2 / passband
        gain = 1 / np.sqrt(1 + np.minimum(slope, 1.3) ** np.float32(log_uniform(rng, 12, 150)))
        samples = fft.ifft(fft.fft(samples, size) * gain)[: len(samples)]
    if rng.random() < 0.3:
        samples += 3 * white_noise(rng, (1,))
    return samples.astype(np.complex64), sent


def _bursts(
    rng: Rng,
    labels: Sequence[str],
    snrs_db: Sequence[float] | Array,
    passband: float,
    mean_gap: int,
) -> tuple[Array, list[SentBurst]]:
    parts, sent, position = [], [], 0
    for label, snr_db in zip(labels, snrs_db, strict=True):
        length = log_uniform(rng, 1500, 9000) if rng.random() < 0.8 else log_uniform(rng, 400, 1500)
        wave = general.transmit(rng, label, int(length))
        wave = np.pad(wave, (8, fft.next_fast_len(len(wave) + 16) - len(wave) - 8))
        if rng.random() < 0.5:
            wave = _PATH.receive(rng, wave[None], 1)[0]
        # The power of these two is nearly all in one line.
        bandwidth = {"AM": 0.2, "carrier": log_uniform(rng, 0.003, 0.03)}.get(label)
        bandwidth = bandwidth or max(_bandwidth(wave), 0.02)
        stretch = _stretch(rng, label, bandwidth, passband)
        if stretch != 1:
            wave = scipy.signal.resample(wave, fft.next_fast_len(round(len(wave) * stretch)))
        bandwidth = min(bandwidth / stretch, 1)
        offset = rng.uniform(-1, 1) * max(0.9 * passband - 1.3 * bandwidth, 0.02) / 2
        wave = wave * phasor(2 * np.pi * (offset * np.arange(len(wave)) % 1))
        if rng.random() < 0.08:  # The ADC clips.
            limit = rng.uniform(0.6, 1.5) * (1 if label in _SMOOTH_ENVELOPES else 1.7)
            wave = wave.real.clip(-limit, limit) + 1j * wave.imag.clip(-limit, limit)
        gap = int(mean_gap * rng.uniform(0.6, 1.5))
        parts += [
            np.zeros(gap, np.complex64),
            unit_power(wave) * (10 ** (snr_db / 10) * bandwidth) ** 0.5,
        ]
        sent.append(SentBurst(label, position + gap, len(wave), offset, bandwidth, float(snr_db)))
        position += gap + len(wave)
    return np.concatenate([*parts, np.zeros(2 * mean_gap)], dtype=np.complex64), sent


def _stretch(rng: Rng, label: str, bandwidth: float, passband: float) -> float:
    """Some signals nearly fill the band, and some are far narrower than it."""
    chance = rng.random()
    if chance < 0.25:
        return (
            bandwidth / (passband * rng.uniform(0.4, 2 if label == "OOK" else 0.75))
            if bandwidth > 0.1
            else 1
        )
    return log_uniform(rng, 1.5, 8) if chance < 0.5 else 1


def _bandwidth(wave: Array) -> float:
    """Of 95% of its power."""
    total = np.cumsum(np.abs(fft.fftshift(fft.fft(wave))) ** 2)
    return float(
        np.diff(np.searchsorted(total, total[-1] * np.array([0.025, 0.975])))[0] / len(wave)
    )
