"""Trains a classifier."""

import keras
import tensorflow as tf

from iqduel.frames import Array, Frames, to_iq
from iqduel.signals.baseband import Rng
from iqduel_services.models.classifiers import build_classifier
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.training.fit import Run, fit
from iqduel_services.training.sources import FrameSource

BATCH_FRAMES = 128


cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits


def train_classifier(
    run: Run,
    source: FrameSource,
    architecture: str,
    steps: int,
    batch_frames: int = BATCH_FRAMES,
    stage: str = "classifier",
) -> keras.Model:
    keras.utils.set_random_seed(run.seed)
    network = build_classifier(architecture, source.held_out.frame_length, len(source.classes))

    def batch(rng: Rng) -> tuple[Array, Array]:
        samples, targets = source.draw(rng, batch_frames)
        return to_iq(samples), targets

    def loss(iq: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return cross_entropy(targets, network(iq, training=True))

    fit(run, stage, network, loss, batch, steps)
    return network


def with_accuracy(model: Model, held_out: Frames) -> Model:
    return model.with_card(
        accuracy=FastClassifier(model).accuracy(held_out.samples, held_out.labels)
    )
