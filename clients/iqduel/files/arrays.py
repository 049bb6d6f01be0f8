"""Named arrays from NumPy, MATLAB, pickle and HDF5 files. None of them runs code from the file."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from iqduel.errors import InvalidInput

Arrays = dict[str, Any]


def _npy(path: Path) -> Arrays:
    return {"samples": np.load(path, mmap_mode="r")}


def _npz(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file) as archive:
        return dict(archive)


def _mat(path: Path) -> Arrays:
    if scipy.io.matlab.matfile_version(path)[0] == 2:
        raise InvalidInput(f"{path} is in MATLAB's v7.3 format; save it again with -v7")
    saved = scipy.io.loadmat(path, squeeze_me=True)
    return {name: np.asarray(value) for name, value in saved.items() if not name.startswith("__")}


def _hdf5(path: Path) -> Arrays:
    import h5py

    return {name: item for name, item in h5py.File(path).items() if isinstance(item, h5py.Dataset)}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in (
            "numpy.ndarray",
            "numpy.dtype",
            "numpy._core.multiarray._reconstruct",
            "numpy._core.multiarray.scalar",
            "numpy._core.numeric._frombuffer",
            "_codecs.encode",  # How Python 3 writes bytes in the old protocols.
        ):
            raise InvalidInput(f"the pickle names {module}.{name}, and only arrays are allowed")
        return super().find_class(module, name)


def _radioml_pickle(path: Path) -> Arrays:
    with path.open("rb") as file:
        groups = _ArraysOnly(file, encoding="latin1").load()
    if not isinstance(groups, dict) or not all(
        isinstance(k, tuple) and len(k) == 2 for k in groups
    ):
        raise InvalidInput(f"{path} is not a RadioML pickle of {{(class, snr): frames}}")
    keys = sorted(groups)
    counts = [len(groups[key]) for key in keys]
    return {
        "samples": np.concatenate([groups[key] for key in keys]),
        "labels": np.repeat([name for name, _ in keys], counts),
        "snr_db": np.repeat([snr for _, snr in keys], counts),
    }


LOADERS: dict[str, Callable[[Path], Arrays]] = {
    "npy": _npy,
    "npz": _npz,
    "mat": _mat,
    "h5": _hdf5,
    "hdf5": _hdf5,
    "pkl": _radioml_pickle,
    "pickle": _radioml_pickle,
}


def load_arrays(path: Path, kind: str) -> Arrays:
    try:
        return LOADERS[kind](path)
    except (InvalidInput, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        if "allow_pickle=False" in str(error) or "Python objects" in str(error):
            raise InvalidInput(
                f"{path} holds pickled objects; save plain number and text arrays"
            ) from None
        raise InvalidInput(f"{path} is truncated, or not a {kind} file: {error}") from None
