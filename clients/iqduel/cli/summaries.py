"""Prints what a pipeline returned."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from iqduel.bursts.judge import Burst
from iqduel.cli.printing import fact_lines, note, print_json, print_line, print_table, report
from iqduel.link.cost import LinkCost
from iqduel.link.listener import Heard
from iqduel.pipeline import (
    BurstReport,
    ClassifyReport,
    FrameReport,
    GenerateReport,
    PerturbReport,
    PipeReport,
    ScreenReport,
)

_PLACES = {
    True: ("start_s", "duration_s", "offset_hz", "bandwidth_hz", "symbol_rate_hz"),
    False: ("sample_start", "sample_count", "symbol_samples"),
}
_ANSWER = "label", "confidence", "verdict", "origin"


def print_summary(found: FrameReport | BurstReport | GenerateReport, as_json: bool) -> None:
    if isinstance(found, BurstReport):
        _print_bursts(found, as_json)
        return
    if isinstance(found, GenerateReport):
        report(_generated(found), as_json)
        return
    facts: dict[str, Any] = {
        "frames": len(found.findings),
        "silent_frames": found.silent_frames or None,
        "leftover_samples": found.leftover_samples or None,
        "accuracy": found.accuracy,
        "label_counts": found.findings.counts("label"),
    }
    details = ["labels"]
    match found:
        case ClassifyReport():
            details += ["confidences"]
        case PerturbReport():
            facts["success_rate"] = found.success_rate
            tried = found.success_rate is not None
            facts["max_psr_db"] = round(float(np.nanmax(found.psr_db)), 2) if tried else None
            facts |= _link(found.link_cost)
            details += ["succeeded", "psr_db"]
        case ScreenReport():
            facts["verdict_counts"] = found.findings.counts("verdict")
            facts["origin_counts"] = found.findings.counts("origin")
            details += ["verdicts", "origins"]
    report(facts, as_json, {name: getattr(found, name) for name in details if as_json})


def note_pipe(passed: PipeReport | GenerateReport) -> None:
    if isinstance(passed, GenerateReport):
        note("; ".join(fact_lines(_generated(passed))))
        return
    if passed.link_cost:
        note(
            "; ".join(fact_lines({"success_rate": passed.success_rate, **_link(passed.link_cost)}))
        )
    counts = {"frames": passed.frames, **passed.verdict_counts, "silent": passed.silent_frames}
    summary = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    leftover = passed.leftover_samples
    note(f"{summary or 'no frames'}; {leftover} leftover samples passed through unchanged")


def print_live(bursts: Iterable[Burst], has_rate: bool, as_json: bool) -> None:
    """A line for each, as it comes."""
    shown = [*_PLACES[has_rate], *_ANSWER]
    if not as_json:
        print_line([name.replace("_", " ") for name in shown])
    for burst in bursts:
        row = burst.as_row()
        if as_json:
            print_json(row)
        else:
            row["start_s"] = f"{burst.start_s or 0:.3f}"
            print_line([*(row[name] for name in shown), *["ongoing"] * burst.ongoing])
        sys.stdout.flush()


def _print_bursts(found: BurstReport, as_json: bool) -> None:
    rows = [burst.as_row() for burst in found.bursts]
    if as_json:
        facts = {"sample_count": found.sample_count, "sample_rate_hz": found.sample_rate_hz}
        print_json({**facts, "bursts": rows})
    elif rows:
        shown = [*_PLACES[bool(found.sample_rate_hz)], *_ANSWER]
        headings = [name.replace("_", " ") for name in shown]
        print_table(headings, ([row[name] for name in shown] for row in rows))
    else:
        print("No bursts stand above the noise. --frames judges every frame regardless.")


def _generated(sent: GenerateReport) -> dict[str, Any]:
    return {"samples": sent.sample_count, **_link(sent.link_cost), **hiding_facts(sent.hiding)}


def hiding_facts(hiding: Heard) -> dict[str, float]:
    return {"held_out_frames_named_rate": hiding.frames, "held_out_votes_named_rate": hiding.votes}


def _link(cost: LinkCost | None) -> dict[str, Any]:
    if not cost:
        return {}
    facts = {name: round(value, 3) for name, value in vars(cost).items()}
    loss_db, share = facts.pop("loss_db"), facts.pop("estimated_share")
    return {"link_loss_db": loss_db, "link_loss_estimated_share": share or None, **facts}
