"""A continuous waveform, from a file or a pipe, through a generator.

The output is as long as the input, and aligned with it. Integer samples clip at full scale.
"""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Unpack

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.format import Source
from iqduel.files.frame_sink import FrameSink, sink_for
from iqduel.files.recording import Recording
from iqduel.files.sample_types import SampleType
from iqduel.frames import Array, Frames
from iqduel.pipeline.outputs import Outputs
from iqduel.pipeline.pipe_ends import Notify, PipeEnds
from iqduel.pipeline.reports import GenerateReport, Progress, quietly
from iqduel.pipeline.sources import opened
from iqduel.rpc.duel import Duel
from iqduel.rpc.generation import PIECE_SAMPLES, Generation
from iqduel.v1.options import AttackOptions

_FRAMES_AT_ONCE = 512


def generate(
    duel: Duel,
    source: Source | str | Path,
    generator: str,
    output: str | Path,
    *,
    overwrite: bool = False,
    progress: Progress = quietly,
    **options: Unpack[AttackOptions],
) -> GenerateReport:
    """A data set's frames are taken, in order, as one waveform."""
    source, generation = opened(source), duel.generation(generator, **options)
    Outputs(output, overwrite=overwrite).check(source, bursts=False)
    with sink_for(source, Path(output), overwrite=overwrite) as sink:
        if isinstance(source, Recording) and sink.copy:
            with source.open() as file:
                for capture in source.captures:
                    pieces = (
                        source.layout.read(file, start, min(PIECE_SAMPLES, capture.stop - start))
                        for start in capture[::PIECE_SAMPLES]
                    )
                    position, stored_as = capture.start, source.layout.sample_type
                    for sent in _sent(generation, pieces, stored_as, source.sample_rate_hz):
                        sink.copy.layout.write(sink.copy.file, position, sent)
                        progress(position := position + len(sent), source.sample_count)
        else:
            _by_frame(generation, source, sink)
    return _report(generation)


def generate_pipe(
    duel: Duel,
    reader: BinaryIO,
    writer: BinaryIO,
    generator: str,
    *,
    format: str = "cf32",
    sample_rate_hz: float | None = None,
    notify: Notify = warnings.warn,
    **options: Unpack[AttackOptions],
) -> GenerateReport:
    """Runs until `reader` ends. Silence passes through unchanged."""
    ends = PipeEnds(reader, writer, format, sample_rate_hz, notify)
    generation, stored_as = duel.generation(generator, **options), ends.sample_type
    ends.widen(PIECE_SAMPLES)
    pieces = map(stored_as.decode, ends.pieces(1, PIECE_SAMPLES))
    for sent in _sent(generation, pieces, stored_as, sample_rate_hz):
        ends.write(stored_as.encode(sent))
    ends.write(ends.leftover)
    return _report(generation)


def _by_frame(generation: Generation, source: Source, sink: FrameSink) -> None:
    if not isinstance(source, Recording):
        stored = source.blocks(None, _FRAMES_AT_ONCE)
    elif source.frame_length or len(source.captures) == 1:
        stored = source.blocks(source.frame_length or source.sample_count, _FRAMES_AT_ONCE)
    else:
        raise InvalidInput("several captures make no single array; write a recording")
    clean: deque[tuple[int, Frames]] = deque()

    def blocks() -> Iterator[Frames]:
        for block in stored:
            clean.append(block)
            yield block[1]

    for sent in generation.blocks(blocks(), strict=True):
        sink.put(*clean.popleft(), sent.samples)


def _sent(
    generation: Generation, pieces: Iterable[Array], stored_as: SampleType, rate: float | None
) -> Iterator[Array]:
    if stored_as.zero == int(stored_as.zero):
        yield from generation.stream(pieces, rate)
        return
    # This type cannot hold zero, so the values next to it stand for silence.
    held: deque[Array] = deque()

    def silenced() -> Iterator[Array]:
        for piece in pieces:
            held.append(piece)
            yield np.where(stored_as.silent(piece[:, None]), 0, piece)

    clean = np.zeros(0, np.complex64)
    for sent in generation.stream(silenced(), rate):
        while len(clean) < len(sent):
            clean = np.concatenate([clean, held.popleft()])
        yield np.where(sent == 0, clean[: len(sent)], sent)
        clean = clean[len(sent) :]


def _report(generation: Generation) -> GenerateReport:
    return GenerateReport(
        generation.sample_count, generation.hiding, link_cost=generation.link_cost
    )
