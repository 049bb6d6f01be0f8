"""Fits root-raised-cosine pulses to noise-free frames, without knowing their symbols.

A train of such pulses fills only part of its own band's signal space. What a matched filter rejects
at the symbol instants is the rest, so the right fit leaves nothing of the frame there.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from iqduel.frames import Array
from iqduel.signals.baseband import phasor, root_raised_cosine
from iqduel.signals.realisation import NUMPY, ArrayOps

USUAL_ROLL_OFF = 0.35
EDGE_SYMBOLS = 3
"""A matched filter's output is unreliable this near to the end of a frame."""
MIN_SYMBOLS = 12
MAX_RESIDUAL = 0.004
"""Of the power, in a frame that such pulses describe."""
_GOOD_RESIDUAL = 0.0005
_ROUNDS = 3
_TAPS = np.arange(-2, 4)


class Projection(NamedTuple):
    """Keeps the part of a frame that reaches the receiver's symbol decisions. All are `[n, N]`."""

    mixer: Array
    upper: Array
    """The matched filter's gain at positive frequencies."""
    lower: Array
    clock: Array
    """Turns once a symbol, and is 1 at each symbol instant."""

    def apply(self, samples: Any, ops: ArrayOps = NUMPY) -> Any:
        """Sampling at the symbol rate folds each edge of the band onto the other."""
        spectrum, matched = ops.fft(samples * self.mixer), self.upper + self.lower
        folded = ops.ifft(spectrum * self.lower) * self.clock
        folded += ops.ifft(spectrum * self.upper) * ops.conj(self.clock)
        kept = (spectrum * matched + ops.fft(folded)) * matched
        return ops.ifft(kept) * ops.conj(self.mixer)


class Pulses(NamedTuple):
    """Each is `[n]`. Times are in samples from the middle of the frame."""

    timing: Array
    roll_off: Array
    offset: Array
    """Of the carrier, in cycles a sample."""
    symbol_samples: Array

    def projection(self, length: int) -> Projection:
        timing, roll_off, offset, period = (column[:, None] for column in self)
        time, is_upper = np.arange(length) - length / 2, fft.fftfreq(length) >= 0
        matched = root_raised_cosine(length, period, roll_off).astype(np.complex64)
        mixer, clock = (phasor(2 * np.pi * x) for x in (-offset * time, (time - timing) / period))
        return Projection(mixer, matched * is_upper, matched * ~is_upper, clock)

    def instants(self, length: int) -> Array:
        """`[n, K]`: where the symbols are, from the frame's start. Some rows run past its end."""
        period = self.symbol_samples[:, None]
        first = (self.timing[:, None] + length / 2) % period
        return first + period * np.arange(int(length / period.min()) + 1)


def interpolation(instants: Array, length: int) -> tuple[Array, Array]:
    """Positions and Lagrange's weights, each `[n, K, 6]`, for a frame that wraps round."""
    whole, fraction = np.divmod(instants[..., None], 1)
    to_weights = np.linalg.inv(np.vander(_TAPS, increasing=True))
    weights = fraction ** np.arange(len(_TAPS)) @ to_weights
    return (whole.astype(np.int32) + _TAPS.astype(np.int32)) % length, weights.astype(np.complex64)


def at_instants(
    samples: Any, mixer: Any, matched: Any, taps: Any, weights: Any, ops: ArrayOps = NUMPY
) -> Any:
    """`[n, K]`: a matched filter's output, read by the `taps` and `weights` of `interpolation`."""
    heard = ops.ifft(ops.fft(samples * mixer) * matched)
    return ops.sum(ops.take(heard, taps) * weights, 2)


def timed(
    samples: Array, symbol_samples: float, roll_off: float, offset: float = 0
) -> tuple[Pulses, Array]:
    """Pulses that are known but for each frame's own timing, and their residuals."""
    known = np.outer([0, roll_off, offset, symbol_samples], np.ones(len(samples)))
    pulses = _with_timing(samples, Pulses(*known))
    return pulses, _size(_residual(samples, pulses, _weights(samples, pulses)))


def fit_pulses(samples: Array, symbol_samples: float | None = None) -> tuple[Pulses, Array]:
    """For frames of unit power. Also gives the share of each that its pulses leave unexplained.

    A short frame says little about its own rate and carrier, so `symbol_samples` is tried first.
    """
    found, residual = np.zeros((4, len(samples))), np.full(len(samples), np.inf)
    stated = [(symbol_samples, 2), (symbol_samples, 4)] if symbol_samples else []
    for period, free in (*stated, (None, 4)):
        if (rows := np.flatnonzero(residual > _GOOD_RESIDUAL)).size:
            some = samples[rows]
            start = timed(some, period, USUAL_ROLL_OFF)[0] if period else _guess(some)
            pulses, left = _refined(some, start, free)
            better = left < residual[rows] / 3
            found[:, rows[better]], residual[rows[better]] = (
                np.array(pulses)[:, better],
                left[better],
            )
    return Pulses(*found), residual


def _guess(samples: Array) -> Pulses:
    """The two edges of the band beat at the symbol rate, which the bandwidth gives roughly."""
    length = samples.shape[1]
    lagged = np.sum(samples[:, 1:] * samples[:, :-1].conj(), axis=1) / (length - 1)
    offset = np.angle(lagged) / (2 * np.pi)
    centred = samples * phasor(-2 * np.pi * offset[:, None] * np.arange(length))
    spectrum, frequency = fft.fft(centred * np.hanning(length) ** 0.5), fft.fftfreq(length)
    density = np.abs(spectrum) ** 2
    rough = 3.9 * (density @ np.abs(frequency) / density.sum(axis=1))[:, None] + 1e-9
    edges = spectrum * np.minimum(np.abs(frequency) / rough * 2, 1) ** 3
    beat = fft.ifft(edges * (frequency > 0)) * fft.ifft(edges * (frequency < 0)).conj()
    rates = np.arange(4 * length) / (4 * length)
    lines = np.abs(fft.fft(beat, len(rates))) * (np.abs(rates / rough - 1) < 0.35)
    period = 1 / rates[lines.argmax(axis=1)].clip(MIN_SYMBOLS / length, 0.5)
    return _with_timing(samples, Pulses(period, 0 * period + USUAL_ROLL_OFF, offset, period))


def _with_timing(samples: Array, pulses: Pulses) -> Pulses:
    at_zero = pulses._replace(timing=0 * pulses.timing).projection(samples.shape[1])
    spectrum = fft.fft(samples * at_zero.mixer * np.hanning(samples.shape[1]).astype(np.float32))
    beat = fft.ifft(spectrum * at_zero.lower) * fft.ifft(spectrum * at_zero.upper).conj()
    turns = np.angle(np.sum(beat * at_zero.clock, axis=1)) / (2 * np.pi)
    return pulses._replace(timing=turns * pulses.symbol_samples)


def _refined(samples: Array, pulses: Pulses, free: int) -> tuple[Pulses, Array]:
    """Gauss and Newton's method, on the first `free` fields."""
    period, length, weights = pulses.symbol_samples, samples.shape[1], _weights(samples, pulses)
    steps = np.stack([0.01 * period, 0.01 + 0 * period, 0.005 / period, 0.02 * period**2 / length])
    values, left = np.array(pulses), _residual(samples, pulses, weights)
    for _ in range(_ROUNDS):
        trials = (Pulses(*values + steps * (np.arange(4) == i)[:, None]) for i in range(free))
        slopes = np.stack([_residual(samples, trial, weights) - left for trial in trials], axis=1)
        normal = slopes @ slopes.transpose(0, 2, 1) + 1e-7 * np.eye(free)
        moves = np.linalg.solve(normal, slopes @ left[..., None])[..., 0].T
        values[:free] -= moves.clip(-15, 15) * steps[:free]
        values[1], values[3] = values[1].clip(0.1, 1), values[3].clip(1.5, None)
        left = _residual(samples, Pulses(*values), weights)
    return Pulses(*values), _size(left)


def _weights(samples: Array, pulses: Pulses) -> Array:
    time = np.arange(length := samples.shape[1])
    inside = np.minimum(time, length - time) / pulses.symbol_samples[:, None] - EDGE_SYMBOLS + 1
    weights = np.clip(inside / EDGE_SYMBOLS, 1e-3, 1)
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)


def _residual(samples: Array, pulses: Pulses, weights: Array) -> Array:
    """`[n, 2N]`, real."""
    left = (samples - pulses.projection(samples.shape[1]).apply(samples)) * weights
    return left.astype(np.complex64, copy=False).view(np.float32)


def _size(residual: Array) -> Array:
    return np.sum(residual**2, axis=1)
