"""MATLAB's .mat, of any version. The large arrays of v7.3 are read only as they are needed."""

import struct
import warnings
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy

from iqduel.errors import InvalidInput
from iqduel.files.arrays import OWN_MARK, array_reader
from iqduel.files.format import ArrayWriter, Format
from iqduel.files.hdf5 import Dataset, datasets
from iqduel.files.limits import check_expansion
from iqduel.files.named_arrays import LABELS, Arrays, Key, flattened

_HEADER_BYTES, _COMPRESSED = 128, 15
_MAX_VARIABLE_BYTES = 1 << 31
_OBJECTS = (b"string", b"categorical")


def _load(path: Path) -> Arrays:
    with path.open("rb") as file:
        version = scipy.io.matlab.matfile_version(file)[0]
        if version == 2:
            return _load_hdf5(path)
        if version == 1:
            check_expansion(path, _stated_size(file))
        file.seek(0)
        saved = scipy.io.loadmat(file, simplify_cells=True)
    for name, value in saved.items():
        if isinstance(value, scipy.io.matlab.MatlabOpaque):
            _refuse_if_labels(path, value.flat[0][0].decode() if name == "None" else name)
    plain = {k: v for k, v in saved.items() if not k.startswith("__") and k != "None"}
    arrays = flattened(plain)
    if OWN_MARK in arrays or arrays.keys() >= {"samples", "labels"}:  # A single frame was squeezed.
        arrays["samples"] = np.atleast_2d(arrays["samples"])
    return arrays


def _stated_size(file: IO[bytes]) -> int:
    """Each compressed variable begins with its size."""
    file.seek(_HEADER_BYTES - 2)
    tag, total = struct.Struct("<II" if file.read(2) == b"IM" else ">II"), 0
    while len(head := file.read(tag.size)) == tag.size:
        (kind, size), start = tag.unpack(head), file.tell()
        if kind == _COMPRESSED:
            total += tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1]
        file.seek(start + size)
    return total


def _load_hdf5(path: Path) -> Arrays:
    """MATLAB stores its axes in reverse, text as numbers, and a cell as a reference."""
    arrays: Arrays = {}
    found, cells = datasets(path), set()
    for name, each in found.items():
        if (kind := each.attrs.get("MATLAB_class")) in _OBJECTS:
            _refuse_if_labels(path, name)
        elif each.dtype == object:
            cells.add(name)
        elif kind == b"char" and "MATLAB_empty" not in each.attrs:
            arrays[name] = np.array(["".join(map(chr, row)) for row in each[()].T]).squeeze()
        elif "MATLAB_empty" not in each.attrs:
            arrays[name] = Dataset(each, is_reversed=True)
    if cells:
        arrays |= _cells(path, found, cells)
    return arrays


def _cells(path: Path, found: dict[str, Any], cells: set[str]) -> Arrays:
    import pymatreader

    held = found[min(cells)].file.get("#refs#", {})
    check_expansion(path, sum(getattr(each, "nbytes", 0) for each in held.values()))
    large = {name.rpartition("/")[2] for name in found} - {
        part for name in cells for part in name.split("/")
    }
    with warnings.catch_warnings(action="ignore"):
        saved = pymatreader.read_mat(path, {name.split("/")[0] for name in cells}, large)
    return flattened(saved)


def _refuse_if_labels(path: Path, name: str) -> None:
    if Key.of(name).leaf in LABELS:
        raise InvalidInput(
            f"{path} keeps {name} as MATLAB's strings or categories, which only MATLAB can read; "
            f"save cellstr({name}) instead"
        )


def _save(file: IO[bytes], arrays: Arrays) -> None:
    if arrays["samples"].nbytes >= _MAX_VARIABLE_BYTES:
        raise InvalidInput("MATLAB's format holds under 2 GiB of samples; write .npz instead")
    scipy.io.savemat(file, arrays | {OWN_MARK: 1})


MAT = Format(("mat",), array_reader(_load, is_matlab=True), ArrayWriter(_save))
