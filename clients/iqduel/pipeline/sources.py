"""What a pipeline reads, and whether it goes by frames or by bursts."""

from pathlib import Path

from iqduel.bursts.front_end import Overrides
from iqduel.bursts.recorded import DEFAULT_MODEL
from iqduel.errors import InvalidInput
from iqduel.files.format import Source
from iqduel.files.reading import open_file
from iqduel.files.recording import Recording
from iqduel.files.sample_types import SampleType
from iqduel.v1.options import AttackOptions


def opened(source: Source | str | Path) -> Source:
    return source if isinstance(source, Source) else open_file(source)


def burst_recording(
    source: Source | None, frames: bool, overrides: Overrides | None
) -> Recording | None:
    """`source`, if it is to be judged burst by burst. Frames that iqduel wrote stay frames."""
    if isinstance(source, Recording) and not (frames or source.frame_length):
        return source
    if overrides not in (None, Overrides()):
        raise InvalidInput(
            "offset, bandwidth and symbol rate apply only to the bursts of a recording"
        )
    return None


def chosen_model(model: str | None, *, bursts: bool) -> str:
    """Only bursts have a default, since the front end fits them to any model."""
    if not (model or bursts):
        raise InvalidInput(
            "frames need a model that takes them: give --model, from `iqduel models`"
        )
    return model or DEFAULT_MODEL


def within_full_scale(options: AttackOptions, stored_as: SampleType) -> AttackOptions:
    """`options`, with a peak limit if the samples will be stored as integers."""
    limit = options.get("peak_limit")
    return (
        {**options, "peak_limit": min(1.0 if limit is None else limit, 1.0)}
        if stored_as.step
        else options
    )
