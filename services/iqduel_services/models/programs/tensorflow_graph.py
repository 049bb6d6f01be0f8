"""Runs a TensorFlow function from its definition, one allowed operation at a time.

So nothing else in its file can run, its weights can be trained, and what it exports needs neither
XLA nor a GPU.
"""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef, FunctionDefLibrary
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.framework import op_def_registry

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel_services.models.programs import tensorflow_operations as operations
from iqduel_services.models.programs.program import Program, array_to_text, as_rows, text_to_array

Functions = Mapping[str, FunctionDef]
_CALLS = {
    "PartitionedCall": ("f",),
    "StatefulPartitionedCall": ("f",),
    "While": ("cond", "body"),
    "StatelessWhile": ("cond", "body"),
    "If": ("then_branch", "else_branch"),
    "StatelessIf": ("then_branch", "else_branch"),
}
_HARMLESS = {"NoOp", "Assert"}
_WEIGHTED = ("MatMul", "BatchMatMulV2", "Conv2D", "Einsum")
_RESHAPING = ("Reshape", "Squeeze")
_MAX_DEPTH = 32


@keras.saving.register_keras_serializable("iqduel")
class TensorFlowProgram(Program):
    """Its graph is JSON: a library that starts with the function, and what that captured."""

    @classmethod
    def of(
        cls,
        name: str,
        functions: Functions,
        captures: Sequence[tuple[Array, bool]],
        shapes: Sequence[Sequence[int]],
        feature_layer: str | None = None,
        order: Sequence[int] | None = None,
    ) -> "TensorFlowProgram":
        """A capture is a value, and whether it is trainable. Argument i gets input `order[i]`."""
        used = {each.signature.name: each for each in reachable(name, functions)}
        library = FunctionDefLibrary(function=used.values()).SerializeToString()
        weights = {str(i): x for i, (x, _) in enumerate(captures) if x.dtype == "float32"}
        graph = {
            "library": base64.b64encode(library).decode(),
            "captures": [
                str(i) in weights or array_to_text(x) for i, (x, _) in enumerate(captures)
            ],
            "features": feature_layer,
            "order": list(order or range(len(shapes))),
        }
        specs = [(key, list(x.shape), captures[int(key)][1]) for key, x in weights.items()]
        return cls(json.dumps(graph), specs).filled(list(weights.values()), shapes)

    @classmethod
    def traced(
        cls, function: Any, shapes: Sequence[Sequence[int]], feature_layer: str | None = None
    ) -> "TensorFlowProgram":
        """`function` takes a list of tensors, and gives logits or their softmax."""
        specs = [tf.TensorSpec((None, *shape)) for shape in shapes]
        concrete = tf.function(function, autograph=False).get_concrete_function(specs)
        library = [concrete.function_def, *concrete.graph.as_graph_def().library.function]
        variables = {id(each.handle): each for each in concrete.variables}
        captured = (variables.get(id(each), each) for each in concrete.captured_inputs)
        captures = [(x.numpy(), getattr(x, "trainable", False)) for x in captured]
        functions = {each.signature.name: each for each in library}
        return cls.of(library[0].signature.name, functions, captures, shapes, feature_layer)

    def run(self, inputs: list[tf.Tensor], weights: dict[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
        graph = json.loads(self._graph)
        library = FunctionDefLibrary.FromString(base64.b64decode(graph["library"])).function
        captures = [
            tf.convert_to_tensor(weights[str(i)] if each is True else text_to_array(each))
            for i, each in enumerate(graph["captures"])
        ]
        run = _Run({each.signature.name: each for each in library}, graph["features"])
        given = zip(graph["order"], library[0].signature.input_arg, strict=False)
        arguments = [tf.cast(inputs[i], argument.type) for i, argument in given]
        (output,) = run.call(library[0].signature.name, [*arguments, *captures])
        if graph["features"] and run.features is None:
            raise InvalidInput(f"the model has no layer {graph['features']!r}")
        logits = as_rows(tf.cast(run.before_softmax.get(id(output), (output,))[0], tf.float32))
        return logits if run.features is None else run.features, logits


def reachable(
    name: str, functions: Functions, depth: int = 0, *, whole: bool = False
) -> Iterator[FunctionDef]:
    """That function and all that it calls. An operation that is not allowed is an error.

    With `whole`, that goes for the nodes that no result needs too.
    """
    if depth > _MAX_DEPTH or name not in functions:
        raise InvalidInput(f"the graph's function {name[:80]!r} is missing, or calls itself")
    yield functions[name]
    for node in functions[name].node_def if whole else _needed(functions[name]):
        for attribute in _CALLS.get(node.op, ()):
            yield from reachable(node.attr[attribute].func.name, functions, depth + 1, whole=whole)
        if node.op not in operations.PLAIN | operations.PASSING | _CALLS.keys() | _HARMLESS:
            raise InvalidInput(
                f"the model uses the operation {node.op[:80]}, which is not supported"
            )


def _needed(function: FunctionDef) -> list[NodeDef]:
    """The nodes that its results depend on, in an order in which they can run."""
    nodes = {node.name: node for node in function.node_def}
    sources: dict[str, list[str]] = {}
    waiting = [name.partition(":")[0] for name in function.ret.values()]
    while waiting:
        if (name := waiting.pop()) in nodes and name not in sources:
            sources[name] = [each.partition(":")[0] for each in _data_inputs(nodes[name])]
            waiting += sources[name]
    return [nodes[name] for name in TopologicalSorter(sources).static_order() if name in nodes]


def _data_inputs(node: NodeDef) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


class _Run:
    """`features` are a named layer's output, or else what feeds the last layer with weights."""

    def __init__(self, functions: Functions, feature_layer: str | None) -> None:
        self._functions, self._feature_layer = functions, feature_layer
        self.features: tf.Tensor | None = None
        self.before_softmax: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}
        """By the id of a softmax's output: its input, and that output, to keep the id in use."""

    def call(self, name: str, arguments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        signature, function = self._functions[name].signature, self._functions[name]
        known = dict(zip((each.name for each in signature.input_arg), arguments, strict=True))
        for node in _needed(function):
            outputs = iter(self._node(node, [known[each] for each in _data_inputs(node)]))
            for argument in op_def_registry.get(node.op).output_arg:
                count = operations.argument_size(node, argument)
                for index in range(1 if count is None else count):
                    known[f"{node.name}:{argument.name}:{index}"] = next(outputs)
        return [known[function.ret[each.name]] for each in signature.output_arg]

    def _node(self, node: NodeDef, inputs: list[tf.Tensor]) -> Sequence[tf.Tensor]:
        if node.op in operations.PASSING:
            return inputs
        if names := [node.attr[each].func.name for each in _CALLS.get(node.op, ())]:
            if node.op.endswith("Call"):
                return self.call(names[0], inputs)
            inner = _Run(self._functions, None)
            if node.op.endswith("While"):
                return inner._loop(names[0], names[1], inputs)
            branches = (lambda name=name: inner.call(name, inputs[1:]) for name in names)
            return tf.nest.flatten(tf.cond(tf.cast(inputs[0], tf.bool), *branches, strict=True))
        if not self._feature_layer and node.op in _WEIGHTED:
            inputs[0] = self._as_features(inputs[0])
        outputs = operations.apply(node, inputs)
        if self._feature_layer in node.name.split("/")[:-1]:
            outputs[0] = self._as_features(outputs[0])
        if node.op in ("Softmax", "LogSoftmax"):
            self.before_softmax[id(outputs[0])] = inputs[0], outputs[0]
        elif node.op in (*_RESHAPING, "Log") and id(inputs[0]) in self.before_softmax:
            self.before_softmax[id(outputs[0])] = self.before_softmax[id(inputs[0])][0], outputs[0]
        return outputs

    def _as_features(self, tensor: tf.Tensor) -> tf.Tensor:
        """The same values again, so that the logits come from the very tensor that is kept."""
        shape = tensor.shape
        if tensor.dtype != tf.float32 or (shape.rank or 0) < 2 or not shape[1:].is_fully_defined():
            return tensor
        if shape[0] is not None and not tf.executing_eagerly():
            return tensor
        self.features = as_rows(tensor)
        return tf.reshape(self.features, (-1, *shape[1:]))

    def _loop(self, test: str, body: str, start: list[tf.Tensor]) -> list[tf.Tensor]:
        """Weights go round a stored loop unchanged. Here they stay outside it."""
        function = self._functions[body]
        passed = {f"{n.name}:output:0": n.input[0] for n in function.node_def if n.op == "Identity"}
        results = (function.ret[each.name] for each in function.signature.output_arg)
        arguments = zip(function.signature.input_arg, results, strict=True)
        changing = [
            i for i, (given, out) in enumerate(arguments) if passed.get(out, out) != given.name
        ]

        def merged(values: Sequence[tf.Tensor]) -> list[tf.Tensor]:
            own = dict(zip(changing, values, strict=True))
            return [own.get(i, value) for i, value in enumerate(start)]

        def step(*values: tf.Tensor) -> list[tf.Tensor]:
            after = self.call(body, merged(values))
            return [
                tf.ensure_shape(after[i], start[i].shape)
                if after[i].dtype.is_floating
                else after[i]
                for i in changing
            ]

        ended = tf.while_loop(
            lambda *values: self.call(test, merged(values))[0], step, [start[i] for i in changing]
        )
        return merged(ended)
