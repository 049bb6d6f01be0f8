"""Trains the defence paper's two autoencoders."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from iqduel.frames import Array, to_iq, unit_power
from iqduel.signals.baseband import Rng
from iqduel_services.models import guards
from iqduel_services.training.attacked import Examples
from iqduel_services.training.classifier import BATCH_FRAMES
from iqduel_services.training.fit import Run, fit
from iqduel_services.training.sources import FrameSource


def train_paper_autoencoders(
    run: Run, source: FrameSource, examples: Examples, steps: int
) -> dict[str, keras.Model]:
    length = source.held_out.frame_length
    hybrid = guards.build_hybrid_autoencoder(length)
    encoder, decoder = guards.build_encoder(length), guards.build_decoder(length)

    def clean_to_clean(rng: Rng) -> tuple[Array, Array]:
        samples, _ = source.draw(rng, BATCH_FRAMES // 2)
        iq = to_iq(unit_power(samples))
        return iq, iq

    def changed_to_clean(rng: Rng) -> tuple[Array, Array]:
        rows = rng.integers(len(examples.clean), size=BATCH_FRAMES // 2)
        return examples.changed[rows].astype(np.float32), examples.clean[rows].astype(np.float32)

    def train(
        stage: str, network: keras.Model, batch: Callable[[Rng], tuple[Array, Array]]
    ) -> None:
        def loss(iq: tf.Tensor, clean: tf.Tensor) -> tf.Tensor:
            return mean_power(network(iq, training=True) - clean)

        fit(run, stage, network, loss, batch, steps, learning_rate=1e-2)

    train("hybrid autoencoder", hybrid, clean_to_clean)
    train(
        "restoration autoencoder",
        keras.Sequential([keras.Input((length, 2)), encoder, decoder]),
        changed_to_clean,
    )
    return {"hybrid": hybrid, "encoder": encoder, "decoder": decoder}


def mean_power(iq: tf.Tensor) -> tf.Tensor:
    return 2 * tf.reduce_mean(tf.square(iq), axis=(1, 2))
