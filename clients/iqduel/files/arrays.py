"""What the formats of named arrays share: from a file's arrays to a recording or a data set."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files import named_arrays
from iqduel.files.converted import converted
from iqduel.files.data_set import DataSet
from iqduel.files.format import Hints, Source
from iqduel.files.frame_axes import FrameArray
from iqduel.files.labels import read_labels, texts
from iqduel.files.named_arrays import Arrays, ArraySet
from iqduel.files.recording import Layout, Recording, opener, tuned_to
from iqduel.files.sample_types import SampleType

OWN_MARK = "iqduel_frames_in_rows"
"""An array with this name says that iqduel wrote the file."""
_OWN_NAMES = {"samples", "labels", "snr_db", "sample_rate_hz", "silent"}
_MIN_FRAME_LENGTH = 32


def array_reader(
    load: Callable[[Path], Arrays], *, is_matlab: bool = False
) -> Callable[[Path, Hints], Source]:
    """A format's `open`, from a function that gives a file's arrays by name."""

    def open(path: Path, hints: Hints) -> Source:
        try:
            arrays = load(path)
        except InvalidInput:
            raise
        except Exception as error:  # Each library has its own errors for a damaged file.
            raise InvalidInput(
                f"{path} is truncated, or not a {hints.kind} file: {error}"
            ) from None
        try:
            return _Reading(path, arrays, hints, is_matlab).source()
        except (ValueError, TypeError) as error:
            raise InvalidInput(
                f"cannot read the labels, SNRs or sample rate of {path}: {error}"
            ) from None

    return open


class _Reading:
    def __init__(self, path: Path, arrays: Arrays, hints: Hints, is_matlab: bool) -> None:
        self._path, self._arrays, self._hints = path, arrays, hints
        self._set = ArraySet(path, arrays, hints.part)
        self._frames = FrameArray.of(path, self._set.samples)
        # The first release left no mark, but always wrote these names, and complex64.
        is_own = arrays.keys() <= _OWN_NAMES and self._set.samples.dtype == np.complex64
        is_set = self._frames.frames is not None or "labels" in arrays
        self._is_matlab = is_matlab and not (OWN_MARK in arrays or (is_own and is_set))
        self._origins = {"samples": f"the array {self._set.name}"}

    def source(self) -> Source:
        rate = self._number("sample rate", named_arrays.RATES)
        if not rate and (period := self._number("sample rate", ("xdelta",))):  # Keysight's.
            rate = float(f"{1 / period:.10g}")
        frames = self._frames
        is_one_frame = frames.array.shape[0] == 1 and not self._is_matlab
        is_labelled = self._set.beside((*named_arrays.LABELS, *named_arrays.SNRS))
        if frames.frames is not None or (is_one_frame and is_labelled):
            return self._data_set(rate)
        metadata = tuned_to({}, self._number("centre", named_arrays.CENTRES))
        if is_one_frame:
            metadata["global"] = {"iqduel:frame_length": frames.frame_length}
        facts: dict[str, Any] = {
            "sample_rate_hz": rate,
            "metadata": metadata,
            "origins": self._origins,
        }
        if (
            isinstance(array := frames.array, np.memmap)
            and array.dtype.kind == "c"
            and array.itemsize <= 16
        ):
            sample_type = SampleType.named(
                f"cf{4 * array.itemsize}_{'be' if array.dtype.byteorder == '>' else 'le'}"
            )
            layout = Layout(sample_type, [(array.offset, array.size)])
            return Recording((self._path,), layout, opener(self._path), **facts)
        return converted(self._path, frames.frame_length, frames.run, **facts)

    def _data_set(self, rate: float | None) -> DataSet:
        labels, snrs = (self._set.beside(x) for x in (named_arrays.LABELS, named_arrays.SNRS))
        frames, is_settled = self._oriented([array for _, array in (*labels, *snrs)])
        names, snr_db, count = None, None, len(frames)
        if found := self._one_each(labels, count, "labels"):
            hints, usual_first = self._hints, None if self._is_matlab else 0
            self._origins["classes"] = f"the array {found[0]}"
            class_names = hints.class_names or self._class_names(found[0], count)
            try:
                names, snr_db = read_labels(
                    found[1], count, class_names, hints.labels_from, usual_first
                )
            except InvalidInput as error:
                raise InvalidInput(f"{self._path}: {error}") from None
            self._origins["SNRs"] = self._origins["classes"]
        snrs = [x for x in snrs if snr_db is None or np.prod(x[1].shape) == count]
        if found := self._one_each(snrs, count, "SNRs", may_be_single=True):
            snr_db = np.resize(np.asarray(found[1][()]).astype(np.float32), count)
            self._origins["SNRs"] = f"the array {found[0]}"
        allows_silence = "silent" in self._arrays or self._hints.kind == "npy"
        return DataSet(
            (self._path,),
            frames,
            range(count),
            names,
            snr_db,
            rate,
            allows_silence,
            is_settled,
            origins=self._origins,
        )

    def _oriented(self, columns: Sequence[Any]) -> tuple[FrameArray, bool]:
        """Whether frames are rows or columns, and whether that is certain without their length."""
        rows, stated = self._frames, self._hints.frames_in
        if rows.frames is None:
            return rows, True
        if stated:
            return rows if stated == "rows" else rows.turned(), True
        counted = {size for each in columns[:1] for size in each.shape} & {
            len(rows),
            rows.frame_length,
        }
        if len(rows) == rows.frame_length and self._is_matlab:
            raise InvalidInput(
                f"{self._path} holds a square matrix, so its frames may be its rows or its "
                "columns; say which with --frames-in"
            )
        if len(counted) == 1:
            return rows if len(rows) in counted else rows.turned(), True
        return rows, not self._is_matlab or len(rows) < _MIN_FRAME_LENGTH <= rows.frame_length

    def _one_each(
        self, found: list[tuple[str, Any]], count: int, what: str, *, may_be_single: bool = False
    ) -> tuple[str, Any] | None:
        """The first that has an entry for each frame. Others list the classes or the SNRs."""
        for name, array in found:
            size = int(np.prod(array.shape))
            if (
                size == count
                or (not may_be_single and count in array.shape)
                or (size == 1 and may_be_single)
            ):
                return name, array
        for _, array in found[:1]:
            entries = f"{max(array.shape, default=1)} {what}"
            raise InvalidInput(
                f"{self._path} has {count} frames along its first axis, but {entries}"
            )
        return None

    def _class_names(self, labels: str, count: int) -> list[str] | None:
        for name, array in self._set.beside(named_arrays.CLASSES, is_shared=True):
            if name != labels and array.dtype.kind in "SUO" and 1 < np.prod(array.shape) != count:
                self._origins["classes"] += f", named by {name}"
                return texts(array[()]).tolist()
        return None

    def _number(self, fact: str, leaves: Sequence[str]) -> float | None:
        for name, array in self._set.beside(leaves, is_shared=True)[:1]:
            values = np.unique(np.asarray(array[()]).astype(float))
            if fact == "sample rate" and not (len(values) == 1 and 0 <= values[0] < np.inf):
                raise ValueError(f"{name} is not one positive number")
            self._origins[fact] = f"the array {name}"
            return float(values[0]) or None if len(values) == 1 and np.isfinite(values[0]) else None
        return None
