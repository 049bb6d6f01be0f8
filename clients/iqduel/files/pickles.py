"""RadioML 2016's pickles. No code from the file is run."""

import codecs
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.arrays import Arrays, array_reader
from iqduel.files.format import Format

# NumPy 2 moved these three from numpy.core to numpy._core, so they are asked of an array.
_MAKERS = {
    "multiarray._reconstruct": np.zeros(1).__reduce__()[0],
    "multiarray.scalar": np.float32(0).__reduce__()[0],
    "numeric._frombuffer": np.zeros(1).__reduce_ex__(5)[0],
}
_ALLOWED = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,  # How Python 3 writes bytes in the old protocols.
    **{
        f"numpy.{core}.{name}": made for core in ("core", "_core") for name, made in _MAKERS.items()
    },
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise InvalidInput(f"the pickle names {module}.{name}, and only arrays are allowed")
        return _ALLOWED[f"{module}.{name}"]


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
