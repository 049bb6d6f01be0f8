"""`iqduel harden`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, expanded
from iqduel.cli.printing import note, print_json, print_table, progress_bars
from iqduel_services.commands import load_tensorflow, open_store
from iqduel_services.commands.options import NameOrVersion, TrainingData


@expanded
def harden(
    model: NameOrVersion,
    name: Annotated[str, Option("--as", help="The hardened model's name in the store.")],
    data: TrainingData,
    reading: Reading,
    test: Annotated[
        Path | None, Option(help="Labelled frames to report on, in place of those held out.")
    ] = None,
    psr_db: Annotated[float, Option(min=-60, max=0, help="The L2 budget to withstand.")] = -20.0,
    steps: Annotated[int | None, Option(min=1, help="By default as many as train takes.")] = None,
    seed: opt.Seed = 0,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Train a copy of a classifier under attack. The same command resumes an interrupted run."""
    reading.open(data)
    load_tensorflow()
    from iqduel_services.training import workflows

    revision = workflows.Revision(open_store(store), model)
    length = revision.model.card.frame_length
    frames, tests = (reading.read(path, length) if path else None for path in (data, test))
    assert frames is not None
    origin = f"{revision.base}, hardened on {data.name}"
    with progress_bars() as progress:
        version, before, after = workflows.harden(
            revision,
            name,
            frames,
            tests,
            progress,
            origin=origin,
            steps=steps,
            psr_db=psr_db,
            seed=seed,
        )
    if as_json:
        facts = {"model": name, "version": version.number, "psr_db": psr_db}
        print_json(facts | {"before": before._asdict(), "after": after._asdict()})
        return
    print(f"Accuracy on {after.frames:,} {'test' if test else 'held-out'} frames from 0 dB SNR up.")
    print(f"The noise and the attack, auto, both have a PSR of {psr_db:g} dB.\n")
    rows = ((f"before: {revision.base}", *before[1:]), (f"after: {version}", *after[1:]))
    table = [(label, *(f"{share:.1%}" for share in shares)) for label, *shares in rows]
    print_table(("model", "clean", "noise", "attacked"), table)
    note(f"{name} has no guard; to give it one, run iqduel train-guard {name} --data FILE")
