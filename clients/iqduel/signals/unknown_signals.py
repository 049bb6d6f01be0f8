"""Signals that neither simulator makes, from which a guard learns what is unfamiliar."""

import numpy as np
from scipy import fft

from iqduel.frames import Array, unit_power
from iqduel.signals import baseband
from iqduel.signals.baseband import Rng, phasor, white_noise


def unknown_signals(rng: Rng, count: int, length: int) -> Array:
    """Unit-power frames of mixed kinds, at SNRs from 3 to 35 dB."""
    kinds = (_wide_fsk, _on_off, _noise_like, _chirps, _tones, _fast_or_off_centre)
    each = -(-count // len(kinds))
    signals = np.concatenate([kind(rng, each, length) for kind in kinds])[:count]
    signals = unit_power((signals + 1e-3).astype(np.complex64)) * phasor(
        2 * np.pi * rng.random((count, 1))
    )
    noise_gain = 10 ** (-rng.uniform(3, 35, (count, 1)) / 20)
    return unit_power((signals + noise_gain * white_noise(rng, signals.shape)).astype(np.complex64))


def _wide_fsk(rng: Rng, count: int, length: int) -> Array:
    tones = [
        baseband.held_symbols(rng, baseband.pam(order), 1, length, int(rng.integers(6, 40)))[0]
        for order in rng.choice([2, 2, 4], count)
    ]
    return phasor(
        np.cumsum(tones, axis=1) * rng.uniform(0.6, 2.5, (count, 1)) / np.abs(tones).max(1)[:, None]
    )


def _on_off(rng: Rng, count: int, length: int) -> Array:
    keyed = baseband.held_symbols(rng, np.arange(2.0), count, length, 8)
    keyed[::2] = baseband.held_symbols(rng, np.arange(2.0), len(keyed[::2]), length, 13)
    return keyed


def _noise_like(rng: Rng, count: int, length: int) -> Array:
    """OFDM and spread spectrum look like this."""
    passed = np.abs(fft.fftfreq(length)) < rng.uniform(0.09, 0.4, (count, 1))
    return fft.ifft(white_noise(rng, (count, length)) * passed)


def _chirps(rng: Rng, count: int, length: int) -> Array:
    period = np.exp(rng.uniform(np.log(24), np.log(2 * length), (count, 1)))
    sweep = (np.arange(length) / period + rng.random((count, 1))) % 1 - 0.5
    span = rng.uniform(0.12, 0.8, (count, 1)) * rng.choice([-1, 1], (count, 1))
    return phasor(2 * np.pi * np.cumsum(sweep * span, axis=1))


def _tones(rng: Rng, count: int, length: int) -> Array:
    frequency = rng.uniform(-1, 1, (count, 5, 1)) * rng.uniform(0.08, 0.45, (count, 1, 1))
    gain = white_noise(rng, (count, 5, 1)) * (
        np.arange(5)[:, None] < rng.integers(2, 6, (count, 1, 1))
    )
    return (gain * phasor(2 * np.pi * frequency * np.arange(length))).sum(axis=1)


def _fast_or_off_centre(rng: Rng, count: int, length: int) -> Array:
    frames = []
    for symbol_samples in rng.choice([2, 3, 4, 8, 8], count):
        constellation = baseband.qam(rng.choice([4, 16]))
        (pulses,) = baseband.linear(rng, constellation, 1, length, symbol_samples, 0.35)
        offset = rng.choice([-1, 1]) * rng.uniform(0.06, 0.4) if symbol_samples == 8 else 0
        frames.append(pulses * phasor(2 * np.pi * offset * np.arange(length)))
    return np.array(frames)
