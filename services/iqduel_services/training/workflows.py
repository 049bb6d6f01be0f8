"""What `train`, `adopt` and `calibrate` do, from the user's frames to a published version."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from rich.progress import Progress

from iqduel.card import Card
from iqduel.errors import BadFrame, NotFound
from iqduel.frames import Array, Frames, faults
from iqduel.model_names import split_model_name
from iqduel_services.defences.guard import Guard
from iqduel_services.defences.policy import CleanFrames
from iqduel_services.models.folder import load_model
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.models.publishing import install_bundled, publish
from iqduel_services.models.store import Store
from iqduel_services.models.version import Version
from iqduel_services.training.classifier import BATCH_FRAMES, train_classifier, with_accuracy
from iqduel_services.training.fit import Run
from iqduel_services.training.guard import train_guard
from iqduel_services.training.sources import LabelledFrames

DEFAULT_EPOCHS = 40
_DEFAULT_STEPS = (300, 12_000)


def train(
    store: Store,
    name: str,
    frames: Frames,
    progress: Progress,
    *,
    origin: str,
    architecture: str,
    epochs: int | None,
    guard_steps: int | None,
    symbol_samples: float | None,
    seed: int,
) -> tuple[Version, Model]:
    source = LabelledFrames(frames)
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
        return publish(store, name, model, origin), model


def guard_adopted(
    store: Store,
    name: str,
    model: Model,
    frames: Frames,
    progress: Progress,
    *,
    origin: str,
    steps: int,
    seed: int,
) -> Version:
    source = LabelledFrames(frames, model.card)
    recipe = {**model.card.recipe, "guard_steps": steps, "seed": seed}
    model = model.with_card(recipe=recipe).trained_on(frames.samples)
    inputs = [frames.samples, frames.labels, frames.snr_db, *model.classifier.get_weights()]
    inputs.append(np.array([*model.card.classes, model.card.scale]))
    with _resumable(store, name, recipe, inputs, progress) as run:
        return publish(store, name, train_guard(run, model, source, steps), origin)


class Revision:
    """A stored version on its way to becoming the next one."""

    def __init__(self, store: Store, model: str) -> None:
        install_bundled(store)
        self.store, self._current = store, store.served(split_model_name(model)[0])[:1]
        self.base = store.find(model)
        self.model = load_model(self.base.extras)

    def publish(self, model: Model, change: str) -> Version:
        """Raises if another version has become the current one meanwhile."""
        origin = f"version {self.base.number}, {change}"
        return publish(self.store, self.base.name, model, origin, *self._current)


def recalibrate(revision: Revision, captures: Sequence[Array], data_name: str) -> Version:
    if not (model := revision.model).guard_networks:
        raise NotFound(f"{revision.base.name} has no guard to calibrate")
    clean = np.concatenate(captures)
    if found := faults(clean):
        raise BadFrame(*min(found.items()))
    thresholds = Guard(model).calibrate(FastClassifier(model), CleanFrames(captures, clean))
    model = model.with_card(thresholds=thresholds).trained_on(clean)
    return revision.publish(model, f"calibrated on {data_name}")


@contextmanager
def _resumable(
    store: Store, name: str, recipe: dict[str, Any], inputs: list[Array | None], progress: Progress
) -> Iterator[Run]:
    """Checkpoints are named by all that the run depends on, and kept until it is published."""
    digest = hashlib.sha256(json.dumps(recipe).encode())
    for array in inputs:
        digest.update(b"" if array is None else array.tobytes())
    folder = store.root / ".checkpoints" / name / digest.hexdigest()[:16]
    yield Run(recipe["seed"], folder, progress)
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Another run of this name may have its own there.
        folder.parent.rmdir()
