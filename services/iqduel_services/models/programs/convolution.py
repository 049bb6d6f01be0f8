"""Any two-dimensional convolution, in the operations that TensorFlow runs on every CPU."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.python.eager import record

Pads = Sequence[Sequence[int]]
"""Before and after, for each axis."""


def same_pads(sizes: Sequence[int], reach: Sequence[int], strides: Sequence[int]) -> Pads:
    totals = (max(-n % s + r - s, 0) for n, r, s in zip(sizes, reach, strides, strict=True))
    return [(total // 2, total - total // 2) for total in totals]


def convolve(
    images: tf.Tensor,
    kernel: tf.Tensor,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
) -> tf.Tensor:
    """`[n, H, W, C]`, by a kernel `[h, w, C / groups, outputs]`."""
    height, width, inputs, outputs = kernel.shape
    groups = images.shape[3] // inputs
    if groups > 1 and inputs == 1:
        kernel = tf.reshape(kernel, (height, width, groups, outputs // groups))
        padded = tf.pad(images, [(0, 0), *pads, (0, 0)])
        dense = tf.nn.depthwise_conv2d(padded, kernel, [1] * 4, "VALID", dilations=list(dilations))
        return dense[:, :: strides[0], :: strides[1]]
    if groups > 1:
        parts = zip(tf.split(images, groups, 3), tf.split(kernel, groups, 3), strict=True)
        return tf.concat([convolve(*part, strides, pads, dilations) for part in parts], 3)
    reach = [(size - 1) * step + 1 for size, step in zip((height, width), dilations, strict=True)]
    back = [(r - 1 - before, r - 1 - after) for r, (before, after) in zip(reach, pads, strict=True)]
    is_fixed = tf.get_static_value(kernel) is not None
    if not is_fixed or max(strides) > 1 or min(map(min, back)) < 0:
        return _convolve(images, kernel, strides, pads, dilations)

    # The gradient is a forward convolution too, which a CPU runs faster than its own operation.
    mirrored = tf.get_static_value(kernel)[::-1, ::-1].transpose(0, 1, 3, 2)
    with record.stop_recording():  # tf.custom_gradient would keep every graph for good.
        result = _convolve(images, kernel, strides, pads, dilations)

    def gradient(above: tf.Tensor) -> list[tf.Tensor]:
        return [_convolve(tf.ensure_shape(above, result.shape), mirrored, strides, back, dilations)]

    record.record_operation("Convolve", [result], [images], gradient)
    return result


def _convolve(
    images: tf.Tensor,
    kernel: tf.Tensor,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
) -> tf.Tensor:
    padding = [[0, 0], *map(list, pads), [0, 0]] if any(map(any, pads)) else "VALID"
    return tf.nn.conv2d(images, kernel, list(strides), padding, dilations=list(dilations))
