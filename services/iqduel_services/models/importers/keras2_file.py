"""Reads the Keras 2 files that Keras 3 cannot, through tf-keras."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_keras

from iqduel.errors import InvalidInput
from iqduel_services.models.importers.keras_config import parts
from iqduel_services.models.importers.source import Core, Source, on_any_cpu
from iqduel_services.models.programs.tensorflow_graph import TensorFlowProgram

_PLAIN_TWINS = {"CuDNNLSTM": ("LSTM", {}), "CuDNNGRU": ("GRU", {"reset_after": True})}
"""These run only on a GPU. tf-keras rearranges their weights as it loads them into the twin."""


def open_keras2(path: Path, config: dict[str, Any]) -> Source:
    if zipfile.is_zipfile(path):
        network = tf_keras.saving.load_model(path, compile=False, safe_mode=True)
    else:
        for part in parts(config):
            if (name := part.get("class_name")) in _PLAIN_TWINS:
                part["class_name"], own = _PLAIN_TWINS[name]
                part["config"] |= {"recurrent_activation": "sigmoid", **own}
        stated = {key: config[key] for key in ("class_name", "config")}
        network = tf_keras.models.model_from_json(json.dumps(stated))
        network.load_weights(path)
    if len(network.outputs) != 1:
        raise InvalidInput("the model must have one output")

    def run(inputs: list[Any]) -> tf.Tensor:
        given = tf.nest.pack_sequence_as(network.input, list(map(tf.convert_to_tensor, inputs)))
        return tf.nest.flatten(network(given, training=False))[0]

    def core(shapes: Sequence[tuple[int, ...]], feature_layer: str | None) -> Core:
        return TensorFlowProgram.traced(run, shapes, feature_layer)

    shapes = [tuple(each.shape[1:]) for each in network.inputs]
    return Source(shapes, core, lambda inputs: on_any_cpu(lambda: run(inputs)))
