"""One transmitter's continuous, noise-free baseband: what it is, and whether a stream is it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import fft

from iqduel.errors import InvalidInput
from iqduel.frames import Array, unit_power
from iqduel.link.analysis import GUARD_BAND, Link, analyse, link_of, occupied_band
from iqduel.link.constellations import constellation_named
from iqduel.link.pulses import MAX_RESIDUAL, Pulses, fit_pulses, timed

WINDOW_STEPS = 128
"""A waveform is judged, and its link measured, in windows of this many steps."""
_STEPS_A_CHANNEL = 1.5
_MIN_SAMPLES = 4096
_TRIAL_WINDOWS = 24
_SPECTRUM_TOLERANCE = 0.25
_ENVELOPE_TOLERANCE = 0.1
_STEADY = 0.1
"""No eighth of a window has less of its mean power than this, unless the signal pauses."""


@dataclass(frozen=True)
class Waveform:
    """Frequencies are in cycles a sample.

    Attributes:
        modulation: a constellation's name, or `""` for any other signal, such as FSK.
        centre, width: of its channel.
        symbol_samples: samples a symbol, if they are known.
        roll_off: of its pulses, if it has a constellation.
        spread: the standard deviation of its spectrum.
        ripple: that of its envelope, at unit power.
    """

    modulation: str
    centre: float
    width: float
    symbol_samples: float | None
    roll_off: float | None
    spread: float
    ripple: float

    @property
    def step(self) -> int:
        """The samples in which its channel holds about one new symbol."""
        return max(round(_STEPS_A_CHANNEL / self.width), 2)

    @classmethod
    def of(cls, samples: Array, label: str, symbol_samples: float | None = None) -> Waveform:
        """Raises `InvalidInput` if the samples are not what `label` and `symbol_samples` say."""
        if len(samples) < _MIN_SAMPLES:
            raise InvalidInput(f"{len(samples):,} samples are far too few to learn a waveform from")
        length = min(8192, len(samples) // 4)
        wide = steady(_spread_out(samples, length))
        if not len(wide):
            raise InvalidInput("the waveform is silent, or pauses too often; give a continuous one")
        low, high = np.median(occupied_band(wide), axis=0).tolist()
        other = cls("", (low + high) / 2, high - low, None, None, 0, 0)
        windows = steady(_spread_out(samples, min(WINDOW_STEPS * other.step, length)))
        pulses, residual = fit_pulses(windows, symbol_samples)
        link = link_of(windows, [""] * len(windows), pulses, residual)
        ((found, count),) = Counter(link.modulations.tolist()).most_common(1)
        named, texture = constellation_named(label), np.median(_texture(windows), axis=1).tolist()
        if not named and not (found and count > 0.75 * len(windows)):
            return cls("", other.centre, other.width, symbol_samples, None, *texture[1:])
        if not found or (named and found != named.name):
            raise InvalidInput(f"the waveform is {_what(windows, label)}, and the label is {label}")
        _, roll_off, centre, period = np.median(np.array(pulses)[:, link.has_symbols], 1).tolist()
        if symbol_samples and abs(period / symbol_samples - 1) > 0.002:
            raise InvalidInput(
                f"the waveform has {period:.5g} samples a symbol, and the rates given make it "
                f"{symbol_samples:.5g}"
            )
        width = min((1 + roll_off + 2 * GUARD_BAND) / period, 1)
        return cls(found, centre, width, symbol_samples or period, roll_off, *texture[1:])

    def link(self, windows: Array) -> tuple[Link, Array]:
        """For windows of unit power. Also says which of them are this waveform."""
        if self.symbol_samples and self.roll_off:
            pulses, residual = timed(windows, self.symbol_samples, self.roll_off, self.centre)
        else:
            pulses, residual = Pulses(*np.ones((4, len(windows)))), np.ones(len(windows))
        link = link_of(windows, [self.modulation] * len(windows), pulses, residual)
        link.channel[:] = self.centre - self.width / 2, self.centre + self.width / 2
        if self.modulation:
            return link, link.modulations == self.modulation
        centre, spread, ripple = _texture(windows)
        is_same = np.abs(np.log(spread / self.spread + 1e-9)) < _SPECTRUM_TOLERANCE
        is_same &= np.abs(centre - self.centre) < self.width / 4
        return link, is_same & (
            np.abs(ripple - self.ripple) < _ENVELOPE_TOLERANCE + self.ripple / 3
        )

    def difference(self, windows: Array) -> str:
        """What windows that are not this waveform are instead, in words."""
        own = _other(self.spread, self.ripple)
        if self.symbol_samples and self.roll_off:
            own = _pulsed(self.modulation, self.roll_off, self.centre, self.symbol_samples)
        return f"the input is {_what(windows, self.modulation)}; the generator is for {own}"


def steady(windows: Array) -> Array:
    """Those in which the signal never pauses, at unit power."""
    return unit_power(windows[is_steady(windows)])


def is_steady(windows: Array) -> Array:
    eighths = np.abs(windows[:, : windows.shape[1] // 8 * 8]).reshape(len(windows), 8, -1)
    levels = np.mean(eighths, axis=2, dtype=float) ** 2
    return np.asarray(levels.min(axis=1) > _STEADY * levels.mean(axis=1))


def _spread_out(samples: Array, length: int) -> Array:
    starts = np.linspace(0, len(samples) - length, _TRIAL_WINDOWS).astype(int)
    return samples[starts[:, None] + np.arange(length)]


def _texture(windows: Array) -> Array:
    """`[3, n]`: each window's mean frequency, its spread and its ripple."""
    density = np.abs(fft.fft(windows * np.hanning(windows.shape[1]))) ** 2
    density, frequency = density / density.sum(1, keepdims=True), fft.fftfreq(windows.shape[1])
    centre = density @ frequency
    spread = np.sqrt(np.maximum(density @ frequency**2 - centre**2, 0))
    return np.stack([centre, spread, np.abs(windows).std(axis=1)])


def _what(windows: Array, expected: str) -> str:
    link = analyse(windows, [""] * len(windows))
    ((found, _),) = Counter(link.modulations.tolist()).most_common(1)
    pulses, residual = fit_pulses(windows)
    if found and np.median(residual) >= MAX_RESIDUAL:
        return f"{found} that already hops, and not its baseband from before the hop mixer"
    if found:
        return _pulsed(found, *np.median(pulses, axis=1)[1:])
    if constellation_named(expected):
        return "not one continuous, noise-free train of PSK or QAM with root-raised-cosine pulses"
    return _other(*np.median(_texture(windows), axis=1)[1:])


def _pulsed(modulation: str, roll_off: float, centre: float, symbol_samples: float) -> str:
    words = (
        f"{modulation} at {symbol_samples:.4g} samples a symbol with a roll-off of {roll_off:.2f}"
    )
    is_centred = abs(centre * symbol_samples) < 0.002
    return words if is_centred else f"{words}, centred at {centre:.2g} of the sample rate"


def _other(spread: float, ripple: float) -> str:
    return (
        f"a signal with an RMS bandwidth of {spread:.2g} of the sample rate, "
        f"whose envelope varies by {ripple:.0%}"
    )
