"""RadioML 2016's pickles. No code from the file is run."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.arrays import Arrays, array_reader
from iqduel.files.format import Format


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


def _load(path: Path) -> Arrays:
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


PICKLE = Format(("pkl", "pickle"), array_reader(_load))
