"""`iqduel classify`, `perturb` and `screen`: each picks frames, bursts or a live stream."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from iqduel.cli import by_burst, by_frame, live
from iqduel.cli import options as opt
from iqduel.cli.destinations import Destinations, check_outputs
from iqduel.cli.options import Reading, Stack, Tuning, expanded
from iqduel.cli.service_options import Attacking, Screening
from iqduel.errors import InvalidInput
from iqduel.files.recording import Recording

File = Annotated[Path, Argument(help="A recording or a data set.")]
FileOrPipe = Annotated[
    Path, Argument(help="A recording or a data set, or - for raw IQ on standard input.")
]
_OUTPUT = Option("--output", "-o", help="The extension names the format. - is standard output.")
_PIPE = Path("-")


@expanded
def classify(
    file: File,
    model: opt.Model,
    reading: Reading,
    tuning: Tuning,
    destinations: Destinations,
    stack: Stack,
    as_json: opt.Json = False,
) -> None:
    """Name the modulation of each frame of a data set, or each burst of a recording."""
    source = reading.open(file)
    destinations.check(source, None, bursts=tuning.applies_to(source))
    with stack.open() as duel:
        if isinstance(source, Recording) and tuning.applies_to(source):
            by_burst.judge(duel, source, model, tuning.overrides, {}, None, destinations, as_json)
        else:
            by_frame.classify(duel, source, model, destinations, as_json)


@expanded
def perturb(
    file: FileOrPipe,
    model: opt.Model,
    attacking: Attacking,
    reading: Reading,
    stack: Stack,
    output: Annotated[Path | None, _OUTPUT] = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Add an adversarial perturbation to every frame."""
    options = attacking.keywords()
    if _is_live(file, output, as_json):
        with stack.open() as duel:
            live.perturb(duel, model, reading, options)
        return
    if output is None:
        raise InvalidInput("give -o with a name for the perturbed samples")
    source = reading.open(file)
    check_outputs(source, [output], [], overwrite)
    with stack.open() as duel:
        by_frame.perturb(duel, source, model, options, output, overwrite, as_json)


@expanded
def screen(
    file: FileOrPipe,
    model: opt.Model,
    screening: Screening,
    reading: Reading,
    tuning: Tuning,
    destinations: Destinations,
    stack: Stack,
    output: Annotated[Path | None, _OUTPUT] = None,
    as_json: opt.Json = False,
) -> None:
    """Flag attacked frames or bursts, and restore them."""
    options = screening.keywords()
    if _is_live(file, output, as_json or destinations != Destinations()):
        tuning.applies_to(None)
        with stack.open() as duel:
            live.screen(duel, model, reading, options)
        return
    source = reading.open(file)
    destinations.check(source, output, bursts=tuning.applies_to(source))
    with stack.open() as duel:
        duel.guarded_card(model)
        if isinstance(source, Recording) and tuning.applies_to(source):
            by_burst.judge(
                duel, source, model, tuning.overrides, options, output, destinations, as_json
            )
        else:
            by_frame.screen(duel, source, model, options, output, destinations, as_json)


def _is_live(file: Path, output: Path | None, other_outputs: bool) -> bool:
    if file == _PIPE and output in (None, _PIPE) and not other_outputs:
        return True
    if _PIPE in (file, output):
        raise InvalidInput(
            "a live stream goes from standard input to standard output and nowhere else: use - -o -"
        )
    return False
