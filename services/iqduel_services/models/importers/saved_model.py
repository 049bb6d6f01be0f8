"""Reads the serving signature of a TensorFlow 2 SavedModel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2, trackable_object_graph_pb2

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel_services.models.importers.source import Core, Source, check_size, on_any_cpu, reading
from iqduel_services.models.programs.tensorflow_graph import TensorFlowProgram, reachable

GRAPH_FILE = "saved_model.pb"
_SIGNATURE = "serving_default"


def open_saved_model(folder: Path) -> Source:
    if not (folder / GRAPH_FILE).is_file():
        raise InvalidInput(f"{folder} is a folder with no {GRAPH_FILE}, so it is no SavedModel")
    check_size(
        folder, (file.stat().st_size for file in [folder / GRAPH_FILE, *folder.glob("variables/*")])
    )
    with reading(folder, "SavedModel"):
        (stored,) = saved_model_pb2.SavedModel.FromString(
            (folder / GRAPH_FILE).read_bytes()
        ).meta_graphs
        objects = stored.object_graph_def
        if not objects.nodes:
            raise InvalidInput(f"{folder} is from TensorFlow 1; save it again with TensorFlow 2")
        # These are the parts that bring functions of their own, which loading would run.
        if any(
            x.HasField("resource") or x.saveable_objects or x.registered_saver
            for x in objects.nodes
        ):
            raise InvalidInput(
                f"{folder} holds a table or another resource, which would run code from the file"
            )
        key, signature = _signature(objects, folder)
        functions = {each.signature.name: each for each in stored.graph_def.library.function}
        name = signature.concrete_function_name
        # TensorFlow would also run a node that no result needs, if it has an effect.
        list(reachable(name, functions, whole=True))
        captures = _captures(stored, objects.concrete_functions[name].bound_inputs, folder)
        keywords, specs = list(signature.argument_keywords), stored.signature_def[key].inputs
        if len(functions[name].ret) != 1:
            raise InvalidInput("the model must have one output")
    inputs = _in_given_order(keywords, objects)
    shapes = [tuple(tf.TensorShape(specs[each].tensor_shape).as_list()) for each in inputs]
    if any(shape[0] for shape in shapes):
        raise InvalidInput(
            "the SavedModel takes batches of one size only; save it with an open batch"
        )

    def core(given: Sequence[tuple[int, ...]], feature_layer: str | None) -> Core:
        order = [inputs.index(each) for each in keywords]
        return TensorFlowProgram.of(name, functions, captures, given, feature_layer, order)

    def original(given: list[Array]) -> Array:
        loaded = tf.saved_model.load(str(folder))
        typed = {k: tf.cast(x, specs[k].dtype) for k, x in zip(inputs, given, strict=True)}
        return on_any_cpu(lambda: next(iter(loaded.signatures[key](**typed).values())))

    return Source([shape[1:] for shape in shapes], core, original)


def _signature(objects: Any, folder: Path) -> tuple[str, Any]:
    signatures = _children(objects, objects.nodes[0]).get("signatures")
    found = _children(objects, signatures) if signatures else {}
    if (key := next(iter(found)) if len(found) == 1 else _SIGNATURE) not in found:
        raise InvalidInput(
            f"{folder} needs a signature named {_SIGNATURE}; it has {sorted(found) or 'none'}"
        )
    return key, found[key].bare_concrete_function


def _children(objects: Any, node: Any) -> dict[str, Any]:
    return {child.local_name: objects.nodes[child.node_id] for child in node.children}


def _captures(stored: Any, node_ids: Sequence[int], folder: Path) -> list[tuple[Array, bool]]:
    constants = {node.name: node for node in stored.graph_def.node}
    checkpoint = tf.train.load_checkpoint(str(folder / "variables" / "variables"))
    index = checkpoint.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")
    keys = trackable_object_graph_pb2.TrackableObjectGraph.FromString(index).nodes

    def capture(node_id: int) -> tuple[Array, bool]:
        if (node := stored.object_graph_def.nodes[node_id]).HasField("constant"):
            return tf.make_ndarray(constants[node.constant.operation].attr["value"].tensor), False
        value = checkpoint.get_tensor(keys[node_id].attributes[0].checkpoint_key)
        return np.asarray(value), node.variable.trainable

    return list(map(capture, node_ids))


def _in_given_order(keywords: list[str], objects: Any) -> list[str]:
    """A signature sorts its inputs by name. The function that it wraps has their own order."""
    for each in objects.concrete_functions.values():
        specs = each.canonicalized_input_signature.tuple_value.values[:1]
        for argument in (first for spec in specs for first in spec.tuple_value.values[:1]):
            listed = (*argument.list_value.values, *argument.tuple_value.values)
            if sorted(names := [x.tensor_spec_value.name for x in listed]) == sorted(keywords):
                return names
    return sorted(keywords)
