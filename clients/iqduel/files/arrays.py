"""What the formats of named arrays share."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files import data_set
from iqduel.files.format import Hints, Source
from iqduel.files.recording import Layout, Recording, opener
from iqduel.files.sample_types import CF32, SampleType

Arrays = dict[str, Any]


def array_reader(load: Callable[[Path], Arrays]) -> Callable[[Path, Hints], Source]:
    """A format's `open`, from a function that gives a file's arrays by name."""
    return lambda path, hints: _source(path, _loaded(load, path, hints.kind), hints.class_names)


def _loaded(load: Callable[[Path], Arrays], path: Path, kind: str) -> Arrays:
    try:
        return load(path)
    except (InvalidInput, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        if "allow_pickle=False" in str(error) or "Python objects" in str(error):
            raise InvalidInput(
                f"{path} holds pickled objects; save plain number and text arrays"
            ) from None
        raise InvalidInput(f"{path} is truncated, or not a {kind} file: {error}") from None


def _source(path: Path, arrays: Arrays, class_names: Sequence[str] | None) -> Source:
    """One complex vector is a recording, and all else a data set."""
    samples = data_set.find_samples(path, arrays)
    if len(samples.shape) != 1 or samples.dtype.kind != "c":
        try:
            return data_set.from_arrays(path, arrays, class_names)
        except (ValueError, TypeError) as error:
            raise InvalidInput(
                f"cannot read the labels, SNRs or sample rate of {path}: {error}"
            ) from None
    if isinstance(samples, np.memmap):
        order = "be" if samples.dtype.byteorder == ">" else "le"
        sample_type = SampleType.named(f"cf{4 * samples.itemsize}_{order}")
        return Recording(
            (path,), Layout(sample_type, [(samples.offset, len(samples))]), opener(path)
        )
    stored = partial(io.BytesIO, CF32.encode(np.asarray(samples)))
    return Recording((path,), Layout(CF32, [(0, len(samples))]), stored, data_set.find_rate(arrays))
