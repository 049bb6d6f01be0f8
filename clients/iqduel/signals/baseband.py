"""Baseband building blocks. Each waveform is `[count, length]`: one stream a row."""

import numpy as np
from scipy import fft

from iqduel.frames import Array

Rng = np.random.Generator
_SPARE_SYMBOLS = 16


def white_noise(rng: Rng, shape: tuple[int, ...]) -> Array:
    """Circular Gaussian noise of unit power, complex64."""
    parts = rng.standard_normal((*shape, 2), np.float32) * np.float32(0.5**0.5)
    return parts.view(np.complex64)[..., 0]


def phasor(radians: Array) -> Array:
    """exp(j·radians) as complex64."""
    angle = np.asarray(radians, np.float32)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1).view(np.complex64)[..., 0]


def psk(order: int) -> Array:
    return np.exp(2j * np.pi * np.arange(order) / order)


def pam(order: int) -> Array:
    return np.arange(1.0 - order, order, 2)


def qam(order: int) -> Array:
    side = pam(round(order**0.5))
    return (side[:, None] + 1j * side).ravel()


def root_raised_cosine(
    length: int, symbol_samples: float | Array, roll_off: float | Array
) -> Array:
    """The filter's gain at each of `length` FFT bins, 1 at DC."""
    symbol_rates = np.abs(fft.fftfreq(length)) * symbol_samples
    into_slope = np.clip((symbol_rates - (1 - roll_off) / 2) / roll_off, 0, 1)
    return np.cos(np.pi / 2 * into_slope).astype(np.float32)


def delay(length: int, samples: Array) -> Array:
    """The frequency response `[..., length]` of delays of `samples`, whole or fractional."""
    return phasor(-2 * np.pi * fft.fftfreq(length) * samples[..., None])


def pulse_train(symbols: Array, length: int, roll_off: float | Array, timing: Array) -> Array:
    """Root-raised-cosine pulses, the first centred `timing` samples in. The ends wrap round."""
    symbol_samples = length / symbols.shape[1]
    bins = np.rint(fft.fftfreq(length) * length).astype(int) % symbols.shape[1]
    shaping = root_raised_cosine(length, symbol_samples, roll_off) * delay(length, timing)
    return fft.ifft(fft.fft(symbols.astype(np.complex64))[:, bins] * shaping) * symbol_samples


def linear(
    rng: Rng,
    constellation: Array,
    count: int,
    length: int,
    symbol_samples: float,
    roll_off: float | Array,
) -> Array:
    """Random symbols with random timing, cut from a longer train so that nothing wraps round."""
    symbols = fft.next_fast_len(int(length / symbol_samples) + _SPARE_SYMBOLS)
    drawn, timing = rng.choice(constellation, (count, symbols)), rng.random(count) * symbol_samples
    return pulse_train(drawn, round(symbols * symbol_samples), roll_off, timing)[:, :length]


def held_symbols(rng: Rng, levels: Array, count: int, length: int, symbol_samples: float) -> Array:
    """Random `levels`, each held for a symbol, with random symbol timing."""
    symbols = rng.choice(levels, (count, int(length / symbol_samples) + 2))
    position = np.arange(length) / symbol_samples + rng.random((count, 1))
    return np.take_along_axis(symbols, position.astype(int), axis=1)


def fm(cycles: Array) -> Array:
    """A carrier whose frequency, in cycles a sample, follows each row."""
    return phasor(2 * np.pi * (np.cumsum(cycles, axis=1, dtype=np.float64) % 1))


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def wander(rng: Rng, length: int, cycles: float) -> Array:
    """`[length]`: a smooth random curve of about unit variance, with up to `cycles` a sample."""
    position = np.arange(length, dtype=np.float32) * np.float32(2 * cycles) + rng.random(
        dtype=np.float32
    )
    knots, before = rng.standard_normal(int(position[-1]) + 2, np.float32), position.astype(int)
    return knots[before] + np.diff(knots)[before] * np.sin(np.pi / 2 * (position % 1)) ** 2


def analytic_audio(
    rng: Rng, count: int, length: int, low: float, high: float, slopes: tuple[float, float] = (0, 1)
) -> Array:
    """Unit-power noise between two positive frequencies in cycles a sample, stronger below.

    Its real part is the audio, and the whole is that audio's upper sideband.
    """
    frequency = fft.fftfreq(fft.next_fast_len(length + int(1.5 / low)))
    bins = np.flatnonzero((frequency >= low) & (frequency <= high))
    spectrum = np.zeros((count, len(frequency)), np.complex64)
    tilt = (frequency[bins] / low) ** -rng.uniform(*slopes, (count, 1))
    tilt /= np.linalg.norm(tilt, axis=1, keepdims=True)
    spectrum[:, bins] = white_noise(rng, (count, len(bins))) * tilt
    return fft.ifft(spectrum, norm="forward")[:, :length]
