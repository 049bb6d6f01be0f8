"""The recipes of the bundled models and generators."""

from dataclasses import asdict, dataclass, replace
from math import ceil
from pathlib import Path
from typing import Self

import keras

from iqduel.card import Card
from iqduel.signals import fixed, hop
from iqduel.signals.simulate import SIMULATORS, SNR_GRID_DB, TRAINING_SEED, simulate
from iqduel_services.models.classifiers import build_classifier
from iqduel_services.models.folder import load_model
from iqduel_services.models.generator import Generator
from iqduel_services.models.model import Model, copy_of
from iqduel_services.models.version import BUNDLED
from iqduel_services.training.adversarial import train_under_attack
from iqduel_services.training.captured import CARD, Captured
from iqduel_services.training.classifier import train_classifier, with_accuracy
from iqduel_services.training.fit import Run
from iqduel_services.training.guard import train_guard
from iqduel_services.training.hiding import Transmitter, trained_generator
from iqduel_services.training.simulated import Simulated
from iqduel_services.training.witness import PSR_DB

# Repeats weight the SNRs where there is most to learn. 100 dB stands for a transmitter's frames.
_CLASSIFIER_SNRS_DB = {
    "hop": (*SNR_GRID_DB, 0, 2, 4, 6, 10, 24, 30, 100),
    "fixed": (-20, -16, *range(-12, 32, 2), 0, 6, 10, 14, 40, 100),
}
_GUARD_SNRS_DB = (*range(-20, 0, 4), *range(-2, 20, 2), 0, 2, 4, 24, 30, 100)
_CAPTURED_BLOCKS = 50


@dataclass(frozen=True)
class Recipe:
    simulator: str
    architecture: str
    witness: str
    steps: int
    """Of the classifier, and of the witness before it meets that classifier."""
    batch_frames: int
    guard_steps: int
    seed: int = TRAINING_SEED

    def shortened(self, share: float) -> Self:
        steps, guard_steps = (ceil(share * each) for each in (self.steps, self.guard_steps))
        return replace(self, steps=steps, guard_steps=guard_steps)


RECIPES = {
    "hop-cldnn": Recipe("hop", "hop-cldnn", "dehop", 6_000, 512, 2_500),
    "hop-resnet": Recipe("hop", "hop-resnet", "dehop", 6_000, 512, 1_000),
    "hop-lstm": Recipe("hop", "hop-lstm", "dehop", 6_000, 512, 1_000),
    "fixed-cnn": Recipe("fixed", "product-cnn", "product-cnn", 21_500, 1_024, 24_000),
    "general-cnn": Recipe("general", "general-cnn", "general-cnn", 8_000, 128, 4_000),
}


GENERATOR_RECIPES = {
    "fixed-qpsk": (
        "fixed",
        Transmitter("QPSK", fixed.SAMPLE_RATE_HZ, 25e3, max_link_loss_db=1, steps=6_000),
    ),
    "hop-qpsk": (
        "hop",
        Transmitter(
            "QPSK",
            hop.SAMPLE_RATE_HZ,
            1_600,
            tuple(hop.Hopper.hops_hz),
            hop.Hopper.dwell_samples,
            steps=7_000,
        ),
    ),
}
"""Each with its simulator, whose first model is its listener."""
_WAVEFORM_FRAMES = {"fixed": 8_000, "hop": 1_000}


def train_networks(run: Run, recipe: Recipe) -> tuple[keras.Model, keras.Model]:
    """The classifier, and the witness that the models of one simulator start from."""
    kind, steps, batch = recipe.simulator, recipe.steps, recipe.batch_frames
    source = Simulated(kind, _CLASSIFIER_SNRS_DB[kind], recipe.seed)
    classifier = train_classifier(run, source, recipe.architecture, steps, batch)
    witness = build_classifier(recipe.witness, SIMULATORS[kind].FRAME_LENGTH, len(source.classes))
    shared = replace(run, checkpoints=run.checkpoints.with_name(kind))
    train_under_attack(shared, "witness", witness, source, steps, PSR_DB[recipe.witness], batch)
    return classifier, witness


def guarded(run: Run, recipe: Recipe, classifier: keras.Model, witness: keras.Model) -> Model:
    source = Simulated(recipe.simulator, _GUARD_SNRS_DB, recipe.seed)
    card = Card(
        source.classes,
        source.held_out.frame_length,
        source.held_out.sample_rate_hz,
        fixed.SYMBOL_SAMPLES if recipe.simulator == "fixed" else None,
        recipe=asdict(recipe),
    )
    model = with_accuracy(Model(card, classifier, {"witness": witness}), source.held_out)
    return train_guard(run, model, source, recipe.guard_steps)


def general_model(run: Run, recipe: Recipe, source: Captured) -> Model:
    """Its witness starts as a copy of the classifier."""
    classifier = train_classifier(
        run, source, recipe.architecture, recipe.steps, recipe.batch_frames
    )
    card = replace(CARD, classes=source.classes, recipe=asdict(recipe))
    model = with_accuracy(
        Model(card, classifier, {"witness": copy_of(classifier)}), source.held_out
    )
    return train_guard(run, model, source, recipe.guard_steps)


def rebuilt_generator(run: Run, name: str, share: float, models: Path) -> Generator:
    """Its listener is the one in `models`, or else the package's."""
    kind, transmitter = GENERATOR_RECIPES[name]
    transmitter = replace(transmitter, steps=ceil(share * transmitter.steps))
    listener = next(model for model, recipe in RECIPES.items() if recipe.simulator == kind)
    folder = models / listener if (models / listener).exists() else BUNDLED / listener
    frames = simulate(kind, _WAVEFORM_FRAMES[kind], None, TRAINING_SEED, ["QPSK"], baseband=True)
    listeners = {listener: load_model(folder)}
    return trained_generator(run, transmitter, frames.samples.ravel(), listeners)


def rebuilt_model(run: Run, name: str, share: float) -> Model:
    recipe = RECIPES[name].shortened(share)
    if recipe.simulator == "general":
        return general_model(run, recipe, Captured(run, ceil(share * _CAPTURED_BLOCKS)))
    return guarded(run, recipe, *train_networks(run, recipe))
