"""Keeps a perturbation inside a band, silent at the frame's ends, and off the link's own signal."""

import numpy as np
import tensorflow as tf
from scipy import fft, ndimage, signal

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel.signals.channel import Band, band_in_cycles
from iqduel_services.attacks.norms import within_peak
from iqduel_services.attacks.objectives import Tensors
from iqduel_services.attacks.problem import Problem
from iqduel_services.models.layers import to_complex, to_real

_MIN_BAND_BINS = 6
_OCCUPIED = 0.3  # Of the frame's mean power, in a time-frequency cell.
_PEAK_ROUNDS = 4


def design_shaping(problem: Problem) -> dict[str, Array]:
    """The tensors that `shape` takes. Empty if the settings ask for no shaping."""
    settings, length = problem.settings, problem.iq.shape[1]
    shaping = {}
    if settings.band_hz or settings.over_the_air:
        shaping = design_band(settings.band_hz, length, problem.sample_rate_hz)
    if settings.over_the_air and settings.link_protection_db:
        cells = np.abs(_analyse(to_complex(problem.iq))) ** 2
        cells = ndimage.uniform_filter(cells, (1, 3, 3), mode=("wrap", "nearest", "wrap"))
        occupancy = cells / (_OCCUPIED * cells.mean(axis=(1, 2), keepdims=True))
        floor = 10 ** (-settings.link_protection_db / 20)
        shaping["link_mask"] = (floor + (1 - floor) / (1 + occupancy**2)).astype(np.complex64)
    return shaping


def design_band(
    band_hz: Band | None, length: int, sample_rate_hz: float | None
) -> dict[str, Array]:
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
    return {
        "taper": taper[None].astype(np.complex64),
        "passband": passband[None].astype(np.complex64),
    }


def shape(iq: tf.Tensor, shaping: Tensors) -> tf.Tensor:
    """A symmetric, positive operator, so a shaped gradient still points uphill."""
    if "taper" not in shaping:
        return iq
    samples = _band_limit(to_complex(iq) * shaping["taper"], shaping)
    if "link_mask" in shaping:
        masked = _synthesise(_analyse(samples) * shaping["link_mask"], iq.shape[1])
        samples = _band_limit(masked, shaping)
    return to_real(samples * shaping["taper"])


def limit_peak(iq: tf.Tensor, delta: tf.Tensor, given: Tensors) -> tf.Tensor:
    """Clips the sum. Clipping splatters, so under shaping it cancels peaks in band instead."""
    if "taper" not in given:
        return within_peak(iq, delta, given["peak"])
    for _ in range(_PEAK_ROUNDS):
        excess = to_complex(delta - within_peak(iq, delta, 0.98 * given["peak"]))
        delta -= 1.5 * to_real(_band_limit(excess * given["taper"], given) * given["taper"])
    return delta


def _band_limit(samples: tf.Tensor, shaping: Tensors) -> tf.Tensor:
    return tf.signal.ifft(tf.signal.fft(samples) * shaping["passband"])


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
