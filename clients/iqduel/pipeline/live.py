"""Judges the bursts of a receiver's raw IQ as they come."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import BinaryIO, Unpack

import numpy as np

from iqduel.bursts.ahead import batches_ahead
from iqduel.bursts.front_end import BLOCK_SAMPLES, FrontEnd, Overrides, Tuned
from iqduel.bursts.judge import Burst, Judge
from iqduel.bursts.recorded import DEFAULT_MODEL
from iqduel.errors import InvalidInput
from iqduel.files.raw import raw_type
from iqduel.files.sample_types import SampleType
from iqduel.pipeline.backlog import Backlog, Block
from iqduel.pipeline.pipe_ends import Notify
from iqduel.rpc.duel import Duel
from iqduel.v1.options import ScreenOptions

_BLOCK_S, _MAX_LAG_S, _REPORT_EVERY_S = 0.08, 2.0, 3.0
_MAX_BLOCKS = 32


def live_bursts(
    duel: Duel,
    reader: BinaryIO,
    model: str = DEFAULT_MODEL,
    *,
    format: str = "cf32",
    sample_rate_hz: float | None = None,
    overrides: Overrides | None = None,
    notify: Notify = warnings.warn,
    **options: Unpack[ScreenOptions],
) -> Iterator[Burst]:
    """Gives each burst as it ends, and one that goes on every few seconds, until `reader` ends.

    If it falls two seconds behind a live sender, it skips to the present and tells `notify` which
    samples it missed. That needs `sample_rate_hz`.
    """
    rate, sample_type = sample_rate_hz, raw_type(format)
    if rate is not None and not 0 < rate < np.inf:
        raise InvalidInput(f"the sample rate must be a positive number; got {rate:g}")
    duel.guarded_card(model)
    judge = Judge(duel, model, rate, options)
    front_end = partial(FrontEnd, judge.card, overrides or Overrides(), rate)
    size = int(np.clip(_BLOCK_S * (rate or np.inf), front_end().min_block, BLOCK_SAMPLES))
    block_s = size / rate if rate else np.inf
    capacity = int(np.clip(_MAX_LAG_S / block_s, 4, _MAX_BLOCKS))
    judge.warm_up()

    def note_gap(start: int, stop: int) -> None:
        assert rate
        notify(
            f"cannot keep up: skipped {(stop - start) / rate:.2f} s, from {start / rate:.2f} s "
            f"(samples {start:,} to {stop:,})"
        )

    with closing(Backlog(reader, size * sample_type.size, block_s, capacity)) as blocks:
        for parts in batches_ahead(_tuned(blocks, sample_type, front_end, note_gap)):
            yield from judge.judge(parts, _REPORT_EVERY_S * (rate or 1e6))


def _tuned(
    blocks: Iterable[Block],
    sample_type: SampleType,
    new_front_end: Callable[[int], FrontEnd],
    note_gap: Callable[[int, int], None],
) -> Iterator[list[Tuned]]:
    front_end, position, nothing = new_front_end(0), 0, np.zeros(0, np.complex64)
    for block in blocks:
        if (start := block.position // sample_type.size) != position:
            yield front_end.push(nothing, is_last=True)
            note_gap(position, start)
            front_end = new_front_end(start)
        count = len(block.data) // sample_type.size
        samples, position = (
            sample_type.decode(block.data[: count * sample_type.size]),
            start + count,
        )
        if count < front_end.min_block:
            yield front_end.push(samples, is_last=True)
            return
        yield front_end.push(samples)
    yield front_end.push(nothing, is_last=True)
