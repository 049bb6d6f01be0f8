"""Classifies, perturbs or screens a whole file, in bounded memory if it is a recording.

A `source` is a path, or what `iqduel.open_file` returned. Every output is checked before any work
is done, and appears whole or not at all.
"""

from pathlib import Path
from typing import Unpack

from iqduel.bursts.front_end import Overrides
from iqduel.errors import InvalidInput
from iqduel.files.format import Source
from iqduel.pipeline import by_burst, by_frame
from iqduel.pipeline.outputs import Outputs
from iqduel.pipeline.reports import (
    BurstReport,
    ClassifyReport,
    PerturbReport,
    Progress,
    ScreenReport,
    quietly,
)
from iqduel.pipeline.sources import burst_recording, chosen_model, opened
from iqduel.rpc.duel import Duel
from iqduel.v1.options import AttackOptions, ScreenOptions


def classify(
    duel: Duel,
    source: Source | str | Path,
    model: str | None = None,
    outputs: Outputs | None = None,
    *,
    frames: bool = False,
    overrides: Overrides | None = None,
    progress: Progress = quietly,
) -> ClassifyReport | BurstReport:
    """Labels each burst of a recording, or each frame of a data set or with `frames`."""
    source, outputs = opened(source), outputs or Outputs()
    if outputs.samples:
        raise InvalidInput("classify changes no samples, so it writes none")
    recording = burst_recording(source, frames, overrides)
    outputs.check(source, bursts=bool(recording))
    model = chosen_model(model, bursts=bool(recording))
    if recording:
        return by_burst.judge(duel, recording, model, outputs, overrides, progress, {})
    return by_frame.classify(duel, source, model, outputs, progress)


def perturb(
    duel: Duel,
    source: Source | str | Path,
    model: str,
    output: str | Path,
    *,
    overwrite: bool = False,
    progress: Progress = quietly,
    **options: Unpack[AttackOptions],
) -> PerturbReport:
    """Perturbs every frame. With an integer sample type, it stays within full scale."""
    source = opened(source)
    Outputs(output, overwrite=overwrite).check(source, bursts=False)
    return by_frame.perturb(duel, source, model, Path(output), overwrite, progress, options)


def screen(
    duel: Duel,
    source: Source | str | Path,
    model: str | None = None,
    outputs: Outputs | None = None,
    *,
    frames: bool = False,
    overrides: Overrides | None = None,
    progress: Progress = quietly,
    **options: Unpack[ScreenOptions],
) -> ScreenReport | BurstReport:
    """Screens each burst of a recording, or each frame of a data set or with `frames`."""
    source, outputs = opened(source), outputs or Outputs()
    recording = burst_recording(source, frames, overrides)
    outputs.check(source, bursts=bool(recording))
    duel.guarded_card(model := chosen_model(model, bursts=bool(recording)))
    if recording:
        return by_burst.judge(duel, recording, model, outputs, overrides, progress, options)
    return by_frame.screen(duel, source, model, outputs, progress, options)
