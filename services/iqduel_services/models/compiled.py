"""Compiles a TensorFlow function once, for every batch size."""

import threading
from collections.abc import Callable, Hashable
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.ops import gradient_registry

from iqduel.frames import Array

T = TypeVar("T")

_BATCH_FRAMES = 256
_NARROWED = {"f": np.float32, "c": np.complex64, "i": np.int32}


class Compiled:
    """Calls a function of tensors with NumPy arguments, and returns NumPy arrays.

    Arguments and results may be nested in named tuples, whose parts may be None. The function is
    traced once for each such structure and set of row shapes, with every leading dimension left
    open, so neither a new batch size nor a new setting traces it again. XLA stays off: it would
    compile for each size, and its loops are slow on a CPU. Safe across threads.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graphs: dict[Hashable, Callable[..., Any]] = {}
        self._tracing = threading.Lock()

    @property
    def traces(self) -> int:
        return len(self._graphs)

    def __call__(self, *arguments: Any) -> Any:
        arrays: list[Array] = []
        key = _flatten(arguments, arrays)
        if key not in self._graphs:
            with self._tracing:
                if key not in self._graphs:
                    self._graphs[key] = self._trace(arguments, arrays)
        results = self._graphs[key](*map(tf.constant, arrays))
        return tf.nest.map_structure(lambda part: None if part is None else part.numpy(), results)

    def _trace(self, arguments: tuple[Any, ...], arrays: list[Array]) -> Callable[..., Any]:
        function = self._function
        present = tf.nest.map_structure(lambda part: part is not None, arguments)

        def of_flat_tensors(*tensors: tf.Tensor) -> Any:
            remaining = iter(tensors)
            return function(
                *tf.nest.map_structure(lambda p: next(remaining) if p else None, present)
            )

        specs = (tf.TensorSpec([None, *a.shape[1:]] if a.ndim else [], a.dtype) for a in arrays)
        traced: Callable[..., Any] = tf.function(of_flat_tensors).get_concrete_function(*specs)
        _unregister_gradients(traced)
        return traced


def in_batches(function: Callable[..., Any], *columns: Array) -> Any:
    """`function` over any number of rows, with bounded memory."""
    starts = range(0, max(len(columns[0]), 1), _BATCH_FRAMES)
    results = [function(*(column[i : i + _BATCH_FRAMES] for column in columns)) for i in starts]
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *results)


def shaped_like(old: T, new: T) -> T:
    """`new` with the static shapes of `old`, which the variables of a graph's loop must keep."""
    return tf.nest.map_structure(lambda a, b: tf.ensure_shape(b, a.shape), old, new)


def _unregister_gradients(traced: Any) -> None:
    """Each use of `tf.custom_gradient`, as in silu, registers a function that holds its graph.

    TensorFlow never drops one, and a finished graph needs none.
    """
    graph = traced.graph.as_graph_def()
    for node in chain(graph.node, *(function.node_def for function in graph.library.function)):
        if (name := node.attr["_gradient_op_type"].s.decode()).startswith("CustomGradient-"):
            gradient_registry._registry.pop(name, None)


def _flatten(value: Any, arrays: list[Array]) -> Hashable:
    """Appends the arrays of `value`, and returns all that a trace of it depends on."""
    if value is None:
        return None
    if isinstance(value, tuple):
        return type(value), *(_flatten(part, arrays) for part in value)
    array = np.asarray(value)
    arrays.append(array := array.astype(_NARROWED.get(array.dtype.kind, array.dtype), copy=False))
    return array.dtype, array.ndim, array.shape[1:]
