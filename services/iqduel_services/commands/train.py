"""`iqduel train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, expanded
from iqduel.cli.printing import progress_bars, report
from iqduel.fingerprints import fingerprints
from iqduel_services.commands import load_tensorflow, open_store
from iqduel_services.commands.options import Name, SymbolSamples, TrainingData


@expanded
def train(
    name: Name,
    data: TrainingData,
    reading: Reading,
    test: Annotated[Path | None, Option(help="Labelled frames to report the accuracy on.")] = None,
    frame_length: Annotated[int | None, Option(help="To cut an annotated recording into.")] = None,
    architecture: Annotated[
        str, Option(help="cnn, cldnn, resnet, lstm, dehop and more: see docs/own-model.md.")
    ] = "cnn",
    epochs: Annotated[
        int | None, Option(min=1, help="By default 40, within 300 to 12,000 steps.")
    ] = None,
    guard_steps: Annotated[
        int | None, Option(min=0, help="By default the classifier's. 0 trains no guard.")
    ] = None,
    symbol_samples: SymbolSamples = None,
    seed: opt.Seed = 0,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Train a classifier and its guard. The same command resumes an interrupted run."""
    frames = reading.read(data, frame_length)
    tests = reading.read(test, frames.frame_length) if test else None
    load_tensorflow()
    from iqduel_services.models.publishing import check_new_name
    from iqduel_services.training import workflows
    from iqduel_services.training.classifier import with_accuracy
    from iqduel_services.training.sources import card_for, check_test_frames

    check_new_name(models := open_store(store), name)
    tests = tests and check_test_frames(
        tests, card_for(frames, symbol_samples), fingerprints(frames.samples)
    )
    with progress_bars() as progress:
        version, model = workflows.train(
            models,
            name,
            frames,
            progress,
            origin=f"trained on {data.name}",
            architecture=architecture,
            epochs=epochs,
            guard_steps=guard_steps,
            symbol_samples=symbol_samples,
            seed=seed,
        )
    facts = {"model": name, "version": version.number, "held_out_accuracy": model.card.accuracy}
    if tests:
        facts["test_accuracy"] = with_accuracy(model, tests).card.accuracy
    report(facts, as_json)
