"""Reads ONNX, which is how PyTorch's and MATLAB's models arrive."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx import external_data_helper, helper, numpy_helper

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel_services.models.importers.source import Core, Source, check_size, reading
from iqduel_services.models.programs.onnx_graph import OPERATORS, Graph, Node, OnnxProgram
from iqduel_services.models.programs.program import array_to_text

_MIN_OPSET = 7
_OWN_DOMAINS = ("", "ai.onnx")
_FIRST_FIXED_INPUT = {
    "BatchNormalization": 3,
    "GRU": 4,
    "LSTM": 4,
    "RNN": 4,
    "Resize": 1,
    "Upsample": 1,
}
_SAME_VALUES = ("Identity", "Reshape", "Flatten", "Squeeze", "Cast", "Dropout")


def open_onnx(path: Path) -> Source:
    with reading(path, "ONNX model"):
        model = onnx.load(path, "protobuf", load_external_data=False)
        _load_external_data(model, path)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        arrays = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        nodes = list(_nodes(model.graph.node))
        opset = max(each.version for each in model.opset_import if each.domain in _OWN_DOMAINS)
    # Old files list their weights among their inputs.
    inputs = [each for each in model.graph.input if each.name not in arrays]
    shapes = [
        [d.dim_value if d.dim_value > 0 else None for d in each.type.tensor_type.shape.dim]
        for each in inputs
    ]
    if opset < _MIN_OPSET:
        raise InvalidInput(f"{path} has opset {opset}; export it with {_MIN_OPSET} or later")
    if len(model.graph.output) != 1 or not (shapes and all(shapes)):
        raise InvalidInput("the model must have one output, and inputs of stated shapes")
    batch, names, logits = (
        shapes[0][0],
        [each.name for each in inputs],
        _logits(nodes, model.graph.output[0].name),
    )

    def core(given: Sequence[tuple[int, ...]], feature_layer: str | None) -> Core:
        needed = _needed(nodes, logits)
        used = {name for node in _all(needed) for name in node.inputs}
        if feature_layer and feature_layer not in used:
            raise InvalidInput(f"no operator of the model reads a tensor {feature_layer!r}")
        weights = {k: x for k, x in arrays.items() if k in used and _is_weight(k, x, needed)}
        constants = {
            k: array_to_text(_plain(x)) for k, x in arrays.items() if k in used - weights.keys()
        }
        features = feature_layer or _features(needed, names)
        graph = Graph(needed, constants, names, features, logits, batch or 1, opset)
        program = OnnxProgram(
            json.dumps(graph), [(k, list(x.shape), True) for k, x in weights.items()]
        )
        return program.filled([x.astype(np.float32) for x in weights.values()], given)

    def original(given: list[Array]) -> Array:
        options, size = onnxruntime.SessionOptions(), batch or len(given[0])
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        types = (
            helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type) for each in inputs
        )
        typed = {name: x.astype(kind) for name, x, kind in zip(names, given, types, strict=True)}
        batches = np.resize(np.arange(len(given[0])), (-(-len(given[0]) // size), size))
        found = [session.run(None, {k: x[rows] for k, x in typed.items()})[0] for rows in batches]
        return np.reshape(found, (batches.size, -1))[: len(given[0])]

    return Source([tuple(shape[1:]) for shape in shapes], core, original)


def _load_external_data(model: onnx.ModelProto, path: Path) -> None:
    folder, files = path.parent.resolve(), {path}
    for tensor in filter(
        external_data_helper.uses_external_data, external_data_helper._get_all_tensors(model)
    ):
        location = external_data_helper.ExternalDataInfo(tensor).location
        if not (file := (folder / location).resolve()).is_relative_to(folder):
            raise InvalidInput(
                f"{path} keeps weights outside its own folder, at {location[:200]!r}"
            )
        if not file.is_file():
            raise InvalidInput(
                f"{path} keeps weights in {location[:200]!r}, which is not beside it"
            )
        files.add(file)
    check_size(path, (file.stat().st_size for file in files))
    external_data_helper.load_external_data_for_model(model, str(folder))


def _nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[Node]:
    for node in nodes:
        if node.domain not in _OWN_DOMAINS or node.op_type not in (*OPERATORS, "If"):
            name = (
                node.op_type if node.domain in _OWN_DOMAINS else f"{node.op_type} of {node.domain}"
            )
            raise InvalidInput(f"the model uses the operator {name[:120]}, which is not supported")
        attributes = {
            each.name: _attribute(helper.get_attribute_value(each)) for each in node.attribute
        }
        yield Node(node.op_type, list(node.input), list(node.output), attributes)


def _attribute(value: Any) -> Any:
    match value:
        case bytes():
            return value.decode()
        case list():
            return list(map(_attribute, value))
        case onnx.TensorProto():
            return array_to_text(_plain(numpy_helper.to_array(value)))
        case onnx.GraphProto():
            own = (
                Node("Constant", [], [x.name], {"value": _attribute(x)}) for x in value.initializer
            )
            return [*own, *_nodes(value.node)], [each.name for each in value.output]
    return value


def _plain(array: Array) -> Array:
    """NumPy's files cannot hold bfloat16 and its kin."""
    return array if array.dtype.kind in "biuf" else array.astype(np.float32)


def _all(nodes: Iterable[Node]) -> Iterator[Node]:
    """With those inside branches."""
    for node in nodes:
        yield node
        for inner, outputs in node.attributes.values() if node.operator == "If" else ():
            yield from _all([*inner, Node("Identity", outputs, [], {})])


def _logits(nodes: Sequence[Node], output: str) -> str:
    """What goes into a final softmax, if there is one."""
    makers, name = {node.outputs[0]: node for node in nodes}, output
    for _ in nodes:
        if name not in makers or makers[name].operator not in (*_SAME_VALUES, "Log"):
            break
        name = makers[name].inputs[0]
    is_softmax = name in makers and makers[name].operator in ("Softmax", "LogSoftmax")
    return makers[name].inputs[0] if is_softmax else output


def _needed(nodes: Sequence[Node], output: str) -> list[Node]:
    wanted, needed = {output}, []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            needed.append(node)
            wanted.update(name for each in _all([node]) for name in each.inputs if name)
    return needed[::-1]


def _is_weight(name: str, array: Array, nodes: Sequence[Node]) -> bool:
    is_fixed = any(
        name in node.inputs[_FIRST_FIXED_INPUT.get(node.operator, 9) :] for node in nodes
    )
    return (
        not is_fixed
        and array.dtype.kind == "f"
        and array.size > 1
        and bool(np.isfinite(array).all())
    )


def _features(nodes: Sequence[Node], inputs: Sequence[str]) -> str:
    """What feeds the last layer with weights."""
    varying, found = set(inputs), inputs[0]
    for node in nodes:
        if node.operator not in ("Shape", "Size") and varying.intersection(node.inputs):
            varying.update(node.outputs)
            if node.operator in ("Gemm", "MatMul", "Conv") and node.inputs[1] not in varying:
                found = node.inputs[0]
    return found
