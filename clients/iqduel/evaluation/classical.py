"""A listener with no network: it finds the symbols by a spectral line, and reads cumulants."""

import numpy as np
from scipy import fft, ndimage

from iqduel.frames import Array, unit_power
from iqduel.link.constellations import CONSTELLATIONS
from iqduel.link.pulses import USUAL_ROLL_OFF, at_instants, interpolation, timed
from iqduel.signals.baseband import phasor

_CANDIDATES = CONSTELLATIONS[:6]
_OTHER = "other"
_MAX_DISTANCE = 0.35


def classical_labels(stretches: Array, symbol_samples: float) -> Array:
    """A constellation's name for each row of many symbols, or `other`. It knows the rate."""
    samples, length = unit_power(stretches), stretches.shape[1]
    density = np.abs(fft.fft(samples)) ** 2
    in_band = ndimage.uniform_filter1d(density, round(1.2 * length / symbol_samples), mode="wrap")
    centres = fft.fftfreq(length)[in_band.argmax(axis=1), None]
    samples = samples * phasor(-2 * np.pi * centres * np.arange(length))
    pulses = timed(samples, symbol_samples, USUAL_ROLL_OFF)[0]
    (mixer, upper, lower, _), instants = pulses.projection(length), pulses.instants(length)
    symbols = at_instants(samples, mixer, upper + lower, *interpolation(instants, length))
    found = np.stack([_signature(x[at < length]) for x, at in zip(symbols, instants, strict=True)])
    expected = np.stack([_signature(each.points, is_received=False) for each in _CANDIDATES])
    distances = np.linalg.norm(found[:, None] - expected, axis=2)
    names = np.array([each.name for each in _CANDIDATES])[distances.argmin(axis=1)]
    return np.where(distances.min(axis=1) < _MAX_DISTANCE, names, _OTHER)


def _signature(symbols: Array, *, is_received: bool = True) -> Array:
    """The lines in the second and fourth powers, which a carrier offset only moves, and C42."""
    symbols = symbols / np.sqrt(np.mean(np.abs(symbols) ** 2))
    lines = np.abs(fft.fft([symbols**2, symbols**4], 8 * len(symbols))) / len(symbols)
    second, fourth = lines.max(axis=1) if is_received else lines[:, 0]
    return np.array([second, fourth, np.mean(np.abs(symbols) ** 4) - second**2 - 2])
