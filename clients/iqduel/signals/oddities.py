"""Transmitters of none of the general classes, from which that guard learns what is unfamiliar."""

import numpy as np
from scipy import fft

from iqduel.frames import Array, unit_power
from iqduel.signals import baseband, keyed
from iqduel.signals.audio import any_audio
from iqduel.signals.baseband import Rng, log_uniform, phasor


def oddity(rng: Rng, length: int) -> Array:
    kinds = (
        _many_tones,
        _other_points,
        _other_points,
        _hopper,
        _pulses,
        _comb,
        _both_sidebands,
        _collision,
    )
    return kinds[rng.integers(len(kinds))](rng, max(length, 2500))


def _many_tones(rng: Rng, length: int) -> Array:
    order, span = int(rng.choice([8, 8, 16, 32])), rng.uniform(0.1, 0.25)
    symbol = rng.choice([0.5, 1, 1, 2]) * order / span
    tones = baseband.held_symbols(
        rng, baseband.pam(order), 1, int(max(length, 30 * symbol)), symbol
    )
    return baseband.fm(tones * span / order / 2)[0]


def _other_points(rng: Rng, length: int) -> Array:
    scattered = baseband.white_noise(rng, (int(rng.integers(3, 7)),))
    choices = baseband.pam(4), baseband.pam(8), baseband.psk(3), scattered - scattered.mean()
    return keyed.linear(rng, length, choices[rng.integers(len(choices))].astype(complex))


def _hopper(rng: Rng, length: int) -> Array:
    symbol = rng.uniform(15, 40)
    (wave,) = baseband.linear(rng, baseband.psk(4), 1, length, symbol, 0.35)
    hops = np.linspace(-0.1, 0.1, rng.integers(3, 9))
    return (
        wave
        * baseband.fm(baseband.held_symbols(rng, hops, 1, length, symbol * rng.uniform(3, 10)))[0]
    )


def _pulses(rng: Rng, length: int) -> Array:
    """Of a radar, each with a code of its own kind."""
    chip, count = int(rng.integers(4, 8)), int(rng.integers(7, 26))
    code = phasor(2 * np.pi * rng.integers(4, size=count) / rng.choice([2, 4]))
    return np.resize(np.r_[code, np.zeros(rng.integers(8, 18))].repeat(chip), length)


def _comb(rng: Rng, length: int) -> Array:
    """Evenly spaced tones of one level, as interference and test signals have."""
    period = int(log_uniform(rng, 30, 200))
    passed = np.abs(fft.fftfreq(period)) < rng.uniform(0.07, 0.15)
    return np.resize(fft.ifft(phasor(2 * np.pi * rng.random(period)) * passed), length)


def _both_sidebands(rng: Rng, length: int) -> Array:
    """With the carrier suppressed."""
    return any_audio(rng, length, rng.uniform(0.05, 0.12), is_rich=True).real + 0j


def _collision(rng: Rng, length: int) -> Array:
    one, other = keyed.frequency_shift(rng, length, 2), keyed.linear(rng, length, baseband.psk(2))
    turn = phasor(2 * np.pi * rng.uniform(-0.08, 0.08) * np.arange(length))
    return np.resize(unit_power(one), length) + np.resize(unit_power(other), length) * turn
