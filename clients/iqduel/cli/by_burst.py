"""Reports on the bursts of a recording."""

from pathlib import Path
from typing import Any

from iqduel.bursts.front_end import Overrides
from iqduel.bursts.judge import Burst, judge_bursts, repair
from iqduel.cli.destinations import Destinations
from iqduel.cli.printing import print_json, print_table, progress_bars
from iqduel.errors import InvalidInput
from iqduel.files.findings import burst_annotations
from iqduel.files.recording import Recording
from iqduel.files.writing import copy_of, holds_whole_frames
from iqduel.rpc.duel import Duel

_FIELDS = [name for name in Burst.__annotations__ if name != "tuner"]
_SHOWN = {
    True: ("start_s", "duration_s", "offset_hz", "bandwidth_hz", "symbol_rate_hz"),
    False: ("sample_start", "sample_count", "symbol_samples"),
}


def judge(
    duel: Duel, recording: Recording, model: str, overrides: Overrides, options: dict[str, Any],
    output: Path | None, destinations: Destinations, as_json: bool,
) -> None:  # fmt: skip
    if output and holds_whole_frames(output):
        raise InvalidInput(
            f"{output.suffix} holds separate frames: give --frames, or write a recording"
        )
    with progress_bars() as progress:
        task = progress.add_task("searching", total=recording.sample_count)
        found = judge_bursts(
            duel, recording, model, overrides, lambda n: progress.advance(task, n), **options
        )
        bursts = list(found)
    rows = [{name: getattr(burst, name) for name in _FIELDS} for burst in bursts]

    def draw(path: Path) -> None:
        from iqduel.bursts.picture import draw_bursts  # Matplotlib is slow to import.

        draw_bursts(recording, bursts, path)

    if output:
        with copy_of(recording, output, overwrite=destinations.overwrite) as copy:
            for burst in bursts:
                repair(duel, burst, copy, model, **options)
            copy.annotations = burst_annotations(rows, recording)
    destinations.write(recording, _FIELDS, rows, burst_annotations(rows, recording), draw)

    if as_json:
        print_json(
            {
                "sample_count": recording.sample_count,
                "sample_rate_hz": recording.sample_rate_hz,
                "bursts": rows,
            }
        )
    elif rows:
        shown = [
            *_SHOWN[bool(recording.sample_rate_hz)],
            "label",
            "confidence",
            "verdict",
            "origin",
        ]
        print_table(
            [name.replace("_", " ") for name in shown],
            ([row[name] for name in shown] for row in rows),
        )
    else:
        print("No bursts stand above the noise. --frames judges every frame regardless.")
