"""Reads a .keras or .h5 classifier. One that Keras 3 loads stays a Keras network."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor, layers

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel_services.models.classifiers import FEATURE_LAYER
from iqduel_services.models.importers.keras_config import checked_config, parts
from iqduel_services.models.importers.source import Core, Source, reading, require_adopt_extra


def open_keras(path: Path) -> Source:
    with reading(path, ".keras or .h5 model"):
        config, source = checked_config(path), None
        if not str(config["keras_version"]).startswith("2"):
            return keras_source(keras.saving.load_model(path, compile=False, safe_mode=True))
        # Keras 3 gives this name to another function.
        if not any("hard_sigmoid" in part.values() for part in parts(config)):
            with suppress(Exception):
                source = keras_source(keras.saving.load_model(path, compile=False, safe_mode=True))
        if source and not find_spec("tf_keras"):
            return source
        require_adopt_extra("this Keras 2 file", "tf_keras")
        from iqduel_services.models.importers.keras2_file import open_keras2

        own = open_keras2(path, config)
        return source._replace(original=own.original) if source else own


def keras_source(network: keras.Model) -> Source:
    if len(network.outputs) != 1:
        raise InvalidInput("the model must have one output")

    def core(_shapes: Sequence[tuple[int, ...]], feature_layer: str | None) -> Core:
        body, head = _split(network, feature_layer)

        def call(inputs: list[KerasTensor]) -> tuple[KerasTensor, KerasTensor]:
            features = layers.Identity(name=FEATURE_LAYER)(
                body(inputs if inputs[1:] else inputs[0])
            )
            logits = head(features)
            return features, layers.Reshape((int(np.prod(logits.shape[1:])),))(logits)

        return call

    def original(inputs: list[Array]) -> Array:
        is_nested = hasattr(network, "_inputs_struct")
        given = tf.nest.pack_sequence_as(network.input, inputs) if is_nested else inputs[0]
        return np.asarray(tf.nest.flatten(network(given))[0])

    return Source([tuple(each.shape[1:]) for each in network.inputs], core, original)


def _split(network: keras.Model, feature_layer: str | None) -> tuple[keras.Model, keras.Model]:
    """Input to features, and features to logits. By default, features feed the last dense layer."""
    flat = keras.models.clone_model(network, clone_function=_without_softmax(network))
    weighted = [layer for layer in flat.layers if layer.weights]
    names = [layer.name for layer in flat.layers]
    if feature_layer is not None and feature_layer not in names:
        raise InvalidInput(f"the model has no layer {feature_layer!r}; it has {', '.join(names)}")
    for layer in weighted:
        layer.set_weights(network.get_layer(layer.name).get_weights())
    cut: KerasTensor = flat.get_layer(feature_layer).output if feature_layer else weighted[-1].input
    try:
        return keras.Model(flat.inputs if flat.inputs[1:] else flat.inputs[0], cut), keras.Model(
            cut, flat.outputs[0]
        )
    except ValueError:
        raise InvalidInput(
            "not all of the input passes through the feature layer; name another"
        ) from None


def _without_softmax(network: keras.Model) -> Callable[[layers.Layer], layers.Layer]:
    """Clones layers, with no softmax from the last one that has weights onwards."""
    last = max(index for index, layer in enumerate(network.layers) if layer.weights)
    final = {layer.name for layer in network.layers[last:]}

    def clone(layer: layers.Layer) -> layers.Layer:
        config = layer.get_config()
        if layer.name in final and isinstance(layer, layers.Softmax):
            return layers.Identity(name=layer.name)
        if layer.name in final and config.get("activation") in ("softmax", "log_softmax"):
            config["activation"] = "linear"
        for part in (
            part for part in parts(config) if {"recurrent_activation", "unroll"} <= part.keys()
        ):
            part["use_cudnn"] = False  # A server without a GPU could not load that.
        return type(layer).from_config(config)

    return clone
