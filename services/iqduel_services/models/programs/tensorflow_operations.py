"""The operations that a TensorFlow graph may hold. None reads or writes anything but tensors."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.framework import op_def_registry

from iqduel_services.models.programs.convolution import convolve, same_pads

PLAIN = frozenset(
    """
    Abs Add AddN AddV2 All Angle Any ArgMax Atan Atan2 AvgPool BatchMatMul BatchMatMulV2
    BatchMatMulV3 BatchToSpaceND BiasAdd BroadcastArgs BroadcastTo Cast Ceil ClipByValue Complex
    ComplexAbs ConcatV2 Conj Const Conv2D Conv2DBackpropInput Cos Cumsum DepthwiseConv2dNative
    DivNoNan Einsum Elu EmptyTensorList EnsureShape Equal Erf Erfc Exp ExpandDims Expm1 FFT Fill
    Floor FloorDiv FloorMod FusedBatchNorm FusedBatchNormV3 GatherV2 Greater GreaterEqual IFFT
    Imag IsFinite IsNan LeakyRelu Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot
    LogicalOr MatMul Max MaxPool Maximum Mean Min Minimum MirrorPad Mul Neg NotEqual OneHot
    OnesLike Pack Pad PadV2 Pow Prod Range Rank Real RealDiv Reciprocal Relu Relu6 Reshape
    ResizeBilinear ResizeNearestNeighbor ReverseV2 Roll Round Rsqrt Select SelectV2 Selu Shape
    Sigmoid Sign Sin Size Slice Softmax Softplus Softsign SpaceToBatchND Split SplitV Sqrt Square
    SquaredDifference Squeeze StopGradient StridedSlice Sub Sum Tanh TensorListFromTensor
    TensorListGetItem TensorListLength TensorListPushBack TensorListReserve TensorListSetItem
    TensorListStack Tile Transpose Unpack ZerosLike
    """.split()  # noqa: SIM905
)
PASSING = frozenset({"Identity", "IdentityN", "ReadVariableOp", "PreventGradient", "CheckNumerics"})
_RENAMED = {"squeeze_dims": "axis"}


def apply(node: NodeDef, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """All of a plain node's outputs. One that wants its channels first gets them last."""
    definition, remaining = op_def_registry.get(node.op), iter(inputs)
    operation: Callable[..., Any] = getattr(tf.raw_ops, node.op)
    takes = inspect.signature(operation).parameters
    stated = {_RENAMED.get(name, name): value for name, value in node.attr.items()}
    given = {name: _value(value) for name, value in stated.items() if name in takes}
    for name, argument in zip(takes, definition.input_arg, strict=False):
        count = argument_size(node, argument)
        given[name] = next(remaining) if count is None else [next(remaining) for _ in range(count)]
    if node.op == "Const":
        return [tf.constant(tf.make_ndarray(node.attr["value"].tensor), given["dtype"])]
    if is_turned := given.get("data_format") == "NCHW":
        first = "out_backprop" if node.op == "Conv2DBackpropInput" else next(iter(takes))
        order = [0, *range(2, len(given[first].shape)), 1]
        given |= {first: tf.transpose(given[first], order), "data_format": "NHWC"}
        given |= {
            k: [given[k][i] for i in order] for k in ("strides", "ksize", "dilations") if k in given
        }
        if "input_sizes" in given:
            given["input_sizes"] = tf.gather(given["input_sizes"], order)
    found = tf.nest.flatten(_conv(**given) if node.op == "Conv2D" else operation(**given))
    if is_turned:
        found[0] = tf.transpose(found[0], [order.index(axis) for axis in range(len(order))])
    return found


def argument_size(node: NodeDef, argument: Any) -> int | None:
    """How many tensors an argument of a node's operation is. None if it is not a list."""
    if argument.number_attr:
        return int(node.attr[argument.number_attr].i)
    return len(node.attr[argument.type_list_attr].list.type) if argument.type_list_attr else None


def _conv(input: tf.Tensor, filter: tf.Tensor, **given: Any) -> tf.Tensor:
    """A CPU has no grouped convolution but through XLA."""
    if input.shape[3] in (None, filter.shape[2]):
        return tf.raw_ops.Conv2D(input=input, filter=filter, **given)
    strides, dilations = given["strides"][1:3], given.get("dilations", [1] * 4)[1:3]
    reach = [(n - 1) * step + 1 for n, step in zip(filter.shape[:2], dilations, strict=True)]
    pads = (
        same_pads(input.shape[1:3], reach, strides) if given["padding"] == "SAME" else [(0, 0)] * 2
    )
    return convolve(input, filter, strides, pads, dilations)


def _value(attribute: AttrValue) -> Any:
    match attribute.WhichOneof("value"):
        case "list":
            return [*attribute.list.i, *attribute.list.f, *map(tf.as_dtype, attribute.list.type)]
        case "type":
            return tf.as_dtype(attribute.type)
        case "shape":
            return tf.TensorShape(attribute.shape)
        case "s":
            return attribute.s.decode()
        case kind:
            return getattr(attribute, kind)
