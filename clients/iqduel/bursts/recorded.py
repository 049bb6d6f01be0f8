"""Judges the bursts of a recording, and repairs them in a copy of it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Unpack

import numpy as np

from iqduel.bursts.ahead import batches_ahead
from iqduel.bursts.front_end import Overrides, tuned_parts
from iqduel.bursts.judge import Burst, Judge, frame_options
from iqduel.files.format import Copy
from iqduel.files.reading import open_recording
from iqduel.files.recording import Recording
from iqduel.rpc.duel import Duel
from iqduel.v1.options import ScreenOptions

DEFAULT_MODEL = "general-cnn"


def judge_bursts(
    duel: Duel,
    recording: Recording | str | Path,
    model: str = DEFAULT_MODEL,
    overrides: Overrides | None = None,
    advance: Callable[[int], None] = lambda _samples: None,
    **options: Unpack[ScreenOptions],
) -> Iterator[Burst]:
    """Finds, tunes and judges each burst, and gives them in the order in which they start.

    `false_alarm` is the share of clean bursts that may be flagged, and is 0.01 by default.
    """
    if not isinstance(recording, Recording):
        recording = open_recording(recording)
    judge = Judge(duel, model, recording.sample_rate_hz, options)
    blocks = tuned_parts(recording, judge.card, overrides or Overrides(), advance)
    bursts = [burst for parts in batches_ahead(blocks) for burst in judge.judge(parts)]
    yield from sorted(bursts, key=lambda burst: (burst.sample_start, burst.estimate.offset))


def repair(duel: Duel, burst: Burst, copy: Copy, model: str, options: ScreenOptions) -> None:
    """Restores a flagged burst in `copy`, or takes a rejected one out. Other bands are kept."""
    if burst.verdict not in ("restored", "rejected"):
        return
    options = frame_options(duel.card(model), options)
    for tuner in (each.with_ringing(copy.layout.sample_count) for each in burst.tuners):
        samples = copy.layout.read(copy.file, tuner.box.start, tuner.box.duration)
        frames = tuner.down(samples)
        kept = np.zeros_like(frames)
        if burst.verdict == "restored":
            kept = duel.screen(frames, model, strict=False, **options).samples
        copy.layout.write(copy.file, tuner.box.start, samples + tuner.up(kept - frames))
