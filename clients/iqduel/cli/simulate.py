"""`iqduel simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import iqduel
from iqduel.cli import options as opt
from iqduel.cli.options import numbers, split_names
from iqduel.cli.printing import report
from iqduel.files.writing import as_capture, copy_of
from iqduel.signals.band import simulate_capture
from iqduel.signals.simulate import SNR_GRID_DB


def simulate(
    kind: Annotated[str, Argument(help="hop, fixed or general; or capture, for a band of bursts.")],
    output: Annotated[Path, Option("--output", "-o", help="The extension names the format.")],
    count: Annotated[
        int | None, Option(help="Frames in all: 400. For a capture, bursts: one of each class.")
    ] = None,
    snr_db: Annotated[
        str, Option(help="One SNR, a list A,B,C, all for -20 to 18 dB, or none.")
    ] = "10",
    classes: Annotated[str | None, Option(help="Some of the simulator's classes: A,B.")] = None,
    hops_hz: Annotated[str | None, Option(help="The hopper's frequencies: A,B,C.")] = None,
    dwell_samples: Annotated[int | None, Option(help="How long it stays on each; 250.")] = None,
    continuous: Annotated[
        bool, Option("--continuous", help="Cut each class's frames from a single stream.")
    ] = False,
    baseband: Annotated[
        bool, Option("--baseband", help="Continuous, and before any hop mixer or channel.")
    ] = False,
    seed: opt.Seed = 0,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Write labelled frames from a simulator, or a capture as a receiver would record it."""
    named = {"all": SNR_GRID_DB, "none": None}
    for option, text in (("--snr-db", snr_db), ("--hops-hz", hops_hz or "")):
        if ":" in text:
            raise iqduel.InvalidInput(f"{option} takes a list here, as in 0,10,18, not a range")
    levels = named[snr_db.lower()] if snr_db.lower() in named else numbers(snr_db, "--snr-db")
    if kind == "capture":
        if hops_hz or dwell_samples or continuous or baseband:
            raise iqduel.InvalidInput(
                "a capture takes only --count, --snr-db, --classes and --seed"
            )
        capture, sent = simulate_capture(count, levels or (), seed, split_names(classes))
        with copy_of(as_capture(capture), output, overwrite=overwrite):
            pass
        facts = {"bursts": sent, "sample_rate_hz": capture.sample_rate_hz, "output": str(output)}
        report(facts, as_json)
        return
    frames = iqduel.simulate(
        kind,
        400 if count is None else count,
        levels,
        seed,
        split_names(classes) or None,
        hops_hz=numbers(hops_hz, "--hops-hz") if hops_hz else None,
        dwell_samples=dwell_samples,
        continuous=continuous,
        baseband=baseband,
    )
    iqduel.write(output, frames, overwrite=overwrite)
    report(
        {"frames": len(frames), "frame_length": frames.frame_length, "output": str(output)}, as_json
    )
