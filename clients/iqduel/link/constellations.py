"""Names the constellation of noise-free symbols, and says where its decision boundaries are."""

import re
from dataclasses import dataclass

import numpy as np

from iqduel.frames import Array
from iqduel.signals import baseband

_MAX_MISFIT = 0.035
"""RMS, in units of the symbols' own. Neighbouring constellations differ by 0.05 or more."""
_MIN_SYMBOLS_A_POINT = 0.6
"""Fewer symbols than this would fit a dense constellation by chance."""
_MAX_LIKENESS = 0.9
"""Of each symbol to the one before. Anything narrow passes for symbols that seldom change."""
_QUARTER_TURNS = np.array([1, 1j, -1, -1j])


@dataclass(frozen=True)
class Constellation:
    """Gray coded. Methods take symbols `[n, K]`, and which of them are `reliable`."""

    name: str
    order: int

    @property
    def is_psk(self) -> bool:
        return self.name.endswith("PSK")

    @property
    def points(self) -> Array:
        """At unit mean power."""
        family = (
            baseband.psk if self.is_psk else baseband.qam if "QAM" in self.name else baseband.pam
        )
        points = family(self.order).astype(complex)
        return np.asarray(points / np.sqrt(np.mean(np.abs(points) ** 2)))

    @property
    def distance(self) -> float:
        """From a point to its nearest boundary."""
        return float(np.abs(self.points[1:] - self.points[0]).min() / 2)

    def fit(self, symbols: Array, reliable: Array) -> tuple[Array, Array]:
        """Each row's amplitude and misfit. Neither depends on the carrier's phase or offset."""
        size = np.abs(symbols)
        level = np.sqrt(_mean(size**2, reliable)) + 1e-20
        if self.is_psk:
            turns = np.angle((symbols[:, 1:] * symbols[:, :-1].conj()) ** self.order)
            pairs = reliable[:, 1:] & reliable[:, :-1]
            spread = 1 - np.abs(_mean(np.exp(1j * turns), pairs))
            wobble = _mean((size / level[:, None] - 1) ** 2, reliable)
            return level, np.sqrt((np.abs(spread) / self.order**2 + wobble) / 2)
        doubt = min(1.5 / symbols.shape[1] ** 0.5, 0.4)
        levels = level * np.exp(np.linspace(-doubt, doubt, 41))[:, None]
        rings = np.unique(np.abs(self.points).round(6))
        scaled = size / levels[..., None]
        nearest = rings[np.searchsorted((rings[1:] + rings[:-1]) / 2, scaled)]
        misfits = np.sqrt(_mean((scaled - nearest) ** 2, reliable))
        best = misfits.argmin(axis=0), np.arange(len(symbols))
        return levels[best], misfits[best]

    def boundaries(self, symbols: Array, reliable: Array) -> tuple[Array, Array]:
        """For symbols at unit power, `[n, K, 4]` each.

        The first gives the direction away from each boundary. The second gives the share of a
        symbol's bits that are lost by crossing it.
        """
        bits, shape = np.log2(self.order), (*symbols.shape, 4)
        if self.is_psk:  # Each of its two boundaries is listed twice, and BPSK's one four times.
            sides = np.exp(1j * (np.pi / 2 - np.pi / self.order) * np.array([1, -1, 1, -1]))
            away = np.exp(1j * np.angle(symbols))[..., None] * sides
            return away, np.full(shape, 1 / bits / (4 if self.order == 2 else 2))
        is_square, reach = "QAM" in self.name, self.points.real.max()
        axes = np.exp(1j * np.linspace(0, np.pi, 48, endpoint=False))[:, None, None]
        turned = symbols * axes.conj()
        off = [
            np.abs(x / self.distance % 2 - 1) * self.distance for x in (turned.real, turned.imag)
        ]
        misfit = _mean(off[0] ** 2 + (off[1] if is_square else turned.imag) ** 2, reliable)
        sides = _QUARTER_TURNS if is_square else _QUARTER_TURNS**2
        away = np.broadcast_to(axes[misfit.argmin(axis=0)] * sides, shape)
        exists = (symbols[..., None] * away.conj()).real > self.distance - reach
        return away, exists / bits / (1 if is_square else 2)


CONSTELLATIONS = (
    Constellation("BPSK", 2),
    Constellation("QPSK", 4),
    Constellation("8PSK", 8),
    Constellation("PAM4", 4),
    Constellation("QAM16", 16),
    Constellation("QAM64", 64),
    Constellation("QAM256", 256),
)


def constellation_named(label: str) -> Constellation | None:
    """`16QAM`, `qam-16` and `QAM16` are one."""

    def parts(name: str) -> list[str]:
        return sorted(re.findall(r"[A-Z]+|[0-9]+", name.upper()))

    return next((each for each in CONSTELLATIONS if parts(each.name) == parts(label)), None)


def identify(symbols: Array, reliable: Array) -> Array:
    """For each row, the position in `CONSTELLATIONS` of the simplest that fits, or else -1."""
    found = np.full(len(symbols), -1)
    likeness = _mean(symbols[:, 1:] * symbols[:, :-1].conj(), reliable[:, 1:] & reliable[:, :-1])
    varies = np.abs(likeness) < _MAX_LIKENESS * _mean(np.abs(symbols) ** 2, reliable)
    for index, each in enumerate(CONSTELLATIONS):
        enough = reliable.sum(axis=1) >= _MIN_SYMBOLS_A_POINT * each.order
        if (rows := np.flatnonzero((found < 0) & varies & enough)).size:
            tolerance = min(_MAX_MISFIT, each.distance / 14)
            found[rows[each.fit(symbols[rows], reliable[rows])[1] < tolerance]] = index
    return found


def _mean(values: Array, counted: Array) -> Array:
    return np.sum(values * counted, axis=-1) / np.maximum(counted.sum(axis=-1), 1)
