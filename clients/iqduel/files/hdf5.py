"""HDF5, of which only the frames that are asked for are read."""

from pathlib import Path
from typing import Any

import numpy as np

from iqduel.files.arrays import array_reader
from iqduel.files.format import Format
from iqduel.files.limits import check_expansion
from iqduel.files.named_arrays import CENTRES, CLASSES, RATES, Arrays

_CACHE_BYTES = 32 << 20


class Dataset:
    """An HDF5 dataset whose pairs of fields are complex numbers, with its axes reversed or not."""

    def __init__(self, stored: Any, *, is_reversed: bool = False) -> None:
        self._stored, self._way = stored, -1 if is_reversed else 1
        fields = [name.lower() for name in stored.dtype.names or ()]
        self._is_paired = fields in (["real", "imag"], ["re", "im"], ["i", "q"], ["r", "i"])
        self.shape = (stored.shape or ())[:: self._way]
        self.dtype = stored.dtype
        if self._is_paired:
            self.dtype = np.dtype(np.complex64 if stored.dtype.itemsize <= 8 else np.complex128)

    def __getitem__(self, index: Any) -> Any:
        index = index if isinstance(index, tuple) else (index,)
        index += (slice(None),) * (len(self.shape) - len(index))
        values = np.asarray(self._stored[index[:: self._way]])
        if self._is_paired:
            part = np.dtype(f"f{self.dtype.itemsize // 2}")
            values = values.astype(
                [(name, part) for name in values.dtype.names or ()], copy=False
            ).view(self.dtype)
        return values.T if self._way < 0 else values


def datasets(path: Path) -> dict[str, Any]:
    """Every dataset of the file itself, by its path. Links to other files are not followed."""
    import h5py

    file, found = h5py.File(path, rdcc_nbytes=_CACHE_BYTES, rdcc_nslots=10_007), {}

    def walk(group: Any, depth: int) -> None:
        for name in group if depth < 8 else ():
            if not name.startswith("#") and not isinstance(
                group.get(name, getlink=True), h5py.ExternalLink
            ):
                if isinstance(item := group.get(name), h5py.Group):
                    walk(item, depth + 1)
                elif isinstance(item, h5py.Dataset):
                    found[f"{group.name}/{name}".lstrip("/")] = item

    walk(file, 0)
    check_expansion(path, max((each.nbytes for each in found.values() if each.shape), default=0))
    return found


def _load(path: Path) -> Arrays:
    found = datasets(path)
    arrays: Arrays = {name: Dataset(each) for name, each in found.items()}
    for name, each in found.items():  # A sample rate is often an attribute, of anything above.
        group = name.rpartition("/")[0]
        for holder, prefix in ((each, group), (each.parent, group), (each.file, "")):
            for key in {*RATES, *CENTRES, *CLASSES} & {*map(str.lower, holder.attrs)}:
                value = next(holder.attrs[own] for own in holder.attrs if own.lower() == key)
                arrays.setdefault(f"{prefix}/{key}".lstrip("/"), np.asarray(value))
    return arrays


HDF5 = Format(("h5", "hdf5", "hdf"), array_reader(_load))
