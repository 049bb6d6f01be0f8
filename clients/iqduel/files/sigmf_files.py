"""Opens SigMF pairs, archives and collections. Names match in any letter case."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from iqduel.errors import InvalidInput
from iqduel.files.format import Format, Hints
from iqduel.files.limits import check_expansion
from iqduel.files.recording import Recording, opener
from iqduel.files.sigmf_metadata import DATA, META, described, parse, stream_names
from iqduel.files.sigmf_writing import ArchiveWriter, PairWriter

Members = Mapping[str, tuple[int, Callable[[], AbstractContextManager[IO[bytes]]]]]
"""Each file's size, and how to open it, by its name."""


def _open_pair(path: Path, _hints: Hints) -> Recording:
    meta = _beside(path, path.stem + META)
    metadata = parse(meta, meta.read_bytes())
    name = str(metadata["global"].get("core:dataset") or path.stem + DATA)
    if Path(name).name != name:
        raise InvalidInput(f"{meta} names sample data outside its own folder")
    if not (data := _beside(meta, name)).is_file():
        if "core:dataset" in metadata["global"]:
            raise InvalidInput(f"{meta} has no sample data: {name} is missing")
        raise InvalidInput(f"{meta} is metadata only: its sample data, {name}, is missing")
    return described((meta, data), metadata, data.stat().st_size, opener(data))


def _beside(path: Path, name: str) -> Path:
    if (exact := path.parent / name).exists():
        return exact
    return next((x for x in path.parent.iterdir() if x.name.lower() == name.lower()), exact)


def _open_collection(path: Path, hints: Hints) -> Recording:
    name = _chosen(
        path, [x.removesuffix(META) for x in stream_names(path, path.read_bytes())], hints.part
    )
    if Path(name).name != name:
        raise InvalidInput(f"{path} names a recording outside its own folder")
    return _open_pair(path.parent / f"{name}{META}", hints)


def _chosen(path: Path, names: list[str], part: str | None) -> str:
    found = [
        x for x in names if not part or part.lower() in (x.lower(), PurePosixPath(x).name.lower())
    ]
    if len(found) != 1:
        listed = ", ".join(PurePosixPath(name).name for name in names[:20])
        raise InvalidInput(
            f"{path} holds {len(names)} recordings ({listed}); choose one with --part"
        )
    return found[0]


def _open_tar(path: Path, hints: Hints) -> Recording:
    """Reads the samples in place: nothing is unpacked."""

    @contextmanager
    def member(info: tarfile.TarInfo) -> Iterator[IO[bytes]]:
        with _unpacking(path), tarfile.open(path, "r:") as archive:
            yield archive.extractfile(info)  # type: ignore[misc]

    with _unpacking(path), tarfile.open(path, "r:") as archive:
        members = {x.name: (x.size, partial(member, x)) for x in archive if x.isfile()}
    return _open_archive(path, members, hints.part)


def _open_zip(path: Path, hints: Hints) -> Recording:
    @contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with _unpacking(path), zipfile.ZipFile(path) as archive, archive.open(name) as file:
            yield file

    with _unpacking(path), zipfile.ZipFile(path) as archive:
        members = {
            x.filename: (x.file_size, partial(member, x.filename)) for x in archive.infolist()
        }
    return _open_archive(path, members, hints.part)


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,
        OverflowError,
        UnicodeDecodeError,
    ) as error:
        raise InvalidInput(f"{path} is truncated, or not a SigMF archive: {error}") from None


def _open_archive(path: Path, members: Members, part: str | None) -> Recording:
    check_expansion(path, sum(size for size, _ in members.values()))
    members = {name.lower(): each for name, each in members.items()}
    metas = (
        name for name in members if name.endswith(META) and not Path(name).name.startswith("._")
    )
    name = _chosen(path, [name.removesuffix(META) for name in metas], part)
    with members[name + META][1]() as file:
        metadata = parse(path, file.read())
    stated = str(metadata["global"].get("core:dataset")).lower()
    if not (
        data := members.get(name + DATA) or members.get(str(PurePosixPath(name).parent / stated))
    ):
        raise InvalidInput(f"{path} is metadata only: its sample data is missing")
    return described((path,), metadata, *data)


PAIR = Format(("sigmf-meta", "sigmf-data"), _open_pair, PairWriter())
ARCHIVE = Format(("sigmf",), _open_tar, ArchiveWriter())
ZIP = Format(("sigmf.zip", "zip"), _open_zip)
COLLECTION = Format(("sigmf-collection",), _open_collection)
