"""Small models with known answers."""

import keras
import tensorflow as tf

import iqduel
from iqduel_services.models.importers.adoption import Adoption, open_source
from iqduel_services.models.model import Model


def always(label):
    """A model that gives every frame that label."""
    iq = keras.Input((128, 2))
    dense = keras.layers.Dense(2, kernel_initializer="zeros")
    network = keras.Model(iq, dense(keras.layers.Flatten(name="features")(iq)))
    dense.bias.assign([1, 0])
    return Model(iqduel.Card((label, "other"), 128), network)


def adopted(path, classes, scale="none", **options):
    """It has been checked against its own framework."""
    adoption = Adoption(open_source(path), classes, **options)
    adoption.check(model := adoption.model(scale))
    return model


def input_gradient(network, iq, xla=False):
    """Of the first logit less the second."""

    def gradient(iq):
        with tf.GradientTape() as tape:
            tape.watch(iq)
            logits = network(iq)
            lead = logits[:, 0] - logits[:, 1]
        return tape.gradient(lead, iq)

    return tf.function(gradient, jit_compile=xla)(tf.constant(iq)).numpy()
