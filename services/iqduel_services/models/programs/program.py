"""A layer that holds a whole network as data."""

import base64
import io
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from iqduel.frames import Array

Weight = tuple[str, list[int], bool]
"""Its name, its shape, and whether training may change it."""


class Program(keras.layers.Layer):
    """Takes a list of inputs, and gives the hidden features and the logits, each `[n, size]`.

    It always runs as at inference: nothing drops out, and normalisations keep their statistics.
    """

    def __init__(
        self, graph: Any, weights: Sequence[Weight], sizes: Sequence[int] = (), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        # As text, since Keras would wrap and walk every list and dictionary of a graph.
        self._graph, self._specs, self.sizes = graph, [list(each) for each in weights], list(sizes)
        self._values: Sequence[Any] = [
            self.add_weight(shape=shape, initializer="zeros", trainable=trainable)
            for _, shape, trainable in weights
        ]
        self.built = True

    def run(self, inputs: list[tf.Tensor], weights: dict[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
        """Each weight is a tensor or, if it cannot change, an array."""
        raise NotImplementedError

    def call(self, inputs: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        values = (x if isinstance(x, np.ndarray) else tf.convert_to_tensor(x) for x in self._values)
        weights = dict(zip((name for name, *_ in self._specs), values, strict=True))
        return tf.autograph.experimental.do_not_convert(self.run)(list(inputs), weights)

    def filled(self, values: Sequence[Array], shapes: Sequence[Sequence[int]]) -> Self:
        """With these weights, and knowing what it gives for inputs of these shapes."""
        for weight, value in zip(self._values, values, strict=True):
            weight.assign(value)
        specs = [tf.TensorSpec((None, *shape)) for shape in shapes]
        outputs = tf.function(self.call, autograph=False).get_concrete_function(specs).outputs
        self.sizes = [each.shape[1] for each in outputs]
        return self

    def baked(self) -> Self:
        """A copy with constant weights, so that what follows from them is worked out once."""
        copy = type(self)(self._graph, [], self.sizes)
        copy._specs, copy._values = self._specs, tuple(np.asarray(x) for x in self._values)
        return copy

    def compute_output_shape(self, _shapes: Any) -> tuple[tuple[None, int], ...]:
        return tuple((None, size) for size in self.sizes)

    def get_config(self) -> dict[str, Any]:
        own = {"graph": self._graph, "weights": self._specs, "sizes": self.sizes}
        return {"name": self.name, **own}


@keras.saving.register_keras_serializable("iqduel")
class LastOf(keras.layers.Layer):
    """Keeps a program's features in the network, which otherwise ends at its logits alone."""

    def call(self, tensors: list[tf.Tensor]) -> tf.Tensor:
        return tensors[-1]


def holds_program(network: keras.Model) -> bool:
    return any(isinstance(layer, Program) for layer in network.layers)


def as_rows(tensor: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tensor, (-1, tensor.shape[1:].num_elements()))


def array_to_text(array: Array) -> str:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(file.getvalue()).decode()


def text_to_array(text: str) -> Array:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
