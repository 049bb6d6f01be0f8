"""Trains the witness: a second classifier that attacks move as little as possible."""

from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel.signals.baseband import Rng
from iqduel_services.models.classifiers import FEATURE_LAYER, MIN_DEHOP_LENGTH
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model, copy_of
from iqduel_services.training.adversarial import DEFAULT_PSR_DB, attacked, draw_with_budgets
from iqduel_services.training.attacked import Examples
from iqduel_services.training.classifier import BATCH_FRAMES, cross_entropy, train_classifier
from iqduel_services.training.fit import Run, fit
from iqduel_services.training.sources import FrameSource

PSR_DB = {"cnn": DEFAULT_PSR_DB, "product-cnn": -21.0, "dehop": -17.0, "general-cnn": -18.0}
"""The architectures that a witness may have, and the budget that each is trained to withstand."""
_EXAMPLES_A_BATCH = 48
_DEHOP_PREFERENCE = 0.02


def starting_witness(run: Run, model: Model, source: FrameSource, steps: int) -> keras.Model:
    """A copy of the model's own witness or classifier if that will do, and otherwise a new network.

    Long frames may be a hopper's, for which a de-hopping witness is far harder to move.
    """
    own = model.guard_networks.get("witness", model.classifier)
    is_long = model.card.frame_length >= MIN_DEHOP_LENGTH
    if own.name in PSR_DB and (own is not model.classifier or not is_long):
        return copy_of(own)

    def trained(architecture: str) -> keras.Model:
        return train_classifier(run, source, architecture, steps, stage=f"{architecture} witness")

    def accuracy(network: keras.Model) -> float:
        frames, card = source.held_out.from_0_db(), replace(model.card, feature_layer=FEATURE_LAYER)
        return FastClassifier(Model(card, network)).accuracy(frames.samples, frames.labels)

    plain = copy_of(own) if own.name in PSR_DB else trained("cnn")
    if is_long and accuracy(dehopping := trained("dehop")) > accuracy(plain) - _DEHOP_PREFERENCE:
        return dehopping
    return plain


def train_witness(
    run: Run, witness: keras.Model, source: FrameSource, examples: Examples, steps: int
) -> None:
    """Against attacks on itself, and against those in `examples` on the classifier.

    With more of those, or only the large ones, it vetoes fewer right restorations after a strong
    attack, but more after a weak one.
    """

    own_count, choices = BATCH_FRAMES, np.arange(len(examples.changed))
    if witness.name == "general-cnn":  # Few attacks survive the front end, and those count most.
        own_count, choices = _EXAMPLES_A_BATCH, np.r_[choices, choices[examples.fooled]]

    def batch(rng: Rng) -> tuple[Array, ...]:
        own = draw_with_budgets(rng, source, own_count, PSR_DB[witness.name])
        rows = rng.choice(choices, BATCH_FRAMES + _EXAMPLES_A_BATCH - own_count)
        return *own, examples.changed[rows].astype(np.float32), examples.classes[rows]

    def loss(
        iq: tf.Tensor,
        classes: tf.Tensor,
        budgets: tf.Tensor,
        changed: tf.Tensor,
        their_classes: tf.Tensor,
    ) -> tf.Tensor:
        frames = tf.concat([attacked(witness, iq, classes, budgets), changed], 0)
        return cross_entropy(tf.concat([classes, their_classes], 0), witness(frames, training=True))

    fit(run, "witness", witness, loss, batch, steps, learning_rate=2e-3)
