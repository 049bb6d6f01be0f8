import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from iqduel_services.models import frozen as module
from iqduel_services.models.frozen import frozen

FOLDED = [
    ({}, {}),
    ({"kernel_size": 4}, {}),
    ({"kernel_size": 2, "use_bias": True}, {}),
    ({"kernel_size": 1}, {"center": False, "scale": False}),
]
LEFT_ALONE = [
    ({"dilation_rate": 2}, {}),
    ({"activation": "relu"}, {}),
    ({"strides": 2}, {}),
    ({"padding": "causal"}, {}),
    ({"groups": 2}, {}),
    ({}, {"axis": 1}),
]


def network(conv, norm, *, skip=False):
    iq = keras.Input((16, 2))
    steps = layers.Conv1D(4, **{"kernel_size": 3, "padding": "same", "use_bias": False, **conv})(iq)
    normalised = layers.BatchNormalization(**norm)(steps)
    built = keras.Model(iq, normalised + steps if skip else normalised)
    rng = np.random.default_rng(0)
    built.set_weights([w + rng.random(w.shape) for w in built.get_weights()])
    return built


def outputs_and_gradient(model):
    iq = tf.constant(np.random.default_rng(1).standard_normal((3, 16, 2), np.float32))
    with tf.GradientTape() as tape:
        tape.watch(iq)
        outputs = model(iq)
        loss = tf.sin(outputs)
    return np.r_[outputs.numpy().ravel(), tape.gradient(loss, iq).numpy().ravel()]


@pytest.mark.parametrize(("conv", "norm"), FOLDED + LEFT_ALONE)
def test_outputs_and_gradients_are_the_originals(conv, norm, monkeypatch):
    monkeypatch.setattr(module, "_agree", lambda *_: True, raising=False)
    copy = frozen(original := network(conv, norm))
    assert outputs_and_gradient(copy) == pytest.approx(outputs_and_gradient(original), abs=1e-3)
    assert (copy is not original) == ((conv, norm) in FOLDED)


def test_a_convolution_with_a_second_reader_is_left_alone(monkeypatch):
    monkeypatch.setattr(module, "_agree", lambda *_: True, raising=False)
    assert frozen(original := network({}, {}, skip=True)) is original


def test_a_copy_that_disagrees_is_not_used(monkeypatch):
    monkeypatch.setattr(module, "_is_plain", lambda layer: isinstance(layer, layers.Conv1D))
    assert frozen(original := network({"dilation_rate": 2}, {})) is original
