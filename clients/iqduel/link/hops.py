"""Recovers the carrier of a noise-free hopper, so that its link can be measured at baseband."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from iqduel.frames import Array
from iqduel.signals.baseband import phasor

_SIDE = 8
"""Samples on each side of a hop from which the signal is extrapolated to it."""
_MIN_DWELL = 32
_CLICK = 0.03
"""A prediction error that only a hop explains, in a signal of unit power."""
_TO_VALUE_AND_SLOPE = np.linalg.pinv(np.vander(np.arange(_SIDE) + 0.5, 4, increasing=True))[:2]


def hop_carrier(samples: Array) -> Array:
    """A carrier that leaves one frame of unit power smooth, up to a constant offset.

    It is all ones unless the signal is narrow, and jumps in phase or frequency now and then.
    """
    edges = _hop_edges(samples)
    radians = np.zeros(len(samples))
    for start, end in pairwise([0, *edges, len(samples)]) if edges else ():
        time = np.arange(end - start) + 0.5
        turn = np.angle(np.vdot(samples[start : end - 1], samples[start + 1 : end]))
        radians[start:end] = turn * time
        if _SIDE <= start <= len(samples) - _SIDE:
            near = slice(start - _SIDE, start + _SIDE)
            before, after = np.split(samples[near] * np.exp(-1j * radians[near]), 2)
            (old, fall), (new, rise) = (_TO_VALUE_AND_SLOPE @ x for x in (before[::-1], after))
            radians[start:end] += np.angle(new / old) + (rise / new + fall / old).imag * time
    return phasor(radians % (2 * np.pi))


def _hop_edges(samples: Array) -> list[int]:
    turns = np.r_[0, 0, samples[1:-1] * samples[:-2].conj()]
    turn = phasor(np.angle(np.convolve(turns, np.ones(_SIDE))[: len(samples)]))[4:]
    error = samples[4:] + sum(
        weight * turn**lag * samples[4 - lag : len(samples) - lag]
        for lag, weight in enumerate((-4, 6, -4, 1), 1)
    )
    is_click = np.abs(error) > _CLICK
    follows_click = ndimage.maximum_filter1d(np.r_[False, is_click[:-1]], 13, origin=6)
    edges = np.flatnonzero(is_click & ~follows_click) + 4
    is_narrow = is_click.mean() < 0.15 and (np.diff(edges) >= _MIN_DWELL).all()
    return edges.tolist() if is_narrow else []
