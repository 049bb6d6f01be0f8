"""Keeps a perturbation inside a band, silent at the frame's ends, and off the link's own signal."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import fft, ndimage, signal

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel.signals.channel import Band, band_in_cycles
from iqduel_services.attacks.attack import Attack
from iqduel_services.attacks.problem import Problem
from iqduel_services.models.layers import to_complex, to_real
from iqduel_services.norms import unit_length, within_peak
from iqduel_services.target import Target

_MIN_BAND_BINS = 6
_OCCUPIED = 0.3  # Of the frame's mean power, in a time-frequency cell.
_PEAK_ROUNDS = 4


class Shaping(NamedTuple):
    """Complex gains, each with a leading axis of frames or of 1."""

    taper: tf.Tensor
    passband: tf.Tensor
    link_mask: tf.Tensor | None = None
    """For each time-frequency cell: low where the frame's own signal is."""


def design_shaping(attack: Attack, problem: Problem) -> Shaping | None:
    """None if the attack's settings ask for no shaping."""
    if not (attack.band_hz or attack.over_the_air):
        return None
    shaping = design_band(attack.band_hz, problem.iq.shape[1], problem.sample_rate_hz)
    if not (attack.over_the_air and attack.link_protection_db):
        return shaping
    cells = np.abs(_analyse(to_complex(problem.iq))) ** 2
    cells = ndimage.uniform_filter(cells, (1, 3, 3), mode=("wrap", "nearest", "wrap"))
    occupancy = cells / (_OCCUPIED * cells.mean(axis=(1, 2), keepdims=True))
    floor = 10 ** (-attack.link_protection_db / 20)
    mask = floor + (1 - floor) / (1 + occupancy**2)
    return shaping._replace(link_mask=mask.astype(np.complex64))


def design_band(band_hz: Band | None, length: int, sample_rate_hz: float | None) -> Shaping:
    """A taper for the frame's ends, and a pass band narrowed by what that taper spreads.

    A frame that is merely band-limited splatters where it meets the next one.
    """
    low, high = band_in_cycles("band_hz", band_hz, sample_rate_hz) if band_hz else (-1.0, 1.0)
    if (high - low) * length < _MIN_BAND_BINS:
        raise InvalidInput(
            f"band_hz must span at least {_MIN_BAND_BINS}/{length} of the sample rate "
            f"for frames of {length} samples"
        )
    ramp = np.clip(12 / (high - low) if band_hz else 0, length / 32, length / 2)
    frequency = fft.fftfreq(length)
    passband = (frequency >= low + 1.2 / ramp) & (frequency <= high - 1.2 / ramp)
    taper = signal.windows.tukey(length, 2 * ramp / length)
    return Shaping(taper[None].astype(np.complex64), passband[None].astype(np.complex64))


def shape(iq: tf.Tensor, shaping: Shaping | None) -> tf.Tensor:
    """A symmetric, positive operator, so a shaped gradient still points uphill."""
    if shaping is None:
        return iq
    samples = _band_limit(to_complex(iq) * shaping.taper, shaping)
    if shaping.link_mask is not None:
        masked = _synthesise(_analyse(samples) * shaping.link_mask, iq.shape[1])
        samples = _band_limit(masked, shaping)
    return to_real(samples * shaping.taper)


def at_radius(problem: Problem, draws: Array, shaping: Shaping | None) -> Array:
    """`draws` shaped, and scaled to the L2 budget."""
    return problem.target.compiled(_direction)(draws, shaping) * problem.radius


def limit_peak(
    iq: tf.Tensor, delta: tf.Tensor, peak: tf.Tensor, shaping: Shaping | None
) -> tf.Tensor:
    """Clips the sum. Clipping splatters, so under shaping it cancels peaks in band instead."""
    if shaping is None:
        return within_peak(iq, delta, peak)
    for _ in range(_PEAK_ROUNDS):
        excess = to_complex(delta - within_peak(iq, delta, 0.98 * peak))
        delta -= 1.5 * to_real(_band_limit(excess * shaping.taper, shaping) * shaping.taper)
    return delta


def _direction(_target: Target, draws: tf.Tensor, shaping: Shaping | None) -> tf.Tensor:
    return unit_length(shape(draws, shaping))


def _band_limit(samples: tf.Tensor, shaping: Shaping) -> tf.Tensor:
    return tf.signal.ifft(tf.signal.fft(samples) * shaping.passband)


def _window(length: int) -> Array:
    """A root Hann window, about 100 samples long for a frame of 2,000 and 24 for one of 128."""
    return np.sqrt(signal.get_window("hann", 2 * round(1.12 * length**0.5))).astype(np.complex64)


def _analyse(samples: tf.Tensor) -> tf.Tensor:
    window = _window(samples.shape[1])
    half = len(window) // 2
    padded = tf.pad(samples, [(0, 0), (half, half + -samples.shape[1] % half)])
    return tf.signal.fft(tf.signal.frame(padded, len(window), half) * window)


def _synthesise(cells: tf.Tensor, length: int) -> tf.Tensor:
    window = _window(length)
    first, second = tf.split(tf.signal.ifft(cells) * window, 2, axis=2)
    overlapped = second[:, :-1] + first[:, 1:]
    return tf.reshape(overlapped, (-1, overlapped.shape[1] * overlapped.shape[2]))[:, :length]
