"""Compiles a TensorFlow function once, for every batch size."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import tensorflow as tf


class Compiled:
    """Calls a function of tensors with NumPy keyword arguments, and returns NumPy arrays.

    The function is traced once for each set of argument names, with every leading dimension
    left open, so neither a new batch size nor a new setting traces it again. XLA stays off:
    it would compile for each size, and its loops are slow on a CPU. Safe across threads.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = tf.function(function)
        self._graphs: dict[Hashable, Callable[..., Any]] = {}
        self._tracing = threading.Lock()

    @property
    def traces(self) -> int:
        return len(self._graphs)

    def __call__(self, **arguments: Any) -> Any:
        tensors = {name: _tensor(value) for name, value in arguments.items()}
        results = self._graph(tensors)(**tensors)
        return tf.nest.map_structure(lambda result: result.numpy(), results)

    def _graph(self, tensors: dict[str, tf.Tensor]) -> Callable[..., Any]:
        names = frozenset(tensors)
        if names not in self._graphs:
            with self._tracing:
                specs = {name: _any_batch(tensor) for name, tensor in tensors.items()}
                self._graphs[names] = self._function.get_concrete_function(**specs)
        return self._graphs[names]


def _tensor(value: Any) -> tf.Tensor:
    array = np.asarray(value)
    dtype = {"f": np.float32, "c": np.complex64, "i": np.int32}.get(array.dtype.kind)
    return tf.constant(array.astype(dtype or array.dtype, copy=False))


def _any_batch(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec([None, *tensor.shape[1:]] if tensor.shape.rank else [], tensor.dtype)
