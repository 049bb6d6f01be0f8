"""SigMF's metadata, and the recording that it describes."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from iqduel.errors import InvalidInput
from iqduel.files.recording import Layout, Recording, leftover_note
from iqduel.files.sample_types import SampleType

META, DATA = ".sigmf-meta", ".sigmf-data"
_COUNTS = {
    "core:offset", "core:sample_start", "core:sample_count", "core:header_bytes",
    "core:trailing_bytes", "core:num_channels", "iqduel:frame_length",
}  # fmt: skip
_SECTIONS = ("global", "captures", "annotations", "collection")


def parse(path: Path, text: bytes) -> dict[str, Any]:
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
            metadata[key] = list(shifted(notes, -offset if first >= offset else 0))
    except KeyError as error:
        raise InvalidInput(f"{path} is not valid SigMF metadata: it has no {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid SigMF metadata: {error}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    if (channels := facts.get("core:num_channels", 1)) != 1:
        raise InvalidInput(f"{path} has {channels} channels, and iqduel reads one")
    return metadata


def _with_checked_numbers(fields: dict[str, Any]) -> dict[str, Any]:
    fields = {
        key.lower() if key.lower().startswith(("core:", *_SECTIONS)) else key: value
        for key, value in fields.items()
        if value is not None or key.lower() not in _COUNTS
    }
    for key in {"core:frequency", "iqduel:snr_db"} & fields.keys():
        if not isinstance(fields[key], int | float | None):
            raise ValueError(f"{key} is {fields[key]!r}, and not a number")
    if not isinstance(fields.get("core:label", ""), str):
        fields["core:label"] = str(fields["core:label"] or "")
    rate = fields.get("core:sample_rate") or 0
    if not (isinstance(rate, int | float) and 0 <= rate < float("inf")):
        raise ValueError(f"core:sample_rate is {rate!r}, and not a positive number")
    for key in _COUNTS & fields.keys():
        count = fields[key]
        if not (isinstance(count, int | float) and 0 <= count < 2**62 and count == int(count)):
            raise ValueError(f"{key} is {count!r}, and not a whole number from 0 up")
        fields[key] = int(count)
    return fields


def described(paths: tuple[Path, ...], metadata: dict[str, Any], size: int, open: Any) -> Recording:
    facts, captures = metadata["global"], metadata["captures"]
    sample_type = SampleType.named(facts["core:datatype"])
    headers = {c["core:sample_start"]: c.get("core:header_bytes", 0) for c in captures}
    size -= sum(headers.values()) + facts.get("core:trailing_bytes", 0)
    count, leftover = size // sample_type.size, leftover_note(size, sample_type)
    if size < 0 or (leftover and facts.get("core:trailing_bytes")):
        raise InvalidInput(f"{paths[-1]} is truncated, or not {sample_type.name}")
    notes = captures + metadata["annotations"]
    reach = max((n["core:sample_start"] + n.get("core:sample_count", 0) for n in notes), default=0)
    if reach > count:
        raise InvalidInput(
            f"{paths[-1]} is truncated: it has {count:,} samples, "
            f"and its metadata describes {reach:,}"
        )
    if stated := facts.get("core:sha512"):
        with open() as file:
            if sha512(file) != str(stated).lower():
                raise InvalidInput(
                    f"{paths[-1]} does not match the checksum in its metadata: "
                    "it is truncated or changed"
                )

    segments, offset = [], 0
    for start, end in pairwise(sorted({0, *headers, count})):
        offset += headers.get(start, 0)
        segments.append((offset, end - start))
        offset += (end - start) * sample_type.size
    origins = dict.fromkeys(("sample rate", "centre"), "the metadata")
    origins |= dict.fromkeys(("classes", "SNRs"), "the annotations")
    origins["format"] = f"SigMF, {sample_type.name}"
    layout, rate = Layout(sample_type, segments), facts.get("core:sample_rate") or None
    return Recording(paths, layout, open, rate, metadata, origins=origins, notes=leftover)


def stream_names(path: Path, text: bytes) -> list[str]:
    """Of a collection's recordings. Before version 1.0 each was a pair of name and checksum."""
    try:
        streams = json.loads(text, object_hook=_with_checked_numbers)["collection"]["core:streams"]
        return [str(each["name"] if isinstance(each, dict) else each[0]) for each in streams]
    except (ValueError, TypeError, LookupError, RecursionError):
        raise InvalidInput(f"{path} is not a SigMF collection with core:streams") from None


def shifted(notes: Iterable[dict[str, Any]], by: int) -> Iterator[dict[str, Any]]:
    return ({**note, "core:sample_start": note["core:sample_start"] + by} for note in notes)


def sha512(file: Any) -> str:
    return hashlib.file_digest(file, "sha512").hexdigest()
