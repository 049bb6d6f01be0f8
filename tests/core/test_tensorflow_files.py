"""Keras 2 files and SavedModels."""

import json

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras import layers

import iqduel
from iqduel_services.models.export import export
from iqduel_services.models.importers.adoption import open_source
from iqduel_services.models.inference import FastClassifier
from networks import adopted, input_gradient

CLASSES = ["A", "B", "C"]
IQ = np.random.default_rng(1).standard_normal((5, 32, 2), np.float32)
pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")


def ending(inputs, hidden):
    return tf_keras.Model(inputs, layers.Dense(3, activation="softmax")(layers.Flatten()(hidden)))


def recurrent():
    steps = layers.SeparableConv1D(4, 3, strides=2)(iq := layers.Input((32, 2)))
    steps = layers.Bidirectional(layers.GRU(3, return_sequences=True))(
        layers.BatchNormalization()(steps)
    )
    return ending(iq, layers.LSTM(4, recurrent_activation="hard_sigmoid")(steps)), lambda iq: iq


def two_inputs():
    first, second = layers.Input((32,), name="z"), layers.Input((32, 1), name="a")
    mixed = tf.stack([tf.math.cos(first), 2 * second[:, :, 0]], axis=-1)
    return ending([first, second], layers.LSTM(4)(mixed)), lambda iq: [iq[..., 0], iq[..., 1:]]


def three_inputs():
    inputs = [layers.Input((1, 2, 32)), layers.Input((32, 1)), layers.Input((32, 1))]
    pair = layers.Conv2D(4, (2, 3), data_format="channels_first", activation="relu")(inputs[0])
    pair = layers.MaxPool2D((1, 2), data_format="channels_first")(
        layers.BatchNormalization(axis=1)(pair)
    )
    parts = layers.Conv1D(4, 3, groups=2, padding="causal")(layers.Concatenate()(inputs[1:]))
    hidden = layers.Concatenate()([layers.Flatten()(pair), layers.GRU(4)(parts)])
    return ending(inputs, hidden), lambda iq: [
        tf.transpose(iq, (0, 2, 1))[:, None],
        iq[..., :1],
        iq[..., 1:],
    ]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (recurrent, "m.h5"),
        (two_inputs, "m.h5"),
        (three_inputs, "m.h5"),
        (two_inputs, "saved"),
        (recurrent, "m.keras"),
    ],
)
def test_keras_2_keeps_its_gradients_and_serves_on_any_cpu(tmp_path, make, name):
    tf_keras.utils.set_random_seed(0)
    original, arranged = make()
    original.save(tmp_path / name)
    model = adopted(tmp_path / name, CLASSES)
    expected = input_gradient(
        lambda iq: tf.math.log(original(arranged(iq))), IQ, make is three_inputs
    )
    assert input_gradient(FastClassifier(model).network, IQ) == pytest.approx(expected, abs=2e-5)
    assert len(model.classifier.trainable_weights) == len(original.trainable_weights)
    export("m", model, tmp_path / "1")
    assert b"CudnnRNN" not in (tmp_path / "1/saved_model.pb").read_bytes()


def test_cudnn_layers_in_an_old_sequential_become_plain_ones(tmp_path):
    cudnn = tf_keras.src.layers.CuDNNLSTM(4, input_shape=(32, 2))
    cudnn.build((None, 32, 2))
    kernel, recurrent_kernel, bias = (
        np.random.default_rng(0).normal(0, 0.5, x.shape) for x in cudnn.weights
    )
    plain = tf_keras.Sequential([layers.LSTM(4, input_shape=(32, 2), name="r"), layers.Dense(3)])
    plain.save(path := tmp_path / "m.h5")
    with h5py.File(path, "a") as file:
        listed = json.loads(file.attrs["model_config"])["config"]["layers"][1:]
        listed[0] = {"class_name": "CuDNNLSTM", "config": cudnn.get_config() | {"name": "r"}}
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": listed})
        group = file["model_weights/r"]
        for name, value in zip(
            group.attrs["weight_names"], (kernel, recurrent_kernel, bias), strict=True
        ):
            del group[name]
            group[name] = value.astype(np.float32)
    # cuDNN keeps each gate's matrix transposed, and has two biases.
    gates = (np.split(kernel, 4, axis=1), np.split(recurrent_kernel, 4, axis=1))
    turned = (
        np.hstack([k.T.reshape(k.shape, order="F") for k in gates[0]]),
        np.hstack([k.T for k in gates[1]]),
    )
    plain.layers[0].set_weights([*turned, bias[:16] + bias[16:]])
    assert FastClassifier(adopted(path, CLASSES)).logits(IQ) == pytest.approx(
        plain(IQ).numpy(), abs=1e-4
    )


def test_a_keras_3_saved_model_and_its_feature_layer(tmp_path):
    hidden = [
        keras.layers.Conv1D(5, 3, name="mine"),
        keras.layers.GRU(4),
        keras.layers.Dropout(0.5),
    ]
    original = keras.Sequential(
        [keras.Input((32, 2)), *hidden, keras.layers.Dense(3, activation="softmax")]
    )
    original.export(tmp_path / "saved", verbose=False)
    for layer, size in ((None, 4), ("mine", 150)):
        features, _ = FastClassifier(
            adopted(tmp_path / "saved", CLASSES, feature_layer=layer)
        ).features(IQ)
        assert features.shape == (5, size)


def test_no_operation_with_an_effect_is_run(tmp_path):
    class Writer(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec((None, 32, 2))])
        def serve(self, iq):
            tf.io.write_file(str(tmp_path / "written"), "x")
            return iq[:, 0]

    tf.saved_model.save(writer := Writer(), tmp_path / "saved", writer.serve)
    with pytest.raises(iqduel.InvalidInput, match="the operation WriteFile"):
        open_source(tmp_path / "saved")
    two_inputs()[0].save(path := tmp_path / "m.h5")
    with h5py.File(path, "a") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace(
            '"math.cos"', '"io.read_file"'
        )
    with pytest.raises(iqduel.InvalidInput, match=r"io\.read_file"):
        open_source(path)
    assert not (tmp_path / "written").exists()
