"""Turns a user's Keras classifier into a model that all three services can use."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from keras import KerasTensor, layers

from iqduel.card import Card
from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel_services.models.classifiers import FEATURE_LAYER
from iqduel_services.models.layers import UnitPower, UnitSum
from iqduel_services.models.model import Model

SCALES = {"rms": UnitPower, "sum": UnitSum, "none": layers.Identity}
_RUNS_CODE = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}


def load_keras(path: Path) -> keras.Model:
    """Refuses, before building anything, a file whose layers would run code of their own."""
    path.open("rb").close()
    try:
        if path.suffix == ".keras":
            with zipfile.ZipFile(path) as archive:
                config = archive.read("config.json")
        else:
            with h5py.File(path) as file:
                config = file.attrs["model_config"]
        if unsafe := _RUNS_CODE.intersection(_class_names(json.loads(config))):
            raise InvalidInput(
                f"{path} has a {min(unsafe)} layer, which would run code from the file"
            )
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise InvalidInput(
            f"{path} is not a whole .keras or .h5 model of built-in layers: {reason}"
        ) from None


def adopt(
    network: keras.Model, classes: Sequence[str], scale: str, feature_layer: str | None
) -> Model:
    if scale not in SCALES:
        raise InvalidInput(f"unknown scale {scale!r}; choose from {', '.join(SCALES)}")
    if len(network.inputs) != 1 or len(network.outputs) != 1:
        raise InvalidInput("the model must have one input and one output")
    outputs = int(np.prod(network.outputs[0].shape[1:]))
    if outputs != len(classes) or outputs < 2:
        raise InvalidInput(
            f"the model has {outputs} outputs, and {len(classes)} class names were given"
        )
    if "" in classes or len({name.casefold() for name in classes}) < len(classes):
        raise InvalidInput("class names must be distinct and not empty")

    shape = tuple(network.inputs[0].shape[1:])
    length, iq_first = _layout(shape)
    body, head = _split(network, feature_layer)
    iq = keras.Input((length, 2), name="iq")
    scaled = SCALES[scale]()(iq)
    arranged = layers.Reshape(shape)(layers.Permute((2, 1))(scaled) if iq_first else scaled)
    features = layers.Identity(name=FEATURE_LAYER)(body(arranged))
    classifier = keras.Model(iq, layers.Reshape((outputs,))(head(features)))
    _check_against(network, keras.Model(iq, arranged), classifier)
    return Model(Card(tuple(classes), length, scale=scale), classifier)


def _class_names(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        yield str(config.get("class_name"))
        config = list(config.values())
    for item in config if isinstance(config, list) else ():
        yield from _class_names(item)


def _layout(shape: tuple[int | None, ...]) -> tuple[int, bool]:
    """The frame length, and whether the axis of I and Q comes before that of time."""
    axes = [size for size in shape if size != 1]
    if len(axes) != 2 or axes.count(2) != 1 or None in axes:
        raise InvalidInput(
            f"the model's input, {list(shape)}, is an ambiguous layout: "
            "it needs one axis of 2 for I and Q, and one of fixed length for time"
        )
    return max(size or 0 for size in axes), axes[0] == 2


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
        return keras.Model(flat.inputs[0], cut), keras.Model(cut, flat.outputs[0])
    except ValueError:
        raise InvalidInput(
            "not all of the input passes through the feature layer; name another"
        ) from None


def _without_softmax(network: keras.Model) -> Any:
    """Clones layers, with no softmax from the last one that has weights onwards."""
    last = max(index for index, layer in enumerate(network.layers) if layer.weights)
    final = {layer.name for layer in network.layers[last:]}

    def clone(layer: layers.Layer) -> layers.Layer:
        config = layer.get_config()
        if layer.name in final and isinstance(layer, layers.Softmax):
            return layers.Identity(name=layer.name)
        if layer.name in final and config.get("activation") in ("softmax", "log_softmax"):
            config["activation"] = "linear"
        return type(layer).from_config(config)

    return clone


def _check_against(network: keras.Model, arrange: keras.Model, classifier: keras.Model) -> None:
    probe = np.random.default_rng(0).standard_normal((16, *classifier.input.shape[1:]), np.float32)
    theirs: Array = np.reshape(network(arrange(probe)), (len(probe), -1))
    logits = np.asarray(classifier(probe))
    if (logits >= 0).all() and np.allclose(logits.sum(axis=1), 1, atol=1e-3):
        raise InvalidInput(
            "the model's softmax is inside a nested model, so its logits cannot be reached"
        )
    readings = keras.ops.softmax(logits), keras.ops.log_softmax(logits), logits
    if not any(np.allclose(ours, theirs, atol=1e-3, rtol=1e-3) for ours in readings):
        raise InvalidInput("the adopted model does not give the same outputs as the original")
