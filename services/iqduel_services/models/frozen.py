"""A faster copy of a trained network, for inference and for gradients with respect to its input."""

from collections import Counter

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tensorflow.python.eager import record

from iqduel.frames import Array
from iqduel_services.models.programs.program import Program, holds_program


def frozen(network: keras.Model) -> keras.Model:
    """Folds batch normalisations into the plain convolutions before them, and bakes programs.

    Other layers are shared. If the copy answers differently, the original is returned.
    """
    folded = {each.name: each.baked() for each in network.layers if isinstance(each, Program)}
    for conv, norm in _foldable(network):
        gain = np.asarray(norm.gamma if norm.scale else 1, np.float32)
        gain = gain / np.sqrt(np.asarray(norm.moving_variance) + norm.epsilon)
        bias = np.asarray(conv.bias if conv.use_bias else 0, np.float32) - norm.moving_mean.numpy()
        bias = bias * gain + np.asarray(norm.beta if norm.center else 0, np.float32)
        folded[conv.name] = _ConstantConv(conv.kernel.numpy() * gain, bias)
        folded[norm.name] = layers.Identity()
    if not folded:
        return network
    copy = keras.models.clone_model(network, clone_function=lambda old: folded.get(old.name, old))
    return copy if holds_program(network) or _agree(network, copy) else network


def _foldable(network: keras.Model) -> list[tuple[layers.Conv1D, layers.BatchNormalization]]:
    """Pairs that are each called once, with nothing else reading the convolution's output."""
    nodes = [node for level in network._nodes_by_depth.values() for node in level]
    calls = Counter(node.operation.name for node in nodes)
    readers = Counter(id(tensor) for node in nodes for tensor in node.input_tensors)
    readers.update(map(id, network.outputs))
    convs = {id(node.outputs[0]): node.operation for node in nodes if _is_plain(node.operation)}
    return [
        (conv, norm)
        for node in nodes
        if type(norm := node.operation) is layers.BatchNormalization
        and norm.axis in (-1, 2)
        and (conv := convs.get(id(node.input_tensors[0])))
        and readers[id(node.input_tensors[0])] == calls[conv.name] == calls[norm.name] == 1
    ]


def _is_plain(conv: layers.Layer) -> bool:
    return (
        type(conv) is layers.Conv1D
        and (conv.padding, conv.data_format, conv.groups) == ("same", "channels_last", 1)
        and (*conv.strides, *conv.dilation_rate) == (1, 1)
        and conv.activation is keras.activations.linear
    )


def _agree(network: keras.Model, copy: keras.Model) -> bool:
    rng = np.random.default_rng(0)
    probe = tf.nest.map_structure(
        lambda each: rng.standard_normal((2, *each.shape[1:]), np.float32), network.input
    )
    expected, found = (tf.nest.flatten(each(probe)) for each in (network, copy))
    return all(
        np.abs(a - b).max() <= 1e-3 * np.abs(a).max() for a, b in zip(expected, found, strict=True)
    )


class _ConstantConv(layers.Layer):
    def __init__(self, kernel: Array, bias: Array) -> None:
        super().__init__()
        self._kernel, self._bias = kernel, bias

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*shape[:2], len(self._bias))

    def call(self, steps: tf.Tensor) -> tf.Tensor:
        # The gradient is a forward convolution too, which a CPU runs faster than its own op. An
        # even kernel is off centre, so its mirror image needs one more tap to lean the other way.
        mirrored = self._kernel[::-1].transpose(0, 2, 1)
        mirrored = np.pad(mirrored, ((0, 1 - len(mirrored) % 2), (0, 0), (0, 0)))
        # tf.custom_gradient would keep every graph that it is traced in for good.
        with record.stop_recording():
            result = _convolve(steps, self._kernel, self._bias)
        record.record_operation("Folded", [result], [steps], lambda up: [_convolve(up, mirrored)])
        return result


def _convolve(steps: tf.Tensor, kernel: Array, bias: Array | None = None) -> tf.Tensor:
    width, inputs, outputs = kernel.shape
    length = steps.shape[1]
    if width == 1:
        result = tf.reshape(steps, (-1, inputs)) @ kernel[0]
    else:
        result = tf.nn.conv2d(tf.reshape(steps, (-1, 1, length, inputs)), kernel[None], 1, "SAME")
    result = result if bias is None else tf.nn.bias_add(result, bias)
    return tf.reshape(result, (-1, length, outputs))
