"""How a model and its guard treat clean frames behind each of a cheap receiver's faults."""

from dataclasses import replace

import numpy as np

from iqduel.evaluation.attacks import Section
from iqduel.evaluation.study import Study
from iqduel.signals.receivers import FAULTS, PERFECT

_OFFSET = {"max_carrier_offset_hz": 0.02}  # At a sample rate of 1.


def behind_receivers(study: Study) -> Section:
    """For frames from 0 dB up. Each meets the fault at a random strength, up to its limit."""
    everything = np.arange(len(study.frames))
    rows = everything[study.strong(everything)][: 10 * study.settings.costly_frames]
    entries = []
    for name, fields in {"none": {}, "carrier offset": _OFFSET, **FAULTS}.items():
        study.announce(f"behind a receiver with the fault: {name}")
        rng = np.random.default_rng(study.settings.seed)
        heard = replace(PERFECT, **fields).receive(rng, study.frames.samples[rows], 1)
        right = study.duel.classify(heard, study.model).labels == study.truth[rows]
        entry = {"fault": name, "limits": fields, "accuracy": study.rate(right, rows)}
        if study.card.thresholds:
            verdicts = study.duel.screen(heard, study.model).verdicts
            entry["not_passed"] = study.rate(verdicts != "clean", rows)
        entries.append(entry)
    return {"entries": entries}
