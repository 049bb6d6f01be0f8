"""Runs an ONNX graph in TensorFlow."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel_services.models.programs import (
    onnx_arithmetic,
    onnx_layers,
    onnx_recurrent,
    onnx_shapes,
)
from iqduel_services.models.programs.program import Program, as_rows, text_to_array
from iqduel_services.models.programs.views import Call, View

OPERATORS: dict[str, Callable[[Call], Any]] = (
    onnx_arithmetic.OPERATORS
    | onnx_layers.OPERATORS
    | onnx_recurrent.OPERATORS
    | onnx_shapes.OPERATORS
)


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    """A tensor is text, from `array_to_text`. A branch is its nodes and its outputs' names."""


class Graph(NamedTuple):
    """Its nodes are in an order in which they can run. The rest are names of tensors."""

    nodes: list[Node]
    constants: dict[str, str]
    inputs: list[str]
    features: str
    logits: str
    batch: int
    opset: int


@keras.saving.register_keras_serializable("iqduel")
class OnnxProgram(Program):
    """Its graph is a `Graph`, as JSON."""

    def run(self, inputs: list[tf.Tensor], weights: dict[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
        graph, count = Graph(*json.loads(self._graph)), tf.shape(inputs[0])[0]

        def in_batches(rows: tf.Tensor, shape: list[int]) -> tf.Tensor:
            if graph.batch > 1:  # Copies of the last frame fill the last batch.
                rows = tf.concat([rows, tf.repeat(rows[-1:], -count % graph.batch, axis=0)], 0)
            return tf.reshape(rows, (-1, *shape))

        def by_frame(view: View) -> tf.Tensor:
            if graph.batch == 1:
                return as_rows(view.arranged())
            flat = as_rows(view.arranged())
            return tf.reshape(flat, (-1, flat.shape[1] // graph.batch))[:count]

        known = {name: View.constant(text_to_array(text)) for name, text in graph.constants.items()}
        for name, weight in weights.items():
            known[name] = (
                View.constant(weight) if isinstance(weight, np.ndarray) else View.of(weight[None])
            )
        for name, rows in zip(graph.inputs, inputs, strict=True):
            known[name] = View.of(in_batches(rows, [graph.batch, *rows.shape[1:]]))
        features = None
        for node in map(Node._make, graph.nodes):
            # The features must be the very tensor that the logits come from.
            if features is None and graph.features in node.inputs:
                features = by_frame(view := known[graph.features])
                known[graph.features] = View.of(in_batches(features, view.shape))
            _run(node, known, graph.opset)
        logits = by_frame(known[graph.logits])
        return logits if features is None else features, logits


def _run(node: Node, known: dict[str, View], opset: int) -> None:
    given = [known[name] if name else None for name in node.inputs]
    call = Call(given, node.attributes, len(node.outputs), opset)
    is_constant = node.operator != "If" and all(view.is_constant for view in call.given)
    try:
        with tf.init_scope() if is_constant else nullcontext():
            if node.operator == "If":
                nodes, outputs = call.get("then_branch" if call[0].values.item() else "else_branch")
                for inner in nodes:
                    _run(Node(*inner), known, opset)
                found = [known[name] for name in outputs]
            else:
                found = OPERATORS[node.operator](call)
    except (InvalidInput, ValueError, TypeError, IndexError, tf.errors.OpError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise InvalidInput(
            f"the {node.operator} that gives {node.outputs[0]!r} fails: {reason}"
        ) from None
    for name, view in zip(
        node.outputs, [found] if isinstance(found, View) else found, strict=False
    ):
        known[name] = replace(view, is_constant=True) if is_constant else view
