"""Streams a file's frames through a service."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from iqduel.card import Card
from iqduel.cli.destinations import Destinations
from iqduel.cli.printing import note, progress_bars, report
from iqduel.errors import BadFrame
from iqduel.files.data_set import DataSet
from iqduel.files.findings import Findings, frame_annotations, with_gaps
from iqduel.files.outputs import output_for
from iqduel.files.recording import Recording
from iqduel.files.sample_types import CF32
from iqduel.frames import Array, Frames, psr_db
from iqduel.results import Classified, Perturbed, Screened
from iqduel.rpc.duel import Duel

Result = TypeVar("Result", Classified, Perturbed, Screened)
Source = Recording | DataSet


class _Pass:
    """One pass over a file. Silent frames are set aside if it allows them; bad frames stop it."""

    def __init__(self, source: Source, card: Card) -> None:
        self.source, self.card = source, card
        self.findings = Findings()
        self.frames = source.frame_count(card.frame_length)
        self.sample_count = self.frames * card.frame_length
        self._silent = self._labelled = self._right = 0
        if isinstance(source, Recording):
            self.sample_count = source.sample_count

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
        with progress_bars() as progress:
            task = progress.add_task("frames", total=self.frames)
            for result in serve(blocks()):
                start, frames, silent = sent.popleft()
                if bad := [row for row in result.errors if not silent[row]]:
                    raise BadFrame(done + bad[0], result.errors[bad[0]])
                yield start, frames, silent, result
                self._silent += int(silent.sum())
                done += len(frames)
                progress.update(task, completed=done)

    def record(self, start: int, frames: Frames, label: Array, **columns: Array) -> None:
        length = self.card.frame_length
        starts = start + length * np.arange(len(frames))
        self.findings.add(
            sample_start=starts,
            sample_count=np.broadcast_to(length, len(frames)),
            label=label,
            **columns,
        )
        if frames.labels is not None:
            self._labelled += int(np.sum(frames.labels != ""))
            self._right += int(np.sum((self.card.spell(frames.labels) == label) & (label != "")))

    def facts(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            "silent_frames": self._silent or None,
            "leftover_samples": self.sample_count - self.frames * self.card.frame_length or None,
            "accuracy": self._right / self._labelled if self._labelled else None,
            "label_counts": self.counts("label"),
        }

    def counts(self, column: str) -> dict[str, int]:
        return dict(Counter(filter(None, self.findings[column])).most_common())


def classify(
    duel: Duel, source: Source, model: str, destinations: Destinations, as_json: bool
) -> None:
    job = _Pass(source, duel.card(model))

    def serve(blocks: Iterable[Frames]) -> Iterator[Classified]:
        return (duel.classify(frames, model, strict=False) for frames in blocks)

    for start, frames, _, result in job.run(serve, 1 << 20):
        job.record(start, frames, result.labels, confidence=result.probabilities.max(axis=1))
    headings = "sample_start", "sample_count", "label", "confidence"
    destinations.write(source, headings, job.findings, frame_annotations(job.findings))
    report(
        job.facts(),
        as_json,
        {"labels": job.findings["label"], "confidences": job.findings["confidence"]},
    )


def perturb(
    duel: Duel,
    source: Source,
    model: str,
    options: dict[str, Any],
    path: Path,
    overwrite: bool,
    as_json: bool,
) -> None:
    job = _Pass(source, duel.listed_card(model, "perturbation"))
    with output_for(source, path, overwrite=overwrite) as output:
        stored_as = output.sample_type
        if stored_as.step:
            options = {**options, "peak_limit": min(options.get("peak_limit", 1.0), 1.0)}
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
            job.record(
                start,
                frames,
                np.where(silent, "", labels),
                succeeded=succeeded & ~silent,
                psr_db=psr,
            )
    facts, psr, succeeded = job.facts(), job.findings["psr_db"], job.findings["succeeded"]
    if output.copy is None and facts["leftover_samples"]:
        note(
            f"{path} holds whole frames only, "
            f"so {facts['leftover_samples']} leftover samples are not in it"
        )
    tried = ~np.isnan(psr)
    facts["success_rate"] = succeeded[tried].mean() if tried.any() else None
    facts["max_psr_db"] = round(float(psr[tried].max()), 2) if tried.any() else None
    report(facts, as_json, {"labels": job.findings["label"], "succeeded": succeeded, "psr_db": psr})


def screen(
    duel: Duel, source: Source, model: str, options: dict[str, Any], path: Path | None,
    destinations: Destinations, as_json: bool,
) -> None:  # fmt: skip
    job = _Pass(source, duel.card(model))
    with (
        output_for(source, path, overwrite=destinations.overwrite)
        if path
        else nullcontext() as output
    ):
        for start, frames, silent, result in job.run(
            lambda blocks: duel.screen_stream(blocks, model, strict=False, **options), 1 << 17
        ):
            verdicts = np.where(silent, "unscreened", result.verdicts)
            job.record(start, frames, result.labels, verdict=verdicts, origin=result.origins)
            if output:
                output.put(start, frames, np.where(silent[:, None], frames.samples, result.samples))
        if output:
            output.annotate(frame_annotations(with_gaps(job.findings, job.sample_count)))
        headings = "sample_start", "sample_count", "label", "verdict", "origin"
        rows, notes = (with_gaps(job.findings, job.sample_count) for _ in range(2))
        destinations.write(source, headings, rows, frame_annotations(notes))
    facts = job.facts() | {
        "verdict_counts": job.counts("verdict"),
        "origin_counts": job.counts("origin"),
    }
    report(
        facts, as_json, {f"{name}s": job.findings[name] for name in ("label", "verdict", "origin")}
    )


def _outcome(
    duel: Duel, model: str, clean: Frames, stored: Array, options: dict[str, Any]
) -> tuple[Array, Array]:
    """The labels of `stored`, and whether each is a success, as the perturbation service judges."""
    card = duel.card(model)
    if options.get("against_guard"):
        labels = duel.screen(
            stored, model, false_alarm=options.get("false_alarm"), strict=False
        ).labels
    else:
        labels = duel.classify(stored, model, strict=False).labels
    if target := options.get("target"):
        return labels, labels == card.class_named(target)
    own = duel.classify(clean, model, strict=False).labels
    if clean.labels is not None:
        own = np.where(card.spell(clean.labels) == "", own, card.spell(clean.labels))
    return labels, (labels != own) & (labels != "")
