"""Recognises the frames that a model was trained on, at any amplitude, without keeping them."""

import hashlib

import numpy as np

from iqduel.frames import Array, to_iq

_PROJECTIONS, _BITS = 6, 10
_CELLS_PER_RMS = 2048
"""Fine enough to tell apart two nearly bare carriers, and far coarser than float32's rounding."""
_MARK = 1 << 62
"""Sets these apart from the sign fingerprints that a stored model may hold beside them."""
_FRAMES_AT_ONCE = 4096


def fingerprints(samples: Array) -> Array:
    """One int64 a frame: the cell of a fine grid that a few projections of it fall in."""
    return _packed(np.floor(_coordinates(samples)))


def lookup_keys(samples: Array) -> Array:
    """`[n, 3]`: a model has seen a frame if its training fingerprints hold any of these.

    Rounding can carry a scaled copy over a cell's edge, so the nearest other cell is one of them.
    """
    coordinates = _coordinates(samples)
    cells = np.floor(coordinates)
    off_centre = coordinates - cells - 0.5
    nearest = np.abs(off_centre).argmax(axis=1, keepdims=True) == np.arange(_PROJECTIONS)
    neighbours = cells + nearest * np.sign(off_centre)
    return np.stack([_packed(cells), _packed(neighbours), _sign_fingerprints(samples)], axis=1)


def _coordinates(samples: Array) -> Array:
    values = to_iq(samples).reshape(len(samples), -1)
    # A hash, because NumPy may change what its generators draw.
    stream = hashlib.shake_128(b"iqduel fingerprints").digest(values.shape[1] * _PROJECTIONS)
    directions = (np.frombuffer(stream, np.uint8).reshape(-1, _PROJECTIONS) - 127.5) / 74
    coordinates = np.empty((len(values), _PROJECTIONS))
    with np.errstate(all="ignore"):  # A bad frame is reported elsewhere.
        for start in range(0, len(values), _FRAMES_AT_ONCE):
            rows = values[start : start + _FRAMES_AT_ONCE].astype(np.float64)
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            coordinates[start : start + _FRAMES_AT_ONCE] = rows @ directions * _CELLS_PER_RMS
    return np.nan_to_num(coordinates, posinf=0, neginf=0)


def _packed(cells: Array) -> Array:
    digits = cells.astype(np.int64) % (1 << _BITS)
    return digits @ (1 << _BITS * np.arange(_PROJECTIONS, dtype=np.int64)) | _MARK


def _sign_fingerprints(samples: Array) -> Array:
    """What stores written by iqduel 0.1.0 hold: 62 signs of a frame's fastest wiggles."""
    wiggles = np.diff(to_iq(samples)[:, :64].astype(np.float64), n=4, axis=1)
    bits = (wiggles[:, :: 2 if wiggles.shape[1] > 31 else 1] > 0).reshape(len(samples), -1)[:, :62]
    return bits @ (1 << np.arange(bits.shape[1], dtype=np.int64))
