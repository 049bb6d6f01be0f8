"""Pickles of arrays, such as RadioML 2016's. No code from the file is run."""

import pickle
from pathlib import Path
from typing import IO, Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.arrays import array_reader
from iqduel.files.format import Format
from iqduel.files.frame_axes import FrameArray
from iqduel.files.limits import check_expansion
from iqduel.files.named_arrays import Arrays, flattened


class _Mapping(dict[Any, Any]):
    """Stands in for OrderedDict and defaultdict, whose factory it never calls."""

    def __init__(self, given: Any = None) -> None:
        super().__init__(given if isinstance(given, list) else ())


def _as_bytes(text: str, _encoding: str) -> bytes:
    """How Python 3 writes bytes in the old protocols."""
    return text.encode("latin1")


# NumPy 2 moved these from numpy.core to numpy._core, so they are asked of an array.
_MAKERS = {
    "multiarray._reconstruct": lambda *_: np.zeros(0),
    "multiarray.scalar": np.float32(0).__reduce__()[0],
    "numeric._frombuffer": np.zeros(1).__reduce_ex__(5)[0],
}
_ALLOWED: dict[str, Any] = {
    "numpy.dtype": np.dtype,
    "_codecs.encode": _as_bytes,
    "collections.OrderedDict": _Mapping,
    "collections.defaultdict": _Mapping,
    # These are named, as a type or a factory, but there is no need to call them.
    **dict.fromkeys(
        f"{module}.{name}" for module in ("builtins", "__builtin__") for name in ("list", "dict")
    ),
    "numpy.ndarray": None,
    **{
        f"numpy.{core}.{name}": made for core in ("core", "_core") for name, made in _MAKERS.items()
    },
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise InvalidInput(f"the pickle names {module}.{name}, and only arrays are allowed")
        return _ALLOWED[f"{module}.{name}"]


def unpickled(path: Path, file: IO[bytes]) -> Any:
    value = _ArraysOnly(file, encoding="latin1").load()
    _check_size(path, value)
    return value


def _check_size(path: Path, value: Any) -> None:
    """A pickle can name one array, or one list, any number of times."""
    sizes: dict[int, int] = {}

    def size(part: Any) -> int:
        if isinstance(part, np.ndarray) and part.dtype != object:
            return part.nbytes
        if not isinstance(part, dict | list | tuple | np.ndarray):
            return 4 * len(part) if isinstance(part, str | bytes) else 8
        if id(part) not in sizes:
            items = (
                part.values()
                if isinstance(part, dict)
                else part.flat
                if isinstance(part, np.ndarray)
                else part
            )
            sizes[id(part)] = 8 + sum(map(size, items))
        return sizes[id(part)]

    check_expansion(path, size(value))


def _load(path: Path) -> Arrays:
    with path.open("rb") as file:
        held = unpickled(path, file)
    if isinstance(held, dict) and all(isinstance(key, tuple) and len(key) == 2 for key in held):
        keys = [key for key in sorted(held) if len(held[key])]
        groups = [FrameArray.of(path, np.asarray(held[key])) for key in keys]
        counts = list(map(len, groups))
        samples = np.empty((sum(counts), groups[0].frame_length), np.complex64)
        for group, rows in zip(groups, np.split(samples, np.cumsum(counts)), strict=False):
            group.rows(0, len(group), out=rows)
        return {
            "samples": samples,
            "labels": np.repeat([name for name, _ in keys], counts),
            "snr_db": np.repeat([snr for _, snr in keys], counts),
        }
    if (
        isinstance(held, tuple | list)
        and len(held) in (2, 3)
        and np.ndim(held[0]) > np.ndim(held[1])
    ):
        held = dict(zip(("samples", "labels", "snr_db"), held, strict=False))
    return flattened(held if isinstance(held, dict) else {"samples": held})


PICKLE = Format(("pkl", "pickle"), array_reader(_load))
