"""What iqduel takes a file to be, and why."""

from typing import Any, NamedTuple

import numpy as np

from iqduel.files.format import Source
from iqduel.files.recording import Recording


class Fact(NamedTuple):
    value: Any
    """None if it is not known."""
    origin: str = ""


def facts_of(source: Source) -> dict[str, Fact]:
    """Nothing but the labels and SNRs is read."""
    origins, rate = source.origins, source.sample_rate_hz

    def fact(value: Any, name: str) -> Fact:
        is_known = value not in (None, [], {})
        return Fact(value, origins.get(name, "")) if is_known else Fact(None)

    found = {"format": fact(origins.get("format"), "format by")}
    size = origins.get("samples", "the file's size")
    if isinstance(source, Recording):
        labels, snr_db = (
            source.annotated_values("core:label"),
            source.annotated_values("iqduel:snr_db"),
        )
        found |= {"kind": Fact("recording"), "samples": Fact(source.sample_count, size)}
        found["duration_s"] = Fact(source.sample_count / rate if rate else None)
        found["captures"] = Fact(len(source.captures))
        found["frame_length"] = Fact(source.frame_length)
        centres = source.centres_hz
    else:
        found |= {"kind": Fact("data set"), "frames": Fact(source.frame_count(), size)}
        found["frame_length"], centres = Fact(source.frame_length, size), []
        labels, snr_db = (
            np.zeros(0) if x is None else x[source.rows] for x in (source.labels, source.snr_db)
        )
    names, counts = np.unique(labels, return_counts=True)
    levels = np.unique(np.asarray(snr_db, float))
    return found | {
        "sample_rate_hz": fact(rate, "sample rate"),
        "centre_hz": fact(centres[0] if len(centres) == 1 else centres, "centre"),
        "classes": fact(dict(zip(names.tolist(), counts.tolist(), strict=True)), "classes"),
        "snrs_db": fact(levels[np.isfinite(levels)].tolist(), "SNRs"),
    }
