"""`iqduel evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, Stack, expanded
from iqduel.cli.printing import note, print_json, progress_bars, report
from iqduel.errors import Error
from iqduel.evaluation import run
from iqduel.evaluation.report import PAGE, check_report_free
from iqduel.evaluation.study import FULL, QUICK, EvaluationSettings
from iqduel.frames import Frames
from iqduel.rpc.duel import Duel


@expanded
def evaluate(
    model: opt.Model,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the report.")],
    reading: Reading,
    stack: Stack,
    data: Annotated[
        Path | None, Option(help="Labelled frames. By default, simulated ones.")
    ] = None,
    full: Annotated[bool, Option("--full", help="Ten times the frames, and more budgets.")] = False,
    psr_db: Annotated[float, Option(min=-60, max=20, help="The headline budget.")] = QUICK.psr_db,
    fail_under: Annotated[
        float | None,
        Option(min=0, max=100, help="Fail if the worst-case accuracy is under this, in percent."),
    ] = None,
    seed: opt.Seed = 0,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Measure how easily a model is fooled, and what its guard buys. It resumes if interrupted."""
    if fail_under is not None and 0 < fail_under < 1:
        raise Error(f"--fail-under is in percent, so {fail_under:g} is ambiguous; give 1 or more")
    check_report_free(output, overwrite=overwrite)
    settings = replace(FULL if full else QUICK, psr_db=psr_db, seed=seed)
    with stack.open() as duel:
        frames = reading.read(data, duel.card(model).frame_length) if data else None
        results = with_progress(
            duel, model, output, settings, overwrite, frames, data.name if data else ""
        )

    worst = results["digital"]["worst_case"]["accuracy"]["rate"]
    for warning in results["warnings"]:
        note(warning)
    if as_json:
        print_json(results)
    else:
        facts = {
            "clean_accuracy": results["clean"]["accuracy"]["rate"],
            "psr_db": psr_db,
            "under_noise_accuracy": results["digital"]["attacks"]["noise"]["accuracy"]["rate"],
            "worst_case_accuracy": worst,
            "left_out": ", ".join(results["left_out"]).replace("_", " ") or None,
            "report": str(output / PAGE),
        }
        report(facts, as_json=False)
    if fail_under is not None and 100 * worst < fail_under:
        raise Error(f"the worst-case accuracy, {worst:.1%}, is under {fail_under:g}%")


def with_progress(
    duel: Duel,
    model: str,
    folder: Path,
    settings: EvaluationSettings,
    overwrite: bool,
    frames: Frames | None = None,
    data_name: str = "",
) -> dict[str, Any]:
    with progress_bars() as progress:
        task = progress.add_task("classifying", total=None)
        return run.evaluate(
            duel,
            model,
            folder,
            settings,
            frames,
            data_name,
            lambda step: progress.update(task, description=step),
            overwrite=overwrite,
        )
