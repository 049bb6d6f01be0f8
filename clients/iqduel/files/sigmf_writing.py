"""Writes SigMF pairs and archives."""

import heapq
import json
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from iqduel.errors import InvalidInput
from iqduel.files.format import Copy, RecordingWriter
from iqduel.files.recording import Recording
from iqduel.files.sample_types import SampleType
from iqduel.files.sigmf_metadata import DATA, META, sha512, shifted

WRITTEN_SUFFIXES = (META, DATA, ".sigmf")
_EXTENSION = {"name": "iqduel", "version": "1.0.0", "optional": True}
_ABOUT_THE_OLD_FILE = ("core:dataset", "core:trailing_bytes", "core:metadata_only", "core:data_doi")


class PairWriter(RecordingWriter):
    def sample_type(self, path: Path, own: SampleType) -> SampleType:
        if path.suffix not in WRITTEN_SUFFIXES:
            raise InvalidInput(f"SigMF's suffixes are in lower case, and that of {path} is not")
        return SampleType.named("ci32") if own.dropped else own

    def files(self, path: Path) -> list[Path]:
        return [path.with_suffix(DATA), path.with_suffix(META)]

    @contextmanager
    def copy(
        self, recording: Recording, files: list[Path], sample_type: SampleType
    ) -> Iterator[Copy]:
        with super().copy(recording, files, sample_type) as copy:
            yield copy
        _write_metadata(files[1], files[0], recording, sample_type, copy.annotations)


class ArchiveWriter(PairWriter):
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
        facts |= {"core:datatype": sample_type.name, "core:sha512": sha512(samples)}
    if like.sample_rate_hz:
        facts["core:sample_rate"] = like.sample_rate_hz
    if _EXTENSION not in (declared := list(facts.get("core:extensions", []))):
        facts["core:extensions"] = [*declared, _EXTENSION]
    offset = facts.get("core:offset", 0)
    captures = [
        {key: value for key, value in capture.items() if key != "core:header_bytes"}
        for capture in shifted(like.metadata.get("captures") or [{"core:sample_start": 0}], offset)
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
        for index, note in enumerate(shifted(notes, offset)):
            file.write(f"{',' if index else ''}\n    {json.dumps(note)}")
        file.write("\n  ]\n}\n")
