"""Keeps a perturbation inside a band, silent at the frame's ends, and off the link's own signal."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import fft

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq
from iqduel.link.analysis import occupancy
from iqduel.link.pulses import Projection
from iqduel.link.receiver import cell_window, cells
from iqduel.signals.channel import Band, band_in_cycles
from iqduel_services.attacks.air import TENSORFLOW
from iqduel_services.attacks.attack import Attack
from iqduel_services.attacks.problem import Problem
from iqduel_services.models.layers import frame_rms, to_complex, to_real
from iqduel_services.norms import unit_length, within_peak
from iqduel_services.target import Target

_MIN_BAND_BINS = 6
_OCCUPIED = 0.3  # Of the frame's mean power, in a time-frequency cell.
_PEAK_ROUNDS = 4
_CEILING_SHARE = 0.7
"""Of the growth that the peak is allowed, in decibels. Cancelling a peak in band leaves some."""


class Shaping(NamedTuple):
    """Complex gains, each with a leading axis of frames or of 1."""

    taper: tf.Tensor
    passband: tf.Tensor
    symbols: Projection | None = None
    """What is taken out, where a frame is PSK or QAM."""
    link_mask: tf.Tensor | None = None
    """For each time-frequency cell of any other frame: low where its own signal is."""
    ceiling: tf.Tensor | None = None
    """`[n, 1, 1]`, real: the largest magnitude that a perturbed frame should have."""


def design_shaping(attack: Attack, problem: Problem) -> Shaping | None:
    """None if the attack's settings ask for no shaping."""
    link, length = problem.link, problem.iq.shape[1]
    if not (attack.band_hz or link):
        return None
    edges = np.array([stated_band(attack.band_hz, length, problem.sample_rate_hz)])
    if not link:
        return _design_band(edges, length)
    shaping = _design_band(edges if attack.band_hz or attack.whole_band else link.channel, length)
    samples, floor = from_iq(problem.iq), 10 ** (-attack.link_protection_db / 20)
    depth, (mixer, upper, lower, clock) = (1 - floor) ** 0.5, link.projection
    density = occupancy(samples)
    density /= _OCCUPIED * density.mean(axis=(1, 2), keepdims=True)
    mask = np.where(link.has_symbols[:, None, None], 1, floor + (1 - floor) / (1 + density**2))
    growth = 10 ** (min(_CEILING_SHARE * attack.max_peak_growth_db, 100) / 20)
    return shaping._replace(
        symbols=Projection(mixer, upper * depth, lower * depth, clock),
        link_mask=mask.astype(np.complex64),
        ceiling=growth * np.abs(samples).max(axis=1)[:, None, None],
    )


def stated_band(band_hz: Band | None, length: int, sample_rate_hz: float | None) -> Band:
    """In cycles a sample. Raises `InvalidInput` if frames of this length cannot keep to it."""
    low, high = band_in_cycles("band_hz", band_hz, sample_rate_hz) if band_hz else (-1.0, 1.0)
    if (high - low) * length < _MIN_BAND_BINS:
        raise InvalidInput(
            f"band_hz must span at least {_MIN_BAND_BINS}/{length} of the sample rate "
            f"for frames of {length} samples"
        )
    return low, high


def _design_band(edges: Array, length: int) -> Shaping:
    """A taper for the frame's ends, and a pass band narrowed by what that taper spreads.

    A frame that is merely band-limited splatters where it meets the next one.
    """
    low, high = edges[:, :1], edges[:, 1:]
    ramp = np.clip(12 / (high - low), length / 32, length / 2)
    frequency, time = fft.fftfreq(length), np.arange(length)
    passband = (frequency >= low + 1.2 / ramp) & (frequency <= high - 1.2 / ramp)
    taper = np.sin(np.pi / 2 * np.minimum(np.minimum(time, time[::-1]) / ramp, 1)) ** 2
    return Shaping(taper.astype(np.complex64), passband.astype(np.complex64))


def shape(iq: tf.Tensor, shaping: Shaping | None) -> tf.Tensor:
    """A symmetric, positive operator, so a shaped gradient still points uphill."""
    if shaping is None:
        return iq
    samples = _band_limit(to_complex(iq) * shaping.taper, shaping)
    if shaping.symbols is not None:
        samples -= shaping.symbols.apply(samples, TENSORFLOW)
        masked = _synthesise(cells(samples, TENSORFLOW) * shaping.link_mask, iq.shape[1])
        samples = _band_limit(masked, shaping)
    return to_real(samples * shaping.taper)


def at_radius(problem: Problem, draws: Array, shaping: Shaping | None) -> Array:
    """`draws` shaped, and scaled to the L2 budget."""
    return problem.target.compiled(_direction)(draws, shaping) * problem.radius


def limit_peak(
    iq: tf.Tensor, delta: tf.Tensor, peak: tf.Tensor | None, shaping: Shaping | None
) -> tf.Tensor:
    """Clips the sum. Clipping splatters, so under shaping it cancels peaks in band instead."""
    if shaping is None:
        return delta if peak is None else within_peak(iq, delta, peak)
    for _ in range(0 if peak is None and shaping.ceiling is None else _PEAK_ROUNDS):
        sent = iq + (delta if peak is None else within_peak(iq, delta, 0.98 * peak))
        if shaping.ceiling is not None:
            sent /= tf.minimum(frame_rms(sent), 1.0)  # A lower mean raises the ratio too.
            size = tf.sqrt(tf.square(sent[..., :1]) + tf.square(sent[..., 1:]))
            sent *= shaping.ceiling / tf.maximum(size, shaping.ceiling)
        excess = to_complex(iq + delta - sent)
        delta -= 1.5 * to_real(_band_limit(excess * shaping.taper, shaping) * shaping.taper)
    return delta


def settled(problem: Problem, delta: Array, shaping: Shaping | None, *, limits_peak: bool) -> Array:
    """After more of `limit_peak`, so that one peak does not hold a whole perturbation down."""
    for _ in range(_PEAK_ROUNDS):
        peak = problem.peak if limits_peak else None
        delta = problem.target.compiled(_limited)(problem.iq, delta, peak, shaping)
    return delta


def _limited(_target: Target, *arguments: tf.Tensor) -> tf.Tensor:
    return limit_peak(*arguments)


def _direction(_target: Target, draws: tf.Tensor, shaping: Shaping | None) -> tf.Tensor:
    return unit_length(shape(draws, shaping))


def _band_limit(samples: tf.Tensor, shaping: Shaping) -> tf.Tensor:
    return tf.signal.ifft(tf.signal.fft(samples) * shaping.passband)


def _synthesise(spectra: tf.Tensor, length: int) -> tf.Tensor:
    first, second = tf.split(tf.signal.ifft(spectra) * cell_window(length), 2, axis=2)
    overlapped = second[:, :-1] + first[:, 1:]
    return tf.reshape(overlapped, (-1, overlapped.shape[1] * overlapped.shape[2]))[:, :length]
