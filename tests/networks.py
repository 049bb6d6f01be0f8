"""Small models with known answers."""

import keras

import iqduel
from iqduel_services.models.model import Model


def always(label):
    """A model that gives every frame that label."""
    iq = keras.Input((128, 2))
    dense = keras.layers.Dense(2, kernel_initializer="zeros")
    network = keras.Model(iq, dense(keras.layers.Flatten(name="features")(iq)))
    dense.bias.assign([1, 0])
    return Model(iqduel.Card((label, "other"), 128), network)
