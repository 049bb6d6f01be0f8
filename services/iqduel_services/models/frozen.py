"""A faster copy of a trained network, for inference and for gradients with respect to its input."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from iqduel.frames import Array


def frozen(network: keras.Model) -> keras.Model:
    """Folds each batch normalisation into the convolution before it. Other layers are shared."""
    folded: dict[str, layers.Layer] = {}
    norms = [layer for layer in network.layers if isinstance(layer, layers.BatchNormalization)]
    convs = {id(layer.output): layer for layer in network.layers if _is_plain_conv(layer)}
    for norm in norms:
        if conv := convs.get(id(norm.input)):
            gamma, beta, mean, variance = norm.get_weights()
            gain = gamma / np.sqrt(variance + norm.epsilon)
            folded[conv.name] = _ConstantConv(conv.get_weights()[0] * gain, beta - mean * gain)
            folded[norm.name] = layers.Identity()
    if not folded:
        return network
    return keras.models.clone_model(network, clone_function=lambda old: folded.get(old.name, old))


def _is_plain_conv(layer: layers.Layer) -> bool:
    """As `build_classifier` and the guard's networks make them."""
    return isinstance(layer, layers.Conv1D) and layer.padding == "same" and not layer.use_bias


class _ConstantConv(layers.Layer):
    def __init__(self, kernel: Array, bias: Array) -> None:
        super().__init__()
        self._kernel, self._bias = kernel, bias

    def call(self, steps: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def convolve(steps: tf.Tensor) -> tuple[tf.Tensor, Any]:
            # The gradient is a forward convolution too, which a CPU runs faster than its own op.
            mirrored = self._kernel[::-1].transpose(0, 2, 1)
            return _convolve(steps, self._kernel, self._bias), lambda up: _convolve(up, mirrored)

        return convolve(steps)


def _convolve(steps: tf.Tensor, kernel: Array, bias: Array | None = None) -> tf.Tensor:
    width, inputs, outputs = kernel.shape
    length = steps.shape[1]
    if width == 1:
        result = tf.reshape(steps, (-1, inputs)) @ kernel[0]
    else:
        result = tf.nn.conv2d(tf.reshape(steps, (-1, 1, length, inputs)), kernel[None], 1, "SAME")
    result = result if bias is None else tf.nn.bias_add(result, bias)
    return tf.reshape(result, (-1, length, outputs))
