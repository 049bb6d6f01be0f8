"""Captures of the digital classes of fixed-cnn, whose symbol rates are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from iqduel.frames import Array, unit_power
from iqduel.signals import fixed
from iqduel.signals.baseband import phasor, white_noise

DIGITAL = ("BPSK", "QPSK", "8PSK", "PAM4", "QAM16", "QAM64", "GFSK", "CPFSK")
_BANDWIDTH = 1.35  # In symbol rates, for the in-band SNR.


@dataclass(frozen=True)
class TrueBurst:
    label: str
    start: int
    count: int
    offset: float
    """In cycles a sample."""
    symbol_samples: float


def wideband_capture(
    labels: Sequence[str],
    snr_db: tuple[float, float] = (10, 25),
    seed: int = 0,
) -> tuple[Array, list[TrueBurst]]:
    """One burst for each label, over noise of unit power.

    Args:
        snr_db: the range of SNRs inside each burst's own band.
    """
    rng = np.random.default_rng(seed)
    parts, bursts, position = [], [], 0
    for label in labels:
        length = fixed.FRAME_LENGTH * int(rng.integers(16, 64))
        frames = unit_power(fixed.modulate(rng, label, 1, length).astype(np.complex64))
        count = round(length * rng.uniform(10, 40) / fixed.SYMBOL_SAMPLES)
        symbol_samples = fixed.SYMBOL_SAMPLES * count / length
        offset, gap = rng.uniform(-0.35, 0.35), int(rng.integers(4_000, 20_000))
        gain = np.sqrt(10 ** (rng.uniform(*snr_db) / 10) * _BANDWIDTH / symbol_samples)
        wave = scipy.signal.resample(frames.ravel(), count)
        parts += [np.zeros(gap), gain * wave * phasor(2 * np.pi * (offset * np.arange(count) % 1))]
        bursts.append(TrueBurst(label, position + gap, count, offset, symbol_samples))
        position += gap + count
    samples = np.concatenate([*parts, np.zeros(10_000)], dtype=np.complex64)
    return samples + white_noise(rng, samples.shape), bursts
