"""Baseband building blocks. Each waveform is `[count, length]` and periodic in `length`."""

import numpy as np
from scipy import fft

from iqduel.frames import Array

Rng = np.random.Generator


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


def root_raised_cosine(length: int, symbol_samples: int, roll_off: float | Array) -> Array:
    """The filter's gain at each of `length` FFT bins, 1 at DC."""
    symbol_rates = np.abs(fft.fftfreq(length)) * symbol_samples
    into_slope = np.clip((symbol_rates - (1 - roll_off) / 2) / roll_off, 0, 1)
    return np.cos(np.pi / 2 * into_slope).astype(np.float32)


def delay(length: int, samples: Array) -> Array:
    """The frequency response `[..., length]` of delays of `samples`, whole or fractional."""
    return phasor(-2 * np.pi * fft.fftfreq(length) * samples[..., None])


def pulse_train(
    symbols: Array, symbol_samples: int, roll_off: float | Array, timing: Array
) -> Array:
    """Root-raised-cosine pulses, the first centred `timing` samples into each row."""
    length = symbols.shape[1] * symbol_samples
    spectrum = np.tile(fft.fft(symbols.astype(np.complex64)), symbol_samples)
    shaping = root_raised_cosine(length, symbol_samples, roll_off) * delay(length, timing)
    return fft.ifft(spectrum * shaping) * symbol_samples


def held_symbols(rng: Rng, levels: Array, count: int, length: int, symbol_samples: int) -> Array:
    """Random `levels`, each held for a symbol, with random symbol timing."""
    symbols = rng.choice(levels, (count, length // symbol_samples + 2))
    position = np.arange(length) + rng.integers(symbol_samples, size=(count, 1))
    return np.take_along_axis(symbols, position // symbol_samples, axis=1)


def analytic_audio(rng: Rng, count: int, length: int, low: float, high: float) -> Array:
    """Unit-power noise between two positive frequencies in cycles a sample, stronger below.

    Its real part is the audio, and the whole is that audio's upper sideband.
    """
    frequency = fft.fftfreq(length)
    bins = np.flatnonzero((frequency >= low) & (frequency <= high))
    spectrum = np.zeros((count, length), np.complex64)
    tilt = (frequency[bins] / low) ** -rng.uniform(0, 1, (count, 1))
    tilt /= np.linalg.norm(tilt, axis=1, keepdims=True)
    spectrum[:, bins] = white_noise(rng, (count, len(bins))) * tilt
    return fft.ifft(spectrum, norm="forward")
