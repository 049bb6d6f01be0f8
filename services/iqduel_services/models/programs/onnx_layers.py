"""ONNX's convolutions, pooling and normalisations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel_services.models.programs.convolution import Pads, convolve, same_pads
from iqduel_services.models.programs.views import Call, View, elementwise


class _Window(NamedTuple):
    """Over two axes. A one-dimensional signal is an image of one row."""

    images: tf.Tensor
    size: list[int]
    strides: list[int]
    dilations: list[int]
    pads: Pads


def _window(call: Call, size: Sequence[int]) -> _Window:
    view, missing = call[0], 4 - call[0].rank
    if missing not in (0, 1):
        raise InvalidInput(f"it works over {view.rank - 2} axes, and one or two are supported")
    extent = [1] * missing + view.shape[2:]
    images = tf.reshape(view.arranged(_channels_last(view)), (-1, *extent, view.shape[1]))
    size, strides, dilations = (
        [1] * missing + list(values or [1] * len(size))
        for values in (size, call.get("strides"), call.get("dilations"))
    )
    stated = np.reshape(call.get("pads") or [0] * 2 * (2 - missing), (2, -1)).T.tolist()
    pads: Pads = [(0, 0)] * missing + stated
    if (mode := call.get("auto_pad", "NOTSET")).startswith("SAME"):
        reach = [(n - 1) * step + 1 for n, step in zip(size, dilations, strict=True)]
        pads = [
            each[:: 1 if mode == "SAME_UPPER" else -1] for each in same_pads(extent, reach, strides)
        ]
    return _Window(images, size, strides, dilations, pads)


def _channels_last(view: View) -> tuple[int, ...]:
    return (0, *range(2, view.rank), 1)


def _as_view(images: tf.Tensor, like: View) -> View:
    shape = (like.tensor.shape[0] or -1, like.shape[0], *images.shape[5 - like.rank :])
    return View(tf.reshape(images, shape), _channels_last(like))


def _conv(call: Call) -> View:
    weights, bias = call[1], call.optional(2)
    images, _, strides, dilations, pads = _window(call, weights.shape[2:])
    kernel = weights.shared((*range(2, weights.rank), 1, 0))
    kernel = kernel if weights.rank == 4 else _one_row(kernel)
    result = convolve(images, kernel, strides, pads, dilations)
    return _as_view(tf.nn.bias_add(result, bias.shared()) if bias else result, call[0])


def _conv_transpose(call: Call) -> View:
    weights, bias = call[1], call.optional(2)
    images, size, strides, dilations, pads = _window(call, weights.shape[2:])
    if max(call.get("group", 1), *dilations) > 1 or call.attributes.keys() & {"output_shape"}:
        raise InvalidInput("it has groups, dilation or a stated output shape")
    kernel = weights.shared((*range(2, weights.rank), 1, 0))
    kernel = kernel if weights.rank == 4 else _one_row(kernel)
    full = [
        (n - 1) * step + width
        for n, step, width in zip(images.shape[1:3], strides, size, strict=True)
    ]
    shape = tf.stack([tf.shape(images)[0], *full, weights.shape[1]])
    result = tf.raw_ops.Conv2DBackpropInput(
        input_sizes=shape,
        filter=kernel,
        out_backprop=images,
        strides=[1, *strides, 1],
        padding="VALID",
    )
    extra = [0, 0, *call.get("output_padding", [])][-2:]
    result = tf.pad(
        tf.ensure_shape(result, (None, *full, weights.shape[1])),
        [(0, 0), *((0, n) for n in extra), (0, 0)],
    )
    rows, columns = (
        slice(before, n + more - after)
        for n, more, (before, after) in zip(full, extra, pads, strict=True)
    )
    result = result[:, rows, columns]
    return _as_view(tf.nn.bias_add(result, bias.shared()) if bias else result, call[0])


def _one_row(kernel: tf.Tensor) -> tf.Tensor:
    known = tf.get_static_value(kernel)
    return kernel[None] if known is None else tf.constant(known[None])


def _pool(call: Call, *, is_max: bool) -> View:
    images, size, strides, dilations, pads = _window(call, call.get("kernel_shape"))
    if max(dilations) > 1:
        raise InvalidInput("it pools with dilation")
    extent, extra = images.shape[1:3], []
    for n, width, stride, (before, after) in zip(extent, size, strides, pads, strict=True):
        lacking = -(n + before + after - width) % stride * call.get("ceil_mode", 0)
        extra.append((0, lacking if n + after + lacking - width < n else 0))
    padding = [(0, 0), *np.add(pads, extra).tolist(), (0, 0)]
    pool = tf.nn.max_pool2d if is_max else tf.nn.avg_pool2d
    if not np.any(padding):
        return _as_view(pool(images, size, strides, "VALID"), call[0])
    pooled = pool(
        tf.pad(images, padding, constant_values=-3e38 if is_max else 0), size, strides, "VALID"
    )
    if not is_max:
        counted = np.pad(
            np.ones(extent, np.float32), pads, constant_values=call.get("count_include_pad", 0)
        )
        pooled /= pool(np.pad(counted, extra)[None, ..., None], size, strides, "VALID")
    return _as_view(pooled, call[0])


def _global_pool(function: Callable[..., tf.Tensor], call: Call) -> View:
    view = call[0]
    return view.like(function(view.tensor, [view.axis(a) for a in range(2, view.rank)], True))


def _by_channel(values: View, like: View) -> View:
    return values.reshaped([*values.shape, *[1] * (like.rank - 1 - values.rank)])


def _scaled(view: View, gain: View, bias: View | None) -> View:
    view = elementwise(tf.multiply, view, gain)
    return elementwise(tf.add, view, bias) if bias else view


def _batch_normalization(call: Call) -> View:
    gain, bias, mean, variance = (view.arranged() for view in call.given[1:])
    gain *= tf.math.rsqrt(variance + call.get("epsilon", 1e-5))
    return _scaled(call[0], *(_by_channel(View.of(x), call[0]) for x in (gain, bias - mean * gain)))


def _standardised(call: Call, first_axis: int, *, is_centred: bool = True) -> View:
    view = call[0]
    tensor, axes = view.tensor, [view.axis(a) for a in range(first_axis % view.rank, view.rank)]
    if is_centred:
        tensor -= tf.reduce_mean(tensor, axes, keepdims=True)
    variance = tf.reduce_mean(tf.square(tensor), axes, keepdims=True)
    return view.like(tensor * tf.math.rsqrt(variance + call.get("epsilon", 1e-5)))


def _instance_normalization(call: Call) -> View:
    return _scaled(
        _standardised(call, 2), _by_channel(call[1], call[0]), _by_channel(call[2], call[0])
    )


def _layer_normalization(call: Call, *, is_centred: bool) -> View:
    standard = _standardised(call, call.get("axis", -1), is_centred=is_centred)
    return _scaled(standard, call[1], call.optional(2))


OPERATORS: dict[str, Callable[[Call], Any]] = {
    "AveragePool": partial(_pool, is_max=False),
    "BatchNormalization": _batch_normalization,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "GlobalAveragePool": partial(_global_pool, tf.reduce_mean),
    "GlobalMaxPool": partial(_global_pool, tf.reduce_max),
    "InstanceNormalization": _instance_normalization,
    "LayerNormalization": partial(_layer_normalization, is_centred=True),
    "MaxPool": partial(_pool, is_max=True),
    "RMSNormalization": partial(_layer_normalization, is_centred=False),
}
