"""A model's classifier as attacks and training run it, in their own process."""

from functools import cached_property

import keras
import numpy as np

from iqduel.frames import Array, to_iq
from iqduel_services.models.classifiers import FEATURE_LAYER
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.frozen import frozen
from iqduel_services.models.model import Model


def with_features(network: keras.Model, layer: str = FEATURE_LAYER) -> keras.Model:
    """A frozen copy that gives the output of `layer`, and then the logits."""
    return frozen(keras.Model(network.input, [network.get_layer(layer).output, network.output]))


class FastClassifier:
    """A frozen copy, so later training of the model does not reach it. Safe across threads.

    Attributes:
        network: frames `[batch, N, 2]` to logits, on tensors.
        features: frames to the hidden layer that feature attacks work on, and the logits.
        logits: `network`, compiled, on NumPy arrays.
    """

    def __init__(self, model: Model) -> None:
        self.card = model.card
        self.features = with_features(model.classifier, self.card.feature_layer)
        self.network = network = keras.Model(self.features.input, self.features.output[1])
        self.logits = Compiled(lambda iq: network(iq, training=False))
        self._witness = model.guard_networks.get("witness")

    def predict(self, samples: Array) -> Array:
        """The class index of each of any number of complex frames."""
        return np.asarray(in_batches(self.logits, to_iq(samples))).argmax(axis=1)

    def second_opinion(self, samples: Array) -> Array | None:
        """The same from its guard's witness, if it has one."""
        if self._witness is None:
            return None
        return np.asarray(in_batches(self._witness_logits, to_iq(samples))).argmax(axis=1)

    @cached_property
    def _witness_logits(self) -> Compiled:
        return Compiled(frozen(self._witness))

    def accuracy(self, samples: Array, labels: Array | None) -> float:
        return float(np.mean(np.array(self.card.classes)[self.predict(samples)] == labels))
