"""ONNX's activations, arithmetic, reductions and products."""

import math
import string
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import tensorflow as tf

from iqduel_services.models.programs.onnx_shapes import squeezed
from iqduel_services.models.programs.views import Call, View, batch_alike, elementwise

Function = Callable[..., tf.Tensor]


def _divide(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return a / b if a.dtype.is_floating else tf.truncatediv(a, b)


def _power(call: Call) -> View:
    if call[1].is_constant and call[1].values.tolist() in (2, [2]):
        return elementwise(lambda x, _: tf.square(x), *call.given)
    return elementwise(lambda x, y: tf.pow(x, tf.cast(y, x.dtype)), *call.given)


def _clip(call: Call) -> View:
    view = call[0]
    for name, position, bound in (("min", 1, tf.maximum), ("max", 2, tf.minimum)):
        if limit := call.optional(position) or (
            name in call.attributes and View.constant(call.get(name))
        ):
            view = elementwise(bound, view, limit)
    return view


def _elu(x: tf.Tensor, alpha: float) -> tf.Tensor:
    return tf.nn.relu(x) + alpha * tf.math.expm1(-tf.nn.relu(-x))


def _reduce(function: Function, call: Call) -> View:
    view, axes = call[0], call.get("axes", [], 1)
    if not axes and call.get("noop_with_empty_axes"):
        return view
    axes = axes or list(range(view.rank))
    kept = view.like(function(view.tensor, [view.axis(axis) for axis in axes], keepdims=True))
    return kept if call.get("keepdims", 1) else squeezed(kept, axes)


def _cumsum(call: Call) -> View:
    ways = (bool(call.get(name)) for name in ("exclusive", "reverse"))
    return call[0].like(tf.cumsum(call[0].tensor, call[0].axis(call[1].values.item()), *ways))


def _softmax(function: Function, call: Call) -> View:
    """Before opset 13, it runs over all the axes from the given one on."""
    view = call[0]
    axis = call.get("axis", -1 if call.opset >= 13 else 1) % view.rank
    if call.opset < 13:
        rows = view.reshaped([*view.shape[:axis], math.prod(view.shape[axis:])])
        return rows.like(function(rows.tensor)).reshaped(view.shape)
    order = (*(each for each in view.order if each != axis), axis)
    return View(function(view.arranged(order)), order)


def _matmul(left: View, right: View) -> View:
    if right.rank == 1:
        return squeezed(_matmul(left, right.reshaped([*right.shape, 1])), [-1])
    if left.rank == 1:
        return squeezed(_matmul(left.with_rank(2), right), [-2])
    if right.rank == 2 and right.tensor.shape[0] == 1:  # A weight, so all rows make one product.
        order = (*(axis for axis in left.order if axis != left.rank - 1), left.rank - 1)
        rows = left.arranged(order)
        product = tf.reshape(rows, (-1, rows.shape[-1])) @ right.shared()
        return View(
            tf.reshape(product, (rows.shape[0] or -1, *rows.shape[1:-1], right.shape[1])), order
        )
    rank = max(left.rank, right.rank)
    return View.of(left.with_rank(rank).arranged() @ right.with_rank(rank).arranged())


def _gemm(call: Call) -> View:
    left, right = (
        View(view.tensor, view.order[::-1], view.is_constant) if call.get(name) else view
        for view, name in ((call[0], "transA"), (call[1], "transB"))
    )
    alpha, beta, product = call.get("alpha", 1), call.get("beta", 1), _matmul(left, right)
    product = product if alpha == 1 else product.like(alpha * product.tensor)
    bias = call.optional(2)
    return elementwise(lambda x, b: x + beta * b, product, bias) if bias else product


def _einsum(call: Call) -> View:
    equation = call.get("equation").replace(" ", "")
    batch = next(letter for letter in string.ascii_letters if letter not in equation)
    equation = batch + equation.replace(",", f",{batch}").replace("->", f"->{batch}")
    return View.of(tf.einsum(equation, *batch_alike([view.arranged() for view in call.given])))


_ELEMENTWISE: dict[str, Function] = {
    "Abs": tf.abs,
    "Add": tf.add,
    "And": tf.logical_and,
    "Atan": tf.atan,
    "Ceil": tf.math.ceil,
    "Cos": tf.cos,
    "Div": _divide,
    "Equal": tf.equal,
    "Erf": tf.math.erf,
    "Exp": tf.exp,
    "Floor": tf.floor,
    "Greater": tf.greater,
    "GreaterOrEqual": tf.greater_equal,
    "HardSwish": lambda x: x * tf.nn.relu6(x + 3) / 6,
    "IsNaN": tf.math.is_nan,
    "Less": tf.less,
    "LessOrEqual": tf.less_equal,
    "Log": tf.math.log,
    "Max": lambda *xs: reduce(tf.maximum, xs),
    "Mean": lambda *xs: reduce(tf.add, xs) / len(xs),
    "Min": lambda *xs: reduce(tf.minimum, xs),
    "Mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "Mul": tf.multiply,
    "Neg": tf.negative,
    "Not": tf.logical_not,
    "Or": tf.logical_or,
    "PRelu": lambda x, slope: tf.nn.relu(x) - slope * tf.nn.relu(-x),
    "Reciprocal": tf.math.reciprocal,
    "Relu": tf.nn.relu,
    "Round": tf.round,
    "Sigmoid": tf.sigmoid,
    "Sign": tf.sign,
    "Sin": tf.sin,
    "Softplus": tf.nn.softplus,
    "Softsign": tf.nn.softsign,
    "Sqrt": tf.sqrt,
    "Sub": tf.subtract,
    "Sum": lambda *xs: reduce(tf.add, xs),
    "Tanh": tf.tanh,
    "Where": tf.where,
}
_WITH_ATTRIBUTES: dict[str, Function] = {
    "Celu": lambda x, alpha=1.0: alpha * tf.nn.elu(x / alpha),
    "Elu": lambda x, alpha=1.0: _elu(x, alpha),
    "Gelu": lambda x, approximate="none": tf.nn.gelu(x, approximate == "tanh"),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: tf.clip_by_value(alpha * x + beta, 0, 1),
    "LeakyRelu": lambda x, alpha=0.01: tf.nn.leaky_relu(x, alpha),
    "Mod": lambda x, y, fmod=0: (tf.truncatemod if fmod else tf.math.floormod)(x, y),
    "Selu": lambda x, alpha=1.67326319, gamma=1.05070102: gamma * _elu(x, alpha),
}
_REDUCTIONS: dict[str, Function] = {
    "ReduceL1": lambda x, *over, **keep: tf.reduce_sum(tf.abs(x), *over, **keep),
    "ReduceL2": lambda x, *over, **keep: tf.sqrt(tf.reduce_sum(x * x, *over, **keep)),
    "ReduceLogSumExp": tf.reduce_logsumexp,
    "ReduceMax": tf.reduce_max,
    "ReduceMean": tf.reduce_mean,
    "ReduceMin": tf.reduce_min,
    "ReduceProd": tf.reduce_prod,
    "ReduceSum": tf.reduce_sum,
    "ReduceSumSquare": lambda x, *over, **keep: tf.reduce_sum(x * x, *over, **keep),
}


def _each(function: Function, call: Call) -> View:
    return elementwise(partial(function, **call.attributes), *call.given)


OPERATORS: dict[str, Callable[[Call], Any]] = {
    **{name: partial(_each, each) for name, each in (_ELEMENTWISE | _WITH_ATTRIBUTES).items()},
    **{name: partial(_reduce, each) for name, each in _REDUCTIONS.items()},
    "Clip": _clip,
    "CumSum": _cumsum,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "LogSoftmax": partial(_softmax, tf.nn.log_softmax),
    "MatMul": lambda call: _matmul(call[0], call[1]),
    "Pow": _power,
    "Softmax": partial(_softmax, tf.nn.softmax),
}
