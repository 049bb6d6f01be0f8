"""Fifteen kinds of transmitter, as they are met on the air: any rate, shape and length."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft

from iqduel.bursts.measure import excess_spectrum, occupied
from iqduel.bursts.waterfall import Excerpt
from iqduel.frames import Array, unit_power
from iqduel.signals import baseband, keyed
from iqduel.signals.audio import any_audio
from iqduel.signals.baseband import Rng, log_uniform, phasor, wander
from iqduel.signals.oddities import oddity

FRAME_LENGTH = 1024
SAMPLE_RATE_HZ = None
LOBE_SHARE = 0.35
"""How much of a frame's band the main lobe of its signal fills."""
UNKNOWN = "unknown"
"""`transmit` takes this label too."""


def transmit(rng: Rng, label: str, length: int) -> Array:
    """One burst of about `length` samples, at unit power, in a third of the band or less."""
    wave = (oddity if label == UNKNOWN else _MODULATORS[label])(rng, length).astype(np.complex64)
    if label != "noise":
        wave = _flawed(rng, wave, may_settle=label in _PACKETS)
    return unit_power(wave)


def streams(rng: Rng, label: str, count: int, length: int) -> Array:
    """`[count, length]`, without noise, and tuned as the front end would tune them."""

    def stream() -> Array:
        wave = transmit(rng, label, 3 * length)
        band = occupied(excess := excess_spectrum(wave, 1e-6))
        centre, lobe = band.centre / len(excess) - 0.5, band.lobe / len(excess)
        rate = max(lobe / LOBE_SHARE, 0.25 * length / len(wave))
        return np.resize(Excerpt(wave, 0).retuned(centre, rate), length)

    return np.stack([stream() for _ in range(count)])


def _am(rng: Rng, length: int) -> Array:
    audio = any_audio(rng, length, rng.uniform(0.05, 0.12)).real
    loudness = rng.uniform(0.3, 1.2) / np.quantile(np.abs(audio), 0.98)
    return 1 + np.clip(loudness * audio, -1, 1)


def _fm(rng: Rng, length: int) -> Array:
    ratio = log_uniform(rng, 0.7, 10)  # Of the peak deviation to the top of the audio.
    top = rng.uniform(0.08, 0.16) / (1 + ratio)
    audio = any_audio(rng, length, top).real
    audio = np.clip(audio / np.quantile(np.abs(audio), rng.choice([0.9, 0.99, 1])), -1, 1)
    return baseband.fm(audio[None] * top * ratio)[0]


def _ssb(rng: Rng, length: int) -> Array:
    top = rng.uniform(0.15, 0.3)
    wave = any_audio(rng, length, top, is_rich=True) * phasor(-np.pi * top * np.arange(length))
    return wave.conj() if rng.random() < 0.5 else wave


def _carrier(rng: Rng, length: int) -> Array:
    """It may drift, and a receiver's own spurs have skirts of phase noise."""
    time = np.linspace(-1, 1, length)
    radians = rng.choice([0, 1, 6]) * rng.normal() * time**2
    walk = np.cumsum(rng.standard_normal(length)) / length**0.5
    return phasor(radians + walk * rng.choice([0, 0.3, 1, 4]) * rng.random())


def _noise(rng: Rng, length: int) -> Array:
    edge, order = rng.uniform(0.07, 0.16), log_uniform(rng, 2, 40)
    gain = 1 / np.sqrt(
        1 + np.abs(fft.fftfreq(size := fft.next_fast_len(length)) / edge) ** (2 * order)
    )
    return fft.ifft(baseband.white_noise(rng, (size,)) * gain)[:length]


def _flawed(rng: Rng, wave: Array, *, may_settle: bool) -> Array:
    """What a cheap transmitter, and its movement, add."""
    if may_settle and rng.random() < 0.2:  # A bare carrier comes first.
        lead = int(min(len(wave) / 8, rng.uniform(20, 400)))
        wave = np.r_[np.full(lead, np.abs(wave).mean()), wave]
    time = np.arange(len(wave), dtype=np.float32)
    if rng.random() < 0.2:  # The amplifier compresses.
        size = np.abs(wave) / np.sqrt(np.mean(np.abs(wave) ** 2)) / rng.uniform(1.2, 2.5)
        wave = wave / (1 + size**4) ** 0.25
    if rng.random() < 0.5:
        ramp = log_uniform(rng, 2, 60)
        wave = wave * (1 - np.exp(-(time + 1) / ramp)) * (1 - np.exp(-(time[::-1] + 1) / ramp))
    if may_settle and rng.random() < 0.2:
        wave = wave * phasor(rng.normal(0, 4) * np.exp(-time / rng.uniform(30, 300)))
    if rng.random() < 0.25:
        wave = wave * np.exp(rng.uniform(0, 0.2) * wander(rng, len(wave), 1 / 4000))
    return wave.astype(np.complex64)


_MODULATORS: dict[str, Callable[[Rng, int], Array]] = {
    "OOK": keyed.on_off,
    "2FSK": partial(keyed.frequency_shift, order=2),
    "4FSK": partial(keyed.frequency_shift, order=4),
    "BPSK": partial(keyed.linear, points=baseband.psk(2)),
    "QPSK": partial(keyed.linear, points=baseband.psk(4)),
    "8PSK": partial(keyed.linear, points=baseband.psk(8)),
    "QAM16": partial(keyed.linear, points=baseband.qam(16)),
    "QAM64": partial(keyed.linear, points=baseband.qam(64)),
    "OFDM": keyed.ofdm,
    "chirp": keyed.chirp,
    "AM": _am,
    "FM": _fm,
    "SSB": _ssb,
    "carrier": _carrier,
    "noise": _noise,
}
CLASSES = tuple(_MODULATORS)
_PACKETS = ("2FSK", "4FSK", "BPSK", "QPSK")
WITHOUT_SYMBOL_RATE = ("OFDM", "chirp", "AM", "FM", "SSB", "carrier", "noise")
"""The classes whose spectral lines, if they have any, tell no symbol rate."""
