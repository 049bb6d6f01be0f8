"""Trains a classifier on frames that are attacked afresh in every step."""

import keras
import numpy as np
import tensorflow as tf

from iqduel.frames import Array, to_iq
from iqduel.signals.baseband import Rng
from iqduel_services.models.programs.program import holds_program
from iqduel_services.nudge import nudged
from iqduel_services.target import Goal
from iqduel_services.training.classifier import BATCH_FRAMES, cross_entropy
from iqduel_services.training.fit import LEARNING_RATE, Run, fit
from iqduel_services.training.sources import FrameSource

DEFAULT_PSR_DB = -20.0
"""The budget that a network is trained to withstand."""
_PSR_SPREAD_DB = (-2, 4)
_STEP_SIZES = (0.8, 0.8)


def attacked(
    network: keras.Model, iq: tf.Tensor, classes: tf.Tensor, psr_db: tf.Tensor
) -> tf.Tensor:
    return nudged(network, iq, Goal(classes, False, None), psr_db, _STEP_SIZES)


def draw_with_budgets(
    rng: Rng, source: FrameSource, count: int, psr_db: float
) -> tuple[Array, Array, Array]:
    samples, classes = source.draw(rng, count)
    return to_iq(samples), classes, psr_db + rng.uniform(*_PSR_SPREAD_DB, count).astype(np.float32)


def train_under_attack(
    run: Run,
    stage: str,
    network: keras.Model,
    source: FrameSource,
    steps: int,
    psr_db: float,
    batch_frames: int = BATCH_FRAMES,
) -> None:
    def loss(iq: tf.Tensor, classes: tf.Tensor, budgets: tf.Tensor) -> tf.Tensor:
        changed = attacked(network, iq, classes, budgets)
        return cross_entropy(classes, network(changed, training=True))

    def batch(rng: Rng) -> tuple[Array, ...]:
        return draw_with_budgets(rng, source, batch_frames, psr_db)

    # A program's normalisations are fixed, so it takes smaller steps.
    is_own = not holds_program(network)
    fit(
        run,
        stage,
        network,
        loss,
        batch,
        steps,
        LEARNING_RATE / (1 if is_own else 6),
        uses_xla=is_own,
    )
