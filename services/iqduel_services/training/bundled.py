"""Rebuilds the bundled models: `python -m iqduel_services.training.bundled [NAME]...`."""

import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from rich.progress import Progress

from iqduel.card import Card
from iqduel.signals import fixed
from iqduel.signals.simulate import SNR_GRID_DB, TRAINING_SEED
from iqduel_services.models.folder import save_model
from iqduel_services.models.model import Model
from iqduel_services.models.version import BUNDLED
from iqduel_services.training.classifier import train_classifier, with_accuracy
from iqduel_services.training.fit import Run
from iqduel_services.training.guard import train_guard
from iqduel_services.training.sources import Simulator

CHECKPOINTS = Path("build/checkpoints")

# Repeats weight the SNRs where there is most to learn. 100 dB stands for a transmitter's frames.
_CLASSIFIER_SNRS_DB = {
    "hop": (*SNR_GRID_DB, -14, -12, -10, -8, -6, 24, 30, 100),
    "fixed": (*range(-20, 0, 4), *range(-2, 32, 2), 6, 10, 14, 40, 100),
}
_GUARD_SNRS_DB = (*range(-20, 0, 4), *range(-2, 20, 2), 0, 2, 4, 24, 30, 100)


@dataclass(frozen=True)
class Recipe:
    simulator: str
    architecture: str
    pool: int
    steps: int
    guard_steps: int
    seed: int = TRAINING_SEED


RECIPES = {
    "hop-cldnn": Recipe("hop", "cldnn", 32_000, 8_000, 2_500),
    "hop-resnet": Recipe("hop", "resnet", 32_000, 8_000, 1_200),
    "hop-lstm": Recipe("hop", "lstm", 32_000, 10_000, 1_200),
    "fixed-cnn": Recipe("fixed", "cnn", 1_200_000, 24_000, 40_000),
}


def rebuild(name: str, progress: Progress) -> None:
    recipe = RECIPES[name]
    run = Run(recipe.seed, CHECKPOINTS / name, progress)
    kind = recipe.simulator
    source = Simulator(kind, recipe.pool, _CLASSIFIER_SNRS_DB[kind], recipe.seed)
    card = Card(
        source.classes,
        source.held_out.frame_length,
        source.held_out.sample_rate_hz,
        fixed.SYMBOL_SAMPLES if kind == "fixed" else None,
        recipe=asdict(recipe),
    )
    model = Model(card, train_classifier(run, source, recipe.architecture, recipe.steps))
    source = Simulator(kind, recipe.pool // 2, _GUARD_SNRS_DB, recipe.seed)
    model = train_guard(run, with_accuracy(model, source.held_out), source, recipe.guard_steps)
    shutil.rmtree(BUNDLED / name, ignore_errors=True)
    save_model(model, BUNDLED / name)


if __name__ == "__main__":
    with Progress() as bars:
        for chosen in sys.argv[1:] or RECIPES:
            rebuild(chosen, bars)
    print(f"Delete {CHECKPOINTS} before the next run, or it will reuse these weights.")
