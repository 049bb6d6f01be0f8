"""`iqduel classify`, `perturb` and `screen`.

Each checks its outputs first, since a private stack takes seconds to start.
"""

import io
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from typer import Argument, Context, Option

from iqduel import pipeline
from iqduel.cli import options as opt
from iqduel.cli.options import Reading, Stack, Tuning, expanded
from iqduel.cli.printing import note, progress_bar
from iqduel.cli.service_options import AttackFlags, GuardFlags
from iqduel.cli.summaries import note_pipe, print_live, print_summary
from iqduel.errors import InvalidInput
from iqduel.files.format import Source
from iqduel.pipeline.sources import burst_recording, chosen_model

File = Annotated[Path, Argument(help="A recording or a data set.")]
FileOrPipe = Annotated[
    Path, Argument(help="A recording or a data set, or - for raw IQ on standard input.")
]
_OUTPUT = Option("--output", "-o", help="The extension names the format. - is standard output.")
_PIPE = Path("-")


@dataclass(frozen=True)
class FindingsFiles:
    csv: Annotated[Path | None, Option(help="Write a row for each frame or burst.")] = None
    annotations: Annotated[
        Path | None, Option(help="Write a SigMF copy of the input, annotated.")
    ] = None
    picture: Annotated[
        Path | None, Option(help="Write a spectrogram of the bursts: .png, .svg or .pdf.")
    ] = None
    overwrite: opt.Overwrite = False


@expanded
def classify(
    file: File,
    reading: Reading,
    tuning: Tuning,
    files: FindingsFiles,
    stack: Stack,
    model: opt.ModelForBursts = None,
    as_json: opt.Json = False,
) -> None:
    """Name the modulation of each frame of a data set, or each burst of a recording."""
    source, outputs = reading.open(file), pipeline.Outputs(**vars(files))
    model = _checked(source, model, outputs, tuning)
    with stack.open() as duel, progress_bar("classifying") as bar:
        found = pipeline.classify(duel, source, model, outputs, progress=bar, **tuning.keywords())
    print_summary(found, as_json)


@expanded
def perturb(
    file: FileOrPipe,
    attack: AttackFlags,
    reading: Reading,
    stack: Stack,
    context: Context,
    model: opt.OptionalModel = None,
    generator: Annotated[
        str | None, Option(help="In place of --model: one pass of this trained generator.")
    ] = None,
    output: Annotated[Path | None, _OUTPUT] = None,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Add an adversarial perturbation to every frame, or to a continuous waveform."""
    options, source_of_model = attack.keywords(), context.get_parameter_source("model")
    if generator and source_of_model and source_of_model.name == "ENVIRONMENT":
        model = None
    if not (named := model or generator) or (model and generator):
        raise InvalidInput("give --model to attack, or --generator, which knows its own model")
    if pipe := _pipe(file, output, as_json):
        through = pipeline.generate_pipe if generator else pipeline.perturb_pipe
        with stack.open() as duel:
            note_pipe(through(duel, pipe[0], pipe[1], named, **_raw(reading), **options))
        return
    if output is None:
        raise InvalidInput("give -o with a name for the perturbed samples")
    source = reading.open(file)
    pipeline.Outputs(output, overwrite=overwrite).check(source, bursts=False)
    with stack.open() as duel, progress_bar("perturbing") as bar:
        run = pipeline.generate if generator else pipeline.perturb
        sent = run(duel, source, named, output, overwrite=overwrite, progress=bar, **options)
    if isinstance(sent, pipeline.PerturbReport):
        if dropped := sent.dropped_samples:
            note(f"{output} holds whole frames only, so {dropped} leftover samples are not in it")
        if sent.accuracy is None and not options.keys() & {"label", "target"}:
            note("the frames have no labels, so their class was guessed; --label states it")
    print_summary(sent, as_json)


@expanded
def screen(
    file: FileOrPipe,
    guard: GuardFlags,
    reading: Reading,
    tuning: Tuning,
    files: FindingsFiles,
    stack: Stack,
    model: opt.ModelForBursts = None,
    output: Annotated[Path | None, _OUTPUT] = None,
    bursts: Annotated[
        bool, Option("--bursts", help="With -, print a line for each burst as it ends.")
    ] = False,
    as_json: opt.Json = False,
) -> None:
    """Flag attacked frames or bursts, and restore them."""
    options = guard.keywords()
    if bursts and tuning.frames:
        raise InvalidInput("give --bursts or --frames, not both")
    if bursts and file == _PIPE:
        if output or files != FindingsFiles():
            raise InvalidInput("live bursts are printed, and no file is written; redirect them")
        options |= {"overrides": tuning.keywords()["overrides"], **_raw(reading)}
        with stack.open() as duel:
            model = chosen_model(model, bursts=True)
            live = pipeline.live_bursts(duel, _standard_input(), model, **options)
            print_live(live, bool(reading.sample_rate), as_json)
        return
    if pipe := _pipe(file, output, as_json or files != FindingsFiles()):
        burst_recording(None, **tuning.keywords())
        (reader, writer), model = pipe, chosen_model(model, bursts=False)
        with stack.open() as duel:
            note_pipe(pipeline.screen_pipe(duel, reader, writer, model, **_raw(reading), **options))
        return
    source, outputs = reading.open(file), pipeline.Outputs(output, **vars(files))
    if bursts and not burst_recording(source, **tuning.keywords()):
        raise InvalidInput(f"{file} holds separate frames, so it has no bursts to find")
    model = _checked(source, model, outputs, tuning)
    with stack.open() as duel, progress_bar("screening") as bar:
        options |= tuning.keywords()
        found = pipeline.screen(duel, source, model, outputs, progress=bar, **options)
    print_summary(found, as_json)


def _checked(source: Source, model: str | None, outputs: pipeline.Outputs, tuning: Tuning) -> str:
    """Returns the model to use."""
    bursts = bool(burst_recording(source, **tuning.keywords()))
    outputs.check(source, bursts=bursts)
    return chosen_model(model, bursts=bursts)


def _pipe(file: Path, output: Path | None, other_outputs: bool) -> tuple[BinaryIO, BinaryIO] | None:
    """Standard input and output, if the command asks for a live stream."""
    if _PIPE not in (file, output):
        return None
    if file != _PIPE or output not in (None, _PIPE) or other_outputs:
        raise InvalidInput(
            "a live stream goes from standard input to standard output and nowhere else: "
            "use - -o -, or for screen - --bursts"
        )
    if sys.stdout.isatty():
        raise InvalidInput("standard output is a terminal; send the samples to a pipe or a file")
    return _standard_input(), sys.stdout.buffer


def _standard_input() -> BinaryIO:
    # Unbuffered, because a thread that waits on a buffer's lock would hold up the exit.
    return io.FileIO(0, closefd=False)


def _raw(reading: Reading) -> dict[str, Any]:
    return {
        "format": reading.format or "cf32",
        "sample_rate_hz": reading.sample_rate,
        "notify": note,
    }
