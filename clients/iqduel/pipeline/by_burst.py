"""Judges the bursts of a recording."""

from pathlib import Path

from iqduel.bursts.front_end import Overrides
from iqduel.bursts.judge import BURST_FIELDS
from iqduel.bursts.recorded import judge_bursts, repair
from iqduel.files.atomic import staged
from iqduel.files.findings import burst_annotations
from iqduel.files.recording import Recording
from iqduel.files.writing import copy_of
from iqduel.pipeline.outputs import Outputs
from iqduel.pipeline.reports import BurstReport, Progress
from iqduel.rpc.duel import Duel
from iqduel.v1.options import ScreenOptions


def judge(
    duel: Duel,
    recording: Recording,
    model: str,
    outputs: Outputs,
    overrides: Overrides | None,
    progress: Progress,
    options: ScreenOptions,
) -> BurstReport:
    searched = 0

    def advance(samples: int) -> None:
        nonlocal searched
        progress(searched := searched + samples, recording.sample_count)

    bursts = list(judge_bursts(duel, recording, model, overrides, advance, **options))
    rows = [burst.as_row() for burst in bursts]
    if outputs.samples:
        with copy_of(recording, Path(outputs.samples), overwrite=outputs.overwrite) as copy:
            for burst in bursts:
                repair(duel, burst, copy, model, options)
            copy.annotations = burst_annotations(rows, recording)
    outputs.write_findings(recording, BURST_FIELDS, rows, burst_annotations(rows, recording))
    if outputs.picture:
        from iqduel.bursts.picture import draw_bursts  # Matplotlib is slow to import.

        with staged([Path(outputs.picture)], overwrite=outputs.overwrite) as (path,):
            draw_bursts(recording, bursts, path)
    return BurstReport(bursts, recording.sample_count, recording.sample_rate_hz)
