"""What analogue transmitters carry. Time is in samples, and the band is up to `top` cycles each."""

import numpy as np
from scipy import fft

from iqduel.frames import Array
from iqduel.signals.baseband import Rng, analytic_audio, log_uniform, phasor, wander


def any_audio(rng: Rng, length: int, top: float, *, is_rich: bool = False) -> Array:
    """Analytic, at unit power. Rich audio is never a tone or two, or flat noise."""
    kinds = [_speech] * 4 + [_music] * 2 + [_sloping_noise] * 2
    kinds += [] if is_rich else [_tones, _tones, _flat_noise, _flat_noise]
    audio = kinds[rng.integers(len(kinds))](rng, length, top)
    return (audio / np.sqrt(np.mean(np.abs(audio) ** 2) + 1e-20)).astype(np.complex64)


def _speech(rng: Rng, length: int, top: float) -> Array:
    """Syllables: a gliding pitch or a hiss, through formants that move."""
    pitch = top * log_uniform(rng, 0.025, 0.08) * np.exp(0.1 * wander(rng, length, top / 600))
    cycles = np.cumsum(pitch, dtype=float) + rng.random()
    pulses = np.diff(np.floor(cycles), prepend=0).astype(np.float32) / np.sqrt(pitch.mean())
    is_hiss = wander(rng, length, top / 500) > 1
    source = np.where(is_hiss, 0.4, 0.1 * rng.random()) * rng.standard_normal(length, np.float32)
    size = fft.next_fast_len(length)
    spectrum, tone = fft.fft(source + pulses * ~is_hiss, size), fft.fftfreq(size) / top
    band = (tone > rng.uniform(0.02, 0.12)) / (1 + np.abs(tone) ** 16)
    tilt, voice = rng.uniform(0, 1.3), np.zeros(length, np.complex64)
    for centre in rng.uniform([0.08, 0.15, 0.3, 0.6], [0.2, 0.35, 0.7, 0.9]):
        formant = band / (1 + 1j * (tone - centre) / rng.uniform(0.02, 0.1)) * centre**-tilt
        voice += fft.ifft(spectrum * formant)[:length] * np.exp(
            0.6 * wander(rng, length, top / 400)
        )
    syllables = np.abs(wander(rng, length, top / rng.uniform(150, 900)) + rng.uniform(0, 2))
    return voice * syllables


def _music(rng: Rng, length: int, top: float) -> Array:
    notes = _tones(rng, length, top, int(rng.integers(3, 9)))
    swell = np.exp(rng.uniform(0, 0.4) * wander(rng, length, top / 300))
    return notes * swell + rng.choice([0, 0.2, 0.5]) * _sloping_noise(rng, length, top)


def _tones(rng: Rng, length: int, top: float, count: int | None = None) -> Array:
    count = count or int(rng.integers(1, 4))
    cycles = top * rng.uniform(0.1, 1, (count, 1)) * np.arange(length) + rng.random((count, 1))
    return (rng.uniform(0.3, 1, count) / count**0.5) @ phasor(2 * np.pi * (cycles % 1))


def _sloping_noise(rng: Rng, length: int, top: float) -> Array:
    return analytic_audio(rng, 1, length, top * rng.uniform(0.05, 0.15), top, (0.25, 1.2))[0]


def _flat_noise(rng: Rng, length: int, top: float) -> Array:
    return analytic_audio(rng, 1, length, top * rng.uniform(0.01, 0.15), top, (0, 0.2))[0]
