"""The one training loop: seeded, resumable, with progress."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from rich.progress import Progress

from iqduel.errors import Error
from iqduel.files.atomic import staged
from iqduel.frames import Array
from iqduel.signals.baseband import Rng

CHECKPOINT_EVERY_S = 20.0
LEARNING_RATE = 3e-3


@dataclass(frozen=True)
class Run:
    """What the stages of one training run share.

    `checkpoints` must belong to this run's data and settings alone: whatever is found there is
    taken as work already done.
    """

    seed: int
    checkpoints: Path
    progress: Progress = field(default_factory=lambda: Progress(disable=True))

    def rng(self, stage: str, step: int = 0) -> Rng:
        """Draws that depend on nothing earlier, so a resumed run sees the same batches."""
        return np.random.default_rng([self.seed, step, *stage.encode()])

    def restore(self, stage: str) -> list[Array] | None:
        path = self.checkpoints / f"{stage}.npz"
        if not path.exists():
            return None
        with np.load(path) as saved:
            return list(saved.values())

    def save(self, stage: str, arrays: list[Array]) -> None:
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        try:
            with staged([self.checkpoints / f"{stage}.npz"], overwrite=True) as (path,):
                np.savez(path, *arrays)
        except OSError as error:
            raise Error(
                f"cannot save a checkpoint in {self.checkpoints}: {error.strerror}. "
                "The same command resumes from the last one"
            ) from None


def fit(
    run: Run,
    stage: str,
    network: keras.Model,
    loss: Callable[..., tf.Tensor],
    batch: Callable[[Rng], tuple[Array, ...]],
    steps: int,
    learning_rate: float = LEARNING_RATE,
    *,
    uses_xla: bool = True,
) -> None:
    """Minimise `loss(*batch(rng))` over `network`'s weights with AdamW and a cosine decay.

    Every batch must have the same shape, since XLA compiles the step for it. An adopted program
    may hold operations that XLA lacks.
    """
    optimizer = _optimizer(network, steps, learning_rate)
    state = network.variables + optimizer.variables
    if saved := run.restore(stage):
        for variable, array in zip(state, saved, strict=True):
            variable.assign(array)

    descend = tf.function(partial(_descend, network, optimizer, loss), jit_compile=uses_xla)
    done = int(optimizer.iterations.numpy())
    task = run.progress.add_task(stage, total=steps, completed=done)
    saved_at = time.monotonic()
    for step in range(done, steps):
        value = float(descend(*batch(run.rng(stage, step))))
        run.progress.update(task, advance=1, description=f"{stage}, loss {value:.3f}")
        if step == steps - 1 or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
            run.save(stage, [variable.numpy() for variable in state])
            saved_at = time.monotonic()


def _optimizer(network: keras.Model, steps: int, learning_rate: float) -> keras.Optimizer:
    warm_up = steps // 30 + 1
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, max(steps - warm_up, 1), warmup_target=learning_rate, warmup_steps=warm_up
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.03, global_clipnorm=1.0)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    optimizer.build(network.trainable_variables)
    return optimizer


def _descend(
    network: keras.Model,
    optimizer: keras.Optimizer,
    loss: Callable[..., tf.Tensor],
    *arrays: tf.Tensor,
) -> tf.Tensor:
    with tf.GradientTape() as tape:
        value = tf.reduce_mean(loss(*arrays))
    weights = network.trainable_variables
    optimizer.apply(tape.gradient(value, weights), weights)
    return value
