"""Separate frames with labels and SNRs, from arrays in any usual layout."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array, Frames, from_iq

# Matched whatever their letter case. The first of each is what iqduel writes.
_SAMPLES = ("samples", "x", "iq", "frames", "data", "signals")
_LABELS = ("labels", "label", "y", "mods", "mod", "modulation")
_SNRS = ("snr_db", "snr", "snrs", "z")
_RATES = ("sample_rate_hz", "sample_rate", "fs")


@dataclass(frozen=True)
class DataSet:
    """`stored` may be mapped or in HDF5: only the frames that are asked for are read."""

    paths: tuple[Path, ...]
    stored: Any
    rows: Array
    """Which stored frames are selected, rising."""
    labels: Array | None
    snr_db: Array | None
    sample_rate_hz: float | None
    allows_silence: bool = False
    """Frames of zeros are meant, as `screen` writes for those it rejects, and are no fault."""

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def frame_length(self) -> int:
        return next(self.blocks(None, 1))[1].frame_length

    def frame_count(self, _frame_length: int | None = None) -> int:
        return len(self.rows)

    def blocks(self, frame_length: int | None, frames_at_once: int) -> Iterator[tuple[int, Frames]]:
        """Runs of selected frames, each with its first sample's position if all were joined."""
        for first in range(0, len(self.rows), frames_at_once):
            rows = self.rows[first : first + frames_at_once]
            runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
            samples = _complex(np.concatenate([self.stored[run[0] : run[-1] + 1] for run in runs]))
            if frame_length not in (None, samples.shape[1]):
                raise InvalidInput(
                    f"the frames of {self.path} have {samples.shape[1]} samples, "
                    f"and {frame_length} are needed"
                )
            labels, snr_db = (None if c is None else c[rows] for c in (self.labels, self.snr_db))
            yield first * samples.shape[1], Frames(samples, labels, snr_db, self.sample_rate_hz)

    def select(
        self, classes: Sequence[str] | None, snr_db: tuple[float, float] | None
    ) -> "DataSet":
        keep = np.ones(len(self.stored), bool)
        if classes:
            if self.labels is None:
                raise InvalidInput(f"{self.path} has no labels to select by")
            present = np.unique(self.labels).tolist()
            wanted = {name.casefold() for name in classes}
            if absent := wanted - {name.casefold() for name in present}:
                raise InvalidInput(
                    f"{self.path} has no class {min(absent)!r}; it has {', '.join(present)}"
                )
            keep &= np.isin(self.labels, [name for name in present if name.casefold() in wanted])
        if snr_db:
            if self.snr_db is None:
                raise InvalidInput(f"{self.path} has no SNRs to select by")
            keep &= (self.snr_db >= snr_db[0]) & (self.snr_db <= snr_db[1])
        if not keep.any():
            raise InvalidInput(f"no frame of {self.path} matches the selection")
        return replace(self, rows=np.flatnonzero(keep))


def find_samples(path: Path, arrays: Mapping[str, Any]) -> Any:
    if (named := _find(arrays, _SAMPLES)) is not None:
        return named
    candidates = [a for a in arrays.values() if a.dtype.kind == "c" or len(a.shape) >= 3]
    if len(candidates) == 1 or len(arrays) == 1:
        return (candidates or list(arrays.values()))[0]
    raise InvalidInput(
        f"cannot tell which array of {path} holds the samples "
        f"({', '.join(arrays) or 'it has none'}); "
        "name it samples or X"
    )


def find_rate(arrays: Mapping[str, Any]) -> float | None:
    rate = _find(arrays, _RATES)
    return None if rate is None else float(np.asarray(rate).item())


def from_arrays(
    path: Path, arrays: Mapping[str, Any], class_names: Sequence[str] | None
) -> DataSet:
    stored = find_samples(path, arrays)
    _check_layout(path, stored)
    count = len(stored)
    labels, snr_db = _find(arrays, _LABELS), _find(arrays, _SNRS)
    if labels is not None:
        labels = _column(path, "labels", _names(path, labels, count, class_names), count)
    if snr_db is not None:
        snr_db = np.asarray(snr_db, np.float32).ravel()
        snr_db = _column(
            path, "SNRs", np.resize(snr_db, count) if snr_db.size == 1 else snr_db, count
        )
    rows = np.arange(count)
    return DataSet((path,), stored, rows, labels, snr_db, find_rate(arrays), "silent" in arrays)


def _find(arrays: Mapping[str, Any], names: Sequence[str]) -> Any:
    keys = {key.lower(): key for key in arrays}
    return next((arrays[keys[name]] for name in names if name in keys), None)


def _check_layout(path: Path, stored: Any) -> None:
    if not stored.shape or not stored.size:
        raise InvalidInput(f"{path} holds no frames")
    axes = [size for size in stored.shape[1:] if size != 1]
    shape = f"{path} has {stored.dtype} {list(stored.shape)}"
    if stored.dtype.kind == "c" and len(axes) == 1:
        return
    if stored.dtype.kind in "fi" and axes == [2, 2]:
        raise InvalidInput(f"{shape}, an ambiguous layout: either axis could be I and Q")
    if stored.dtype.kind not in "fi" or len(axes) != 2 or 2 not in axes:
        raise InvalidInput(
            f"{shape}, which is real-valued or an ambiguous layout; "
            "frames are complex [n, N], or real [n, 2, N] or [n, N, 2]"
        )


def _complex(stored: Array) -> Array:
    stored = stored.reshape(len(stored), *(size for size in stored.shape[1:] if size != 1))
    if stored.dtype.kind == "c":
        return stored
    return from_iq(stored.swapaxes(1, 2) if stored.shape[1] == 2 else stored)


def _names(path: Path, labels: Any, count: int, class_names: Sequence[str] | None) -> Array:
    """From names, class numbers or one-hot rows."""
    classes = None
    if len(labels.shape) == 2 and labels.shape[0] == count and labels.shape[1] > 1:
        classes, step = labels.shape[1], 1 << 16
        labels = np.concatenate([labels[i : i + step].argmax(1) for i in range(0, count, step)])
    labels = np.asarray(labels).ravel()
    if labels.dtype.kind in "SUO":
        names, inverse = np.unique(labels, return_inverse=True)
        texts = [name.decode() if isinstance(name, bytes) else str(name) for name in names.tolist()]
        return np.array([text.strip() for text in texts])[inverse]
    numbers = labels.astype(np.int64)
    if class_names is None:
        return np.array([str(n) for n in np.unique(numbers)])[
            np.unique(numbers, return_inverse=True)[1]
        ]
    if (
        numbers.min() < 0
        or numbers.max() >= len(class_names)
        or classes not in (None, len(class_names))
    ):
        raise InvalidInput(
            f"{len(class_names)} class names were given, and {path} numbers its classes "
            f"from 0 to {(classes or numbers.max() + 1) - 1}"
        )
    return np.array(class_names)[numbers]


def _column(path: Path, what: str, values: Array, count: int) -> Array:
    if len(values) != count:
        raise InvalidInput(
            f"{path} has {count} frames along its first axis, but {len(values)} {what}"
        )
    return values
