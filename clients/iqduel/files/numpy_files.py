"""NumPy's .npy and .npz. Pickled objects in them are refused."""

from pathlib import Path
from typing import IO

import numpy as np

from iqduel.files.arrays import Arrays, array_reader
from iqduel.files.format import ArrayWriter, Format


def _load_npy(path: Path) -> Arrays:
    return {"samples": np.load(path, mmap_mode="r")}


def _load_npz(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file) as archive:
        return dict(archive)


def _save_npz(file: IO[bytes], arrays: Arrays) -> None:
    np.savez(file, **arrays)


NPY = Format(
    ("npy",), array_reader(_load_npy), ArrayWriter(lambda file, a: np.save(file, a["samples"]))
)
NPZ = Format(("npz",), array_reader(_load_npz), ArrayWriter(_save_npz))
