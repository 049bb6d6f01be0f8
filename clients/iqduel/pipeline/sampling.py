"""A bounded sample of the frames that a file would send to a model."""

from iqduel.bursts.front_end import Overrides, tuned_parts
from iqduel.card import Card
from iqduel.errors import InvalidInput
from iqduel.files.format import Source
from iqduel.files.recording import Recording
from iqduel.frames import Array, Frames, join
from iqduel.pipeline.sources import burst_recording

_MAX_FRAMES = 20_000


def sample_frames(source: Source, card: Card, frames: bool, overrides: Overrides) -> Array:
    """From a recording's bursts or, with `frames`, from all of it. Silent frames are left out."""
    if recording := burst_recording(source, frames, overrides):
        found = _from_bursts(recording, card, overrides)
    else:
        card.check_sample_rate(source.sample_rate_hz)
        stride = source.frame_count(card.frame_length) // _MAX_FRAMES + 1
        blocks = source.blocks(card.frame_length, 256)
        found = [Frames(block.samples[::stride].copy()) for _, block in blocks]
    samples = join(found).samples
    return samples[samples.any(axis=1)]


def _from_bursts(recording: Recording, card: Card, overrides: Overrides) -> list[Frames]:
    found: list[Frames] = []
    for parts in tuned_parts(recording, card, overrides):
        found += [Frames(part.frames) for part in parts if len(part.frames)]
        if sum(map(len, found)) > _MAX_FRAMES:
            break
    if not found:
        raise InvalidInput(f"{recording.paths[0]} has no burst")
    return found
