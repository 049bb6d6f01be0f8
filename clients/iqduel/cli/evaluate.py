"""`iqduel evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, Stack, expanded
from iqduel.cli.printing import note, print_json, progress_bars, report
from iqduel.errors import Error
from iqduel.evaluation import run
from iqduel.evaluation.findings import verdicts
from iqduel.evaluation.report import PAGE, check_report_free
from iqduel.evaluation.result import Evaluation, Interval
from iqduel.evaluation.study import FULL, QUICK, EvaluationSettings
from iqduel.frames import Frames
from iqduel.rpc.duel import Duel


@expanded
def evaluate(
    models: Annotated[
        list[str],
        Option(
            "--model",
            "-m",
            envvar="IQDUEL_MODEL",
            help="NAME or NAME@VERSION. Repeat it to compare.",
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the report.")],
    reading: Reading,
    stack: Stack,
    data: Annotated[
        Path | None, Option(help="Labelled frames. By default, simulated ones.")
    ] = None,
    full: Annotated[bool, Option("--full", help="Ten times the frames, and more budgets.")] = False,
    psr_db: Annotated[
        float, Option(min=-60, max=20, help="The budget at which attacks are compared.")
    ] = QUICK.psr_db,
    fail_under: Annotated[
        float | None,
        Option(min=0, max=100, help="Fail if a worst-case accuracy is under this, in percent."),
    ] = None,
    seed: opt.Seed = 0,
    spread: Annotated[
        bool, Option("--spread", help="Keep several replicas busy. Results may vary a little.")
    ] = False,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Measure how easily a model is fooled, or compare several. It resumes if interrupted."""
    if fail_under is not None and 0 < fail_under < 1:
        raise Error(f"--fail-under is in percent, so {fail_under:g} is ambiguous; give 1 or more")
    check_report_free(output, len(models), overwrite=overwrite)
    settings = replace(FULL if full else QUICK, psr_db=psr_db, seed=seed, spread=spread)
    with stack.open() as duel:
        frames = reading.read(data, duel.card(models[0]).frame_length) if data else None
        found = with_progress(
            duel, models, output, settings, overwrite, frames, data.name if data else ""
        )

    for warning in (warning for each in found.ranking for warning in each.warnings):
        note(warning)
    if as_json:
        print_json(found.results)
    else:
        _print(found, psr_db, output)
    worst = min(each.worst_case_accuracy.value for each in found.ranking)
    if fail_under is not None and 100 * worst < fail_under:
        raise Error(f"the worst-case accuracy, {worst:.1%}, is under {fail_under:g}%")


def _print(found: Evaluation, psr_db: float, output: Path) -> None:
    def median(db: Interval | None) -> str | None:
        return f"{db.value:.1f} ({db.low:.1f} to {db.high:.1f})" if db else None

    for each in found.ranking:
        facts = {
            "model": f"{each.model}@{each.version}",
            "breaking_psr_db": median(each.breaking),
            "guarded_breaking_psr_db": median(each.guarded_breaking),
            "clean_accuracy": each.clean_accuracy.value,
            "psr_db": psr_db,
            "under_noise_accuracy": each.results["digital"]["attacks"]["noise"]["accuracy"]["rate"],
            "worst_case_accuracy": each.worst_case_accuracy.value,
            "left_out": ", ".join(each.results["left_out"]).replace("_", " ") or None,
        }
        report(facts, as_json=False)
        print()
    for sentence in verdicts(found.results.get("differences", [])):
        print(sentence)
    report({"report": str(output / PAGE)}, as_json=False)


def with_progress(
    duel: Duel,
    models: list[str],
    folder: Path,
    settings: EvaluationSettings,
    overwrite: bool,
    frames: Frames | None = None,
    data_name: str = "",
) -> Evaluation:
    with progress_bars() as progress:
        task = progress.add_task("classifying", total=None)
        return run.run_evaluation(
            duel,
            models,
            folder,
            settings,
            frames,
            data_name,
            lambda step: progress.update(task, description=step),
            overwrite=overwrite,
        )
