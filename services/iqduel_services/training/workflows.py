"""What `train`, `adopt` and `calibrate` do, from the user's frames to a published version."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich.progress import Progress

from iqduel.card import Card
from iqduel.errors import BadFrame, NotFound
from iqduel.frames import Array, Frames, faults
from iqduel_services.defences.guard import Guard
from iqduel_services.defences.policy import CleanFrames
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.models.store import Store
from iqduel_services.training.classifier import BATCH_FRAMES, train_classifier, with_accuracy
from iqduel_services.training.fit import Run
from iqduel_services.training.guard import train_guard
from iqduel_services.training.sources import DataSet

DEFAULT_EPOCHS = 40
_DEFAULT_STEPS = (300, 12_000)


def train(
    store: Store,
    name: str,
    frames: Frames,
    progress: Progress,
    *,
    architecture: str,
    epochs: int | None,
    guard_steps: int | None,
    symbol_samples: float | None,
    seed: int,
) -> tuple[int, Model]:
    source = DataSet(frames)
    steps = -(-(len(frames) - len(source.held_out)) * (epochs or DEFAULT_EPOCHS) // BATCH_FRAMES)
    steps = steps if epochs else int(np.clip(steps, *_DEFAULT_STEPS))
    guard_steps = steps if guard_steps is None else guard_steps
    recipe = {
        "architecture": architecture,
        "steps": steps,
        "guard_steps": guard_steps,
        "seed": seed,
    }
    card = Card(
        source.classes, frames.frame_length, frames.sample_rate_hz, symbol_samples, recipe=recipe
    )
    with _resumable(
        store, name, recipe, [frames.samples, frames.labels, frames.snr_db], progress
    ) as run:
        model = Model(card, train_classifier(run, source, architecture, steps))
        model = with_accuracy(model, source.held_out).trained_on(frames.samples)
        if guard_steps:
            model = train_guard(run, model, source, guard_steps)
        return store.publish(name, model), model


def guard_adopted(
    store: Store,
    name: str,
    model: Model,
    frames: Frames,
    progress: Progress,
    *,
    steps: int,
    seed: int,
) -> int:
    source = DataSet(frames, model.card)
    recipe = {**model.card.recipe, "guard_steps": steps, "seed": seed}
    model = model.with_card(recipe=recipe).trained_on(frames.samples)
    inputs = [frames.samples, frames.labels, frames.snr_db, *model.classifier.get_weights()]
    inputs.append(np.array([*model.card.classes, model.card.scale]))
    with _resumable(store, name, recipe, inputs, progress) as run:
        return store.publish(name, train_guard(run, model, source, steps))


def recalibrate(store: Store, name: str, captures: Sequence[Array]) -> int:
    model = store.load(name, store.served_versions(name)[0])
    if not model.guard_networks:
        raise NotFound(f"{name} has no guard to calibrate")
    clean = np.concatenate(captures)
    if found := faults(clean):
        raise BadFrame(*min(found.items()))
    thresholds = Guard(model).calibrate(FastClassifier(model), CleanFrames(captures, clean))
    return store.publish(name, model.with_card(thresholds=thresholds).trained_on(clean))


@contextmanager
def _resumable(
    store: Store, name: str, recipe: dict[str, Any], inputs: list[Array | None], progress: Progress
) -> Iterator[Run]:
    """Checkpoints are named by all that the run depends on, and kept until it is published."""
    digest = hashlib.sha256(json.dumps(recipe).encode())
    for array in inputs:
        digest.update(b"" if array is None else array.tobytes())
    folder = store.root / ".checkpoints" / name
    yield Run(recipe["seed"], folder / digest.hexdigest()[:16], progress)
    shutil.rmtree(folder, ignore_errors=True)
