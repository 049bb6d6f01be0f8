"""`iqduel train-guard`."""

from typing import Annotated

from typer import Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, expanded
from iqduel.cli.printing import progress_bars, report
from iqduel_services.commands import load_tensorflow, open_store
from iqduel_services.commands.options import NameOrVersion, TrainingData


@expanded
def train_guard(
    model: NameOrVersion,
    data: TrainingData,
    reading: Reading,
    guard_steps: Annotated[
        int | None,
        Option("--guard-steps", "--steps", min=1, help="By default as many as train takes."),
    ] = None,
    seed: opt.Seed = 0,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Train a new guard for a model in the store, as a new version. The same command resumes."""
    reading.open(data)
    load_tensorflow()
    from iqduel_services.training import workflows

    revision = workflows.Revision(open_store(store), model)
    frames = reading.read(data, revision.model.card.frame_length)
    with (
        progress_bars() as progress,
        workflows.guarding(
            revision.store, revision.base.name, revision.model, frames, progress, guard_steps, seed
        ) as guarded,
    ):
        version = revision.publish(guarded, f"with a guard trained on {data.name}")
    report({"model": version.name, "version": version.number}, as_json)
