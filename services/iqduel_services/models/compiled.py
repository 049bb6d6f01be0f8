"""Compiles a TensorFlow function once, for every batch size."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import tensorflow as tf

from iqduel.frames import Array


class Compiled:
    """Calls a function of tensors with NumPy keyword arguments, and returns NumPy arrays.

    The function is traced once for each set of argument names and row shapes, with every leading
    dimension left open, so neither a new batch size nor a new setting traces it again. XLA stays
    off: it would compile for each size, and its loops are slow on a CPU. Safe across threads.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = tf.function(function)
        self._graphs: dict[Hashable, Callable[..., Any]] = {}
        self._tracing = threading.Lock()

    @property
    def traces(self) -> int:
        return len(self._graphs)

    def __call__(self, **arguments: Any) -> Any:
        arrays = {name: _narrowed(value) for name, value in arguments.items()}
        results = self._graph(arrays)(**{name: tf.constant(a) for name, a in arrays.items()})
        return tf.nest.map_structure(lambda result: result.numpy(), results)

    def _graph(self, arrays: dict[str, Array]) -> Callable[..., Any]:
        key = frozenset((name, a.dtype, a.shape[1:]) for name, a in arrays.items())
        if key not in self._graphs:
            with self._tracing:
                specs = {name: _any_batch(array) for name, array in arrays.items()}
                self._graphs[key] = self._function.get_concrete_function(**specs)
        return self._graphs[key]


def _narrowed(value: Any) -> Array:
    array = np.asarray(value)
    dtype = {"f": np.float32, "c": np.complex64, "i": np.int32}.get(array.dtype.kind)
    return array.astype(dtype or array.dtype, copy=False)


def _any_batch(array: Array) -> tf.TensorSpec:
    return tf.TensorSpec([None, *array.shape[1:]] if array.ndim else [], array.dtype)
