"""Output that appears whole or not at all."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from iqduel.errors import InvalidInput
from iqduel.scratch import Scratch


def check_free(paths: Sequence[Path], *, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    for path in paths:
        if not path.parent.is_dir():
            raise InvalidInput(f"cannot write {path}: its folder does not exist")
        if path.exists() and any(path.samefile(source) for source in inputs):
            raise InvalidInput(f"{path} is the input; choose another name")
        if path.exists() and not path.is_file():
            raise InvalidInput(f"cannot write {path}: it is not a regular file")
        if path.exists() and not overwrite:
            raise InvalidInput(f"{path} exists; choose another name, or ask to overwrite it")


@contextmanager
def staged(
    paths: Sequence[Path], *, overwrite: bool, inputs: Sequence[Path] = ()
) -> Iterator[list[Path]]:
    """Gives a stand-in for each of `paths`, which share a folder, and moves them in on success."""
    check_free(paths, overwrite=overwrite, inputs=inputs)
    with Scratch(paths[0].parent, ".iqduel-") as folder:
        stand_ins = [Path(folder, path.name) for path in paths]
        yield stand_ins
        check_free(paths, overwrite=overwrite, inputs=inputs)
        for stand_in, path in zip(stand_ins, paths, strict=True):
            if path.exists():
                shutil.copymode(path, stand_in)
            stand_in.replace(path)
