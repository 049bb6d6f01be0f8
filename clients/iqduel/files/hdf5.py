"""HDF5, of which only the frames that are asked for are read."""

from pathlib import Path

from iqduel.files.arrays import Arrays, array_reader
from iqduel.files.format import Format


def _load(path: Path) -> Arrays:
    import h5py

    return {name: item for name, item in h5py.File(path).items() if isinstance(item, h5py.Dataset)}


HDF5 = Format(("h5", "hdf5"), array_reader(_load))
