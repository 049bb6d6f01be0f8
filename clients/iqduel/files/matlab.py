"""MATLAB's .mat, up to version 7."""

from pathlib import Path
from typing import IO

import numpy as np
import scipy

from iqduel.errors import InvalidInput
from iqduel.files.arrays import Arrays, array_reader
from iqduel.files.data_set import find_samples
from iqduel.files.format import ArrayWriter, Format


def _load(path: Path) -> Arrays:
    if scipy.io.matlab.matfile_version(path)[0] == 2:
        raise InvalidInput(f"{path} is in MATLAB's v7.3 format; save it again with -v7")
    saved = scipy.io.loadmat(path, squeeze_me=True)
    arrays = {name: np.asarray(value) for name, value in saved.items() if not name.startswith("__")}
    if "labels" in arrays and (samples := find_samples(path, arrays)).ndim == 1:
        arrays["samples"] = samples[None]  # One frame, squeezed.
    return arrays


def _save(file: IO[bytes], arrays: Arrays) -> None:
    scipy.io.savemat(file, arrays)


MAT = Format(("mat",), array_reader(_load), ArrayWriter(_save))
