"""Streams a file's frames through a service."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from iqduel.card import Card
from iqduel.errors import BadFrame
from iqduel.files.findings import FindingsTable, frame_annotations, with_gaps
from iqduel.files.format import Source
from iqduel.files.frame_sink import sink_for
from iqduel.files.recording import Recording
from iqduel.files.sample_types import CF32
from iqduel.frames import Array, Frames, psr_db
from iqduel.link.cost import CostTotal
from iqduel.pipeline.outputs import Outputs
from iqduel.pipeline.reports import ClassifyReport, PerturbReport, Progress, ScreenReport
from iqduel.pipeline.sources import within_full_scale
from iqduel.results import Classified, Perturbed, Screened
from iqduel.rpc.duel import Duel
from iqduel.v1.options import AttackOptions, ScreenOptions

Result = TypeVar("Result", Classified, Perturbed, Screened)


class _Pass:
    """One pass over a file. Silent frames are set aside if it allows them; bad frames stop it."""

    def __init__(self, source: Source, card: Card, progress: Progress) -> None:
        card.check_sample_rate(source.sample_rate_hz)
        source = source.fitted(card.frame_length)
        self.source, self.card, self._progress = source, card, progress
        self.findings = FindingsTable()
        self.frames = source.frame_count(card.frame_length)
        self.sample_count = self.frames * card.frame_length
        self._silent = self._labelled = self._right = 0
        if isinstance(source, Recording):
            self.sample_count = source.sample_count
        self.leftover_samples = self.sample_count - self.frames * card.frame_length

    def run(
        self, serve: Callable[[Iterable[Frames]], Iterable[Result]], samples_a_block: int
    ) -> Iterator[tuple[int, Frames, Array, Result]]:
        """Each block's position, frames, silent mask and result."""
        sent: deque[tuple[int, Frames, Array]] = deque()
        size = int(np.clip(samples_a_block // self.card.frame_length, 1, 1024))

        def blocks() -> Iterator[Frames]:
            for start, frames in self.source.blocks(self.card.frame_length, size):
                silent, labels = np.zeros(len(frames), bool), frames.labels
                if isinstance(self.source, Recording):
                    silent = self.source.layout.sample_type.silent(frames.samples)
                    # An annotation may say anything, so only the model's classes are kept.
                    labels = None if labels is None else self.card.spell(labels)
                elif self.source.allows_silence:
                    silent = CF32.silent(frames.samples)
                sent.append((start, frames, silent))
                yield replace(
                    frames, samples=np.where(silent[:, None], 0, frames.samples), labels=labels
                )

        done = 0
        for result in serve(blocks()):
            start, frames, silent = sent.popleft()
            if bad := [row for row in result.errors if not silent[row]]:
                raise BadFrame(done + bad[0], result.errors[bad[0]])
            yield start, frames, silent, result
            self._silent += int(silent.sum())
            self._progress(done := done + len(frames), self.frames)

    def record(self, start: int, frames: Frames, label: Array, **columns: Array) -> None:
        length = self.card.frame_length
        self.findings.add(
            range(start, start + length * len(frames), length), label=label, **columns
        )
        if frames.labels is not None:
            self._labelled += int(np.sum(frames.labels != ""))
            self._right += int(np.sum((self.card.spell(frames.labels) == label) & (label != "")))

    def summary(self) -> tuple[FindingsTable, int, int, float | None]:
        """The fields of a `FrameReport`."""
        accuracy = self._right / self._labelled if self._labelled else None
        return self.findings, self._silent, self.leftover_samples, accuracy


def classify(
    duel: Duel, source: Source, model: str, outputs: Outputs, progress: Progress
) -> ClassifyReport:
    job = _Pass(source, duel.card(model), progress)

    def serve(blocks: Iterable[Frames]) -> Iterator[Classified]:
        return (duel.classify(frames, model, strict=False) for frames in blocks)

    for start, frames, _, result in job.run(serve, 1 << 20):
        job.record(start, frames, result.labels, confidence=result.probabilities.max(axis=1))
    headings = "sample_start", "sample_count", "label", "confidence"
    outputs.write_findings(
        job.source, headings, job.findings, frame_annotations(job.findings, source)
    )
    return ClassifyReport(*job.summary())


def perturb(
    duel: Duel,
    source: Source,
    model: str,
    path: Path,
    overwrite: bool,
    progress: Progress,
    options: AttackOptions,
) -> PerturbReport:
    job, total = _Pass(source, duel.listed_card(model, "perturbation"), progress), CostTotal()
    with sink_for(job.source, path, overwrite=overwrite) as output:
        stored_as = output.sample_type
        options = within_full_scale(options, stored_as)
        for start, frames, silent, result in job.run(
            lambda blocks: duel.perturb_stream(blocks, model, strict=False, **options), 1 << 15
        ):
            samples = np.where(silent[:, None], frames.samples, result.samples)
            labels, succeeded, psr = result.labels, result.succeeded, result.psr_db
            if stored_as.step:  # Report on what the file will hold.
                clean = stored_as.as_stored(frames.samples)
                samples = stored_as.store_change(clean, samples - frames.samples + clean)
                labels, succeeded = _outcome(duel, model, frames, samples, options)
                psr = np.full(len(frames), np.nan)
                psr[~silent] = psr_db(clean[~silent], samples[~silent])
            output.put(start, frames, samples)
            total.add(result.link_cost, len(frames) - len(result.errors))
            job.record(
                start,
                frames,
                np.where(silent, "", labels),
                succeeded=succeeded & ~silent,
                psr_db=psr,
            )
    dropped = job.leftover_samples if output.copy is None else 0
    return PerturbReport(*job.summary(), dropped, link_cost=total.cost)


def screen(
    duel: Duel, source: Source, model: str, outputs: Outputs, progress: Progress,
    options: ScreenOptions,
) -> ScreenReport:  # fmt: skip
    job, path = _Pass(source, duel.card(model), progress), outputs.samples
    sink = sink_for(job.source, Path(path), overwrite=outputs.overwrite) if path else nullcontext()
    with sink as output:
        for start, frames, silent, result in job.run(
            lambda blocks: duel.screen_stream(blocks, model, strict=False, **options), 1 << 17
        ):
            verdicts = np.where(silent, "unscreened", result.verdicts)
            job.record(start, frames, result.labels, verdict=verdicts, origin=result.origins)
            if output:
                output.put(start, frames, np.where(silent[:, None], frames.samples, result.samples))
        if output:
            output.annotate(frame_annotations(with_gaps(job.findings, job.sample_count), source))
        headings = "sample_start", "sample_count", "label", "verdict", "origin"
        rows, notes = (with_gaps(job.findings, job.sample_count) for _ in range(2))
        outputs.write_findings(job.source, headings, rows, frame_annotations(notes, source))
    return ScreenReport(*job.summary())


def _outcome(
    duel: Duel, model: str, clean: Frames, stored: Array, options: AttackOptions
) -> tuple[Array, Array]:
    """The labels of `stored`, and whether each is a success, as the perturbation service judges."""
    card = duel.card(model)
    if options.get("against_guard"):
        guard = ScreenOptions(policy=options.get("policy"), false_alarm=options.get("false_alarm"))
        labels = duel.screen(stored, model, strict=False, **guard).labels
    else:
        labels = duel.classify(stored, model, strict=False).labels
    if target := options.get("target"):
        return labels, labels == card.class_named(target)
    own = duel.classify(clean, model, strict=False).labels
    if clean.labels is not None:
        own = np.where(card.spell(clean.labels) == "", own, card.spell(clean.labels))
    return labels, (labels != own) & (labels != "")
