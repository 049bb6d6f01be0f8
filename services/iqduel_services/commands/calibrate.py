"""`iqduel calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, Tuning, expanded
from iqduel.cli.printing import report
from iqduel.pipeline.sampling import sample_frames
from iqduel_services.commands import load_tensorflow, open_store
from iqduel_services.commands.options import NameOrVersion


@expanded
def calibrate(
    model: NameOrVersion,
    data: Annotated[list[Path], Option(help="A capture known to be clean. Repeat it for more.")],
    reading: Reading,
    tuning: Tuning,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Set the guard's thresholds from your own clean captures, as a new version."""
    sources = [reading.open(path) for path in data]
    load_tensorflow()
    from iqduel_services.training.calibration import ATTACK, ATTACK_PSR_DB
    from iqduel_services.training.workflows import Revision, recalibrate

    revision = Revision(open_store(store), model)
    card = revision.model.card
    captures = [sample_frames(s, card, **tuning.keywords()) for s in sources]
    version, effect = recalibrate(revision, captures, ", ".join(path.name for path in data))
    facts = {"model": version.name, "version": version.number, "frames": sum(map(len, captures))}
    report(facts | {"attack": f"{ATTACK} at PSR {ATTACK_PSR_DB:g} dB", **effect._asdict()}, as_json)
