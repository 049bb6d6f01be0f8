"""A data set's labels: names, class numbers, one-hot rows, or pairs of class and SNR."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array

_ROWS_AT_ONCE = 1 << 16


def read_labels(
    stored: Any,
    count: int,
    class_names: Sequence[str] | None,
    first: int | None,
    usual_first: int | None,
) -> tuple[Array, Array | None]:
    """The names, and the SNRs if the labels hold them.

    `first` is the number of the first class name. Without it the numbers tell, or `usual_first`.
    """
    shape, snr_db = [size for size in stored.shape if size != 1], None
    if len(shape) == 2 or (count == 1 and shape):
        if len(stored.shape) != 2 or stored.shape[0] != count:
            stored = np.reshape(stored[()], shape if count > 1 else (1, -1))
            stored = stored if len(stored) == count else stored.T
        if (numbers := _one_hot(stored)) is not None:
            if class_names and len(class_names) != stored.shape[1]:
                raise _misfit(class_names, 0, stored.shape[1] - 1)
            return _names(numbers, class_names, 0, 0), None
        if stored.shape[1] != 2:
            raise InvalidInput(
                f"its labels, {shape}, are neither one-hot rows nor pairs of class and SNR"
            )
        stored, snr_db = stored[:, 0], texts(stored[:, 1]).astype(np.float32)
    labels = np.ravel(stored[()])
    if labels.dtype.kind == "O" and not any(isinstance(x, str | bytes) for x in labels[:1]):
        labels = labels.astype(float)
    return texts(labels) if labels.dtype.kind in "SUO" else _names(
        labels, class_names, first, usual_first
    ), snr_db


def texts(values: Array) -> Array:
    names, inverse = np.unique(np.ravel(values), return_inverse=True)
    decoded = (name.decode() if isinstance(name, bytes) else str(name) for name in names.tolist())
    return np.array([text.strip() for text in decoded])[inverse]


def _one_hot(stored: Any) -> Array | None:
    """Each row's class, if the rows are shares that add up to one."""
    if stored.dtype.kind not in "biuf":
        return None
    found = []
    for start in range(0, stored.shape[0], _ROWS_AT_ONCE):
        rows = np.asarray(stored[start : start + _ROWS_AT_ONCE])
        if (rows < 0).any() or not np.allclose(rows.sum(axis=1), 1, atol=0.02):
            return None
        found.append(rows.argmax(axis=1).astype(np.int32))
    return np.concatenate(found)


def _names(
    numbers: Array, class_names: Sequence[str] | None, first: int | None, usual_first: int | None
) -> Array:
    present = np.unique(numbers)
    if present.dtype.kind == "c" or not (np.abs(present) < 2**31).all() or (present % 1).any():
        raise InvalidInput("its labels are neither names nor whole numbers")
    low, high, inverse = int(present[0]), int(present[-1]), np.searchsorted(present, numbers)
    if class_names is None:
        return np.array([str(int(number)) for number in present])[inverse]
    if first is None:
        first = 0 if low <= 0 else 1 if high >= len(class_names) else usual_first
    if first is None:
        raise InvalidInput(
            f"its classes are numbered {low} to {high}, so they may count from 0 or from 1; "
            "say which with --labels-from"
        )
    if low < first or high >= first + len(class_names):
        raise _misfit(class_names, low, high)
    return np.array(class_names)[present.astype(int) - first][inverse]


def _misfit(class_names: Sequence[str], low: int, high: int) -> InvalidInput:
    return InvalidInput(
        f"{len(class_names)} class names were given, and its classes are numbered {low} to {high}"
    )
