"""NumPy's .npy and .npz. Objects in them are read as a pickle's are, so no code is run."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from iqduel.files.arrays import array_reader
from iqduel.files.format import ArrayWriter, Format
from iqduel.files.limits import check_expansion
from iqduel.files.named_arrays import Arrays, flattened
from iqduel.files.pickles import unpickled


def _objects(path: Path, file: IO[bytes]) -> Any:
    """What the array holds, if that is objects. Otherwise None, and the file is rewound."""
    read_header = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return unpickled(path, file)
    check_expansion(path, math.prod(shape) * dtype.itemsize)
    file.seek(0)
    return None


def _load_npy(path: Path) -> Arrays:
    with path.open("rb") as file:
        if (held := _objects(path, file)) is None:
            return {"samples": np.load(path, mmap_mode="r")}
    return flattened(held.item() if not held.ndim else {"samples": held})


def _load_npz(path: Path) -> Arrays:
    arrays: Arrays = {}
    with zipfile.ZipFile(path) as archive:
        check_expansion(path, sum(each.file_size for each in archive.infolist()))
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as file:
                held = _objects(path, file)
                arrays |= flattened(npy.read_array(file) if held is None else held, name[:-4])
    return arrays


def _save_npz(file: IO[bytes], arrays: Arrays) -> None:
    np.savez(file, **arrays)


NPY = Format(
    ("npy",), array_reader(_load_npy), ArrayWriter(lambda file, a: np.save(file, a["samples"]))
)
NPZ = Format(("npz",), array_reader(_load_npz), ArrayWriter(_save_npz))
