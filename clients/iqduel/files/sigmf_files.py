"""SigMF pairs and archives."""

import hashlib
import heapq
import json
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

from iqduel.errors import InvalidInput
from iqduel.files.format import Copy, Format, Hints, RecordingWriter
from iqduel.files.recording import Layout, Recording, opener, whole_samples
from iqduel.files.sample_types import SampleType

META, DATA = ".sigmf-meta", ".sigmf-data"
WRITTEN_SUFFIXES = (META, DATA, ".sigmf")
_EXTENSION = {"name": "iqduel", "version": "1.0.0", "optional": True}
_COUNTS = {
    "core:offset", "core:sample_start", "core:sample_count", "core:header_bytes",
    "core:trailing_bytes", "core:num_channels", "iqduel:frame_length",
}  # fmt: skip
_ABOUT_THE_OLD_FILE = ("core:dataset", "core:trailing_bytes", "core:metadata_only", "core:data_doi")


def _open_pair(path: Path, _hints: Hints) -> Recording:
    from sigmf.error import SigMFError  # The library takes a third of a second to import.
    from sigmf.sigmffile import get_dataset_filename_from_metadata

    meta = path.with_suffix(META)
    metadata = _parse(meta, meta.read_bytes())
    try:
        data = get_dataset_filename_from_metadata(meta, metadata)
    except SigMFError as error:
        raise InvalidInput(f"{meta} has no sample data: {error}") from None
    if data is None:
        raise InvalidInput(
            f"{meta} is metadata only: its sample data, {meta.with_suffix(DATA).name}, is missing"
        )
    if data.parent != meta.parent:
        raise InvalidInput(f"{meta} names sample data outside its own folder")
    return _recording((meta, data), metadata, data.stat().st_size, opener(data))


def _open_archive(path: Path, _hints: Hints) -> Recording:
    """Reads the samples in place: nothing is unpacked."""
    try:
        with tarfile.open(path) as archive:
            members = {member.name: member for member in archive if member.isfile()}
    except (tarfile.TarError, EOFError):
        raise InvalidInput(f"{path} is truncated, or not a SigMF archive") from None
    names = [
        name for name in members if name.endswith(META) and not Path(name).name.startswith("._")
    ]
    if len(names) != 1:
        raise InvalidInput(f"{path} holds {len(names)} recordings; unpack it and name one")
    if (data := members.get(names[0].removesuffix(META) + DATA)) is None:
        raise InvalidInput(f"{path} is metadata only: its sample data is missing")
    with _member(path, members[names[0]]) as file:
        metadata = _parse(path, file.read())
    return _recording((path,), metadata, data.size, partial(_member, path, data))


class _PairWriter(RecordingWriter):
    def sample_type(self, path: Path, own: SampleType) -> SampleType:
        if path.suffix not in WRITTEN_SUFFIXES:
            raise InvalidInput(f"SigMF's suffixes are in lower case, and that of {path} is not")
        return own

    def files(self, path: Path) -> list[Path]:
        return [path.with_suffix(DATA), path.with_suffix(META)]

    @contextmanager
    def copy(
        self, recording: Recording, files: list[Path], sample_type: SampleType
    ) -> Iterator[Copy]:
        with super().copy(recording, files, sample_type) as copy:
            yield copy
        _write_metadata(files[1], files[0], recording, sample_type, copy.annotations)


class _ArchiveWriter(_PairWriter):
    def files(self, path: Path) -> list[Path]:
        return [path]

    @contextmanager
    def copy(
        self, recording: Recording, files: list[Path], sample_type: SampleType
    ) -> Iterator[Copy]:
        pair = super().files(files[0])
        with super().copy(recording, pair, sample_type) as copy:
            yield copy
        with tarfile.open(files[0], "w", format=tarfile.PAX_FORMAT) as archive:
            for part in pair:
                archive.add(part, f"{part.stem}/{part.name}", filter=_anonymous)


PAIR = Format(("sigmf-meta", "sigmf-data"), _open_pair, _PairWriter())
ARCHIVE = Format(("sigmf",), _open_archive, _ArchiveWriter())
COMPRESSED_ARCHIVE = Format(("sigmf.gz", "sigmf.xz"), _open_archive)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _write_metadata(
    path: Path,
    data: Path,
    like: Recording,
    sample_type: SampleType,
    annotations: Iterable[dict[str, Any]],
) -> None:
    """`like`'s metadata with a fresh checksum. `annotations` are added, and come sorted."""
    from sigmf import SigMFFile

    facts = {
        k: v for k, v in like.metadata.get("global", {}).items() if k not in _ABOUT_THE_OLD_FILE
    }
    with data.open("rb") as samples:
        facts |= {"core:datatype": sample_type.name, "core:sha512": _sha512(samples)}
    if like.sample_rate_hz:
        facts["core:sample_rate"] = like.sample_rate_hz
    if _EXTENSION not in (declared := list(facts.get("core:extensions", []))):
        facts["core:extensions"] = [*declared, _EXTENSION]
    offset = facts.get("core:offset", 0)
    captures = [
        {key: value for key, value in capture.items() if key != "core:header_bytes"}
        for capture in _shifted(like.metadata.get("captures") or [{"core:sample_start": 0}], offset)
    ]
    head = SigMFFile({**like.metadata, "global": facts, "captures": captures, "annotations": []})
    rest = {key: value for key, value in head.ordered_metadata().items() if key != "annotations"}

    def position(note: dict[str, Any]) -> Any:
        return note["core:sample_start"]

    notes = heapq.merge(
        sorted(like.metadata.get("annotations", ()), key=position), annotations, key=position
    )
    with path.open("w", encoding="utf-8") as file:  # One at a time: there can be millions.
        file.write(json.dumps(rest, indent=2).removesuffix("\n}") + ',\n  "annotations": [')
        for index, note in enumerate(_shifted(notes, offset)):
            file.write(f"{',' if index else ''}\n    {json.dumps(note)}")
        file.write("\n  ]\n}\n")


@contextmanager
def _member(path: Path, member: tarfile.TarInfo) -> Iterator[IO[bytes]]:
    with tarfile.open(path) as archive:
        file = archive.extractfile(member)
        assert file
        yield file


def _parse(path: Path, text: bytes) -> dict[str, Any]:
    """Checks only what iqduel relies on. Many real recordings fail the full schema."""
    try:
        metadata: dict[str, Any] = json.loads(text, object_hook=_with_checked_numbers)
        facts = metadata["global"]
        SampleType.named(facts["core:datatype"])
        for key in ("captures", "annotations"):
            notes = metadata.get(key) or []
            first = min((note["core:sample_start"] for note in notes), default=0)
            # Positions should include core:offset, but some writers leave it out.
            offset = facts.get("core:offset", 0)
            metadata[key] = list(_shifted(notes, -offset if first >= offset else 0))
    except KeyError as error:
        raise InvalidInput(f"{path} is not valid SigMF metadata: it has no {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InvalidInput(f"{path} is not valid SigMF metadata: {error}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    if (channels := facts.get("core:num_channels", 1)) != 1:
        raise InvalidInput(f"{path} has {channels} channels, and iqduel reads one")
    return metadata


def _with_checked_numbers(fields: dict[str, Any]) -> dict[str, Any]:
    rate = fields.get("core:sample_rate") or 0
    if not (isinstance(rate, int | float) and 0 <= rate < float("inf")):
        raise ValueError(f"core:sample_rate is {rate!r}, and not a positive number")
    for key in _COUNTS & fields.keys():
        count = fields[key]
        if not (isinstance(count, int | float) and 0 <= count < 2**62 and count == int(count)):
            raise ValueError(f"{key} is {count!r}, and not a whole number from 0 up")
        fields[key] = int(count)
    return fields


def _recording(
    paths: tuple[Path, ...], metadata: dict[str, Any], size: int, open: Any
) -> Recording:
    facts, captures = metadata["global"], metadata["captures"]
    sample_type = SampleType.named(facts["core:datatype"])
    headers = {c["core:sample_start"]: c.get("core:header_bytes", 0) for c in captures}
    size -= sum(headers.values()) + facts.get("core:trailing_bytes", 0)
    count = whole_samples(paths[-1], size, sample_type)
    notes = captures + metadata["annotations"]
    reach = max((n["core:sample_start"] + n.get("core:sample_count", 0) for n in notes), default=0)
    if reach > count:
        raise InvalidInput(
            f"{paths[-1]} is truncated: it has {count:,} samples, "
            f"and its metadata describes {reach:,}"
        )
    if stated := facts.get("core:sha512"):
        with open() as file:
            if _sha512(file) != str(stated).lower():
                raise InvalidInput(
                    f"{paths[-1]} does not match the checksum in its metadata: "
                    "it is truncated or changed"
                )

    segments, offset = [], 0
    for start, end in pairwise(sorted({0, *headers, count})):
        offset += headers.get(start, 0)
        segments.append((offset, end - start))
        offset += (end - start) * sample_type.size
    return Recording(
        paths, Layout(sample_type, segments), open, facts.get("core:sample_rate") or None, metadata
    )


def _shifted(notes: Iterable[dict[str, Any]], by: int) -> Iterator[dict[str, Any]]:
    return ({**note, "core:sample_start": note["core:sample_start"] + by} for note in notes)


def _sha512(file: Any) -> str:
    return hashlib.file_digest(file, "sha512").hexdigest()
