"""What the training commands do, from the user's frames to a published version."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from iqduel.errors import InvalidInput, NotFound
from iqduel.frames import Array, Frames
from iqduel.generator_card import GeneratorCard
from iqduel.model_names import split_model_name
from iqduel_services.models.folder import load_model
from iqduel_services.models.model import Model
from iqduel_services.models.publishing import check_new_name, install_bundled, publish
from iqduel_services.models.store import Store
from iqduel_services.models.version import Version
from iqduel_services.training import hardening
from iqduel_services.training.calibration import Effect, calibrated
from iqduel_services.training.classifier import BATCH_FRAMES, train_classifier, with_accuracy
from iqduel_services.training.fit import Run
from iqduel_services.training.guard import train_guard
from iqduel_services.training.hardening import Robustness
from iqduel_services.training.hiding import Transmitter, trained_generator
from iqduel_services.training.sources import LabelledFrames, card_for, check_test_frames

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
    steps = -(-len(source) * epochs // BATCH_FRAMES) if epochs else _default_steps(source)
    guard_steps = steps if guard_steps is None else guard_steps
    recipe = {
        "architecture": architecture,
        "steps": steps,
        "guard_steps": guard_steps,
        "seed": seed,
    }
    card = replace(card_for(frames, symbol_samples), recipe=recipe)
    with _resumable(store, name, recipe, frames, None, progress) as run:
        model = Model(card, train_classifier(run, source, architecture, steps))
        model = with_accuracy(model, source.held_out).trained_on(frames.samples)
        if guard_steps:
            model = train_guard(
                run, model, LabelledFrames(frames, other_receivers=True), guard_steps
            )
        return publish(store, name, model, origin), model


@contextmanager
def guarding(
    store: Store,
    name: str,
    model: Model,
    frames: Frames,
    progress: Progress,
    steps: int | None,
    seed: int,
) -> Iterator[Model]:
    """Gives `model` with a new guard. Its checkpoints go once the block has published it."""
    source = LabelledFrames(frames, model.card, other_receivers=True)
    steps = steps or _default_steps(source)
    with _resumable(
        store, name, {"guard_steps": steps, "seed": seed}, frames, model, progress
    ) as run:
        yield train_guard(run, model.trained_on(frames.samples), source, steps)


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


def recalibrate(
    revision: Revision, captures: Sequence[Array], data_name: str
) -> tuple[Version, Effect]:
    if not revision.model.guard_networks:
        raise NotFound(f"{revision.base.name} has no guard to calibrate")
    model, effect = calibrated(revision.model, captures)
    return revision.publish(model, f"calibrated on {data_name}"), effect


def harden(
    revision: Revision,
    name: str,
    frames: Frames,
    tests: Frames | None,
    progress: Progress,
    *,
    origin: str,
    steps: int | None,
    psr_db: float,
    seed: int,
) -> tuple[Version, Robustness, Robustness]:
    """Also returns the robustness before and after."""
    check_new_name(revision.store, name)
    if name == revision.base.name:
        raise InvalidInput(f"the hardened model needs another name than {name}")
    model = revision.model.trained_on(frames.samples)
    source = LabelledFrames(frames, model.card)
    tests = (
        check_test_frames(tests, model.card, model.training_fingerprints)
        if tests
        else source.held_out
    )
    steps = steps or _default_steps(source)
    settings = {"hardening_steps": steps, "psr_db": psr_db, "seed": seed}
    with _resumable(revision.store, name, settings, frames, model, progress) as run:
        hardened = hardening.harden(run, model, source, steps, psr_db)
        both = progress.track((model, hardened), description="attacking, before and after")
        before, after = (hardening.robustness(each, tests, psr_db) for each in both)
        return publish(revision.store, name, hardened, origin), before, after


def train_generator(
    store: Store,
    name: str,
    transmitter: Transmitter,
    samples: Array,
    models: Sequence[str],
    progress: Progress,
    origin: str,
) -> tuple[Version, GeneratorCard]:
    check_new_name(store, name, is_generator=True)
    install_bundled(store)
    listeners = {str(found): load_model(found.extras) for found in map(store.find, models)}
    recipe = {**asdict(transmitter), "listeners": list(listeners)}
    with _resumable(store, name, recipe, Frames(samples[None]), None, progress) as run:
        generator = trained_generator(run, transmitter, samples, listeners)
        return publish(store, name, generator, origin), generator.card


def _default_steps(source: LabelledFrames) -> int:
    return int(np.clip(-(-len(source) * DEFAULT_EPOCHS // BATCH_FRAMES), *_DEFAULT_STEPS))


@contextmanager
def _resumable(
    store: Store,
    name: str,
    recipe: dict[str, Any],
    frames: Frames,
    base: Model | None,
    progress: Progress,
) -> Iterator[Run]:
    """Checkpoints are named by all that the run depends on, and kept until it is published."""
    digest = hashlib.sha256(json.dumps(recipe).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):  # An upgrade starts afresh.
        digest.update(source.read_bytes())
    inputs = [frames.samples, frames.labels, frames.snr_db]
    if base:
        networks = [base.classifier, *(n for k, n in base.guard_networks.items() if k == "witness")]
        inputs += [weights for network in networks for weights in network.get_weights()]
        inputs.append(np.array([*base.card.classes, base.card.scale]))
    for array in inputs:
        digest.update(b"" if array is None else array.tobytes())
    folder = store.root / ".checkpoints" / name / digest.hexdigest()[:16]
    yield Run(recipe["seed"], folder, progress)
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Another run of this name may have its own there.
        folder.parent.rmdir()
