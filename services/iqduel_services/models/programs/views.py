"""ONNX's tensors, as TensorFlow holds them.

An ONNX graph is run as if for one batch of a fixed size, so every shape is known and all arithmetic
on shapes is done while tracing. Each tensor gets one more axis in front, which counts such batches.
So a graph that was exported for a single frame takes any number.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array

MAX_VALUES = 1 << 26
"""In any one tensor, for one batch."""


@dataclass(frozen=True)
class View:
    """Transposing one only changes `order`. So channels stay last from one convolution to the next.

    Attributes:
        tensor: its first axis has size 1 if it is the same for every batch.
        order: which of ONNX's axes each of the others is.
        is_constant: whether its values are known while tracing.
    """

    tensor: tf.Tensor
    order: tuple[int, ...]
    is_constant: bool = False

    @classmethod
    def of(cls, tensor: tf.Tensor) -> View:
        return cls(tensor, tuple(range(len(tensor.shape) - 1)))

    @classmethod
    def constant(cls, values: Any) -> View:
        array = np.asarray(values)
        with tf.init_scope():
            tensor = tf.constant(array.astype(np.float32) if array.dtype.kind == "f" else array)
            return cls(tensor[None], tuple(range(array.ndim)), True)

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def shape(self) -> list[int]:
        return [self.tensor.shape[self.axis(axis)] for axis in range(self.rank)]

    @property
    def values(self) -> Array:
        if not self.is_constant:
            raise InvalidInput("a shape or a position depends on the frame's samples")
        with tf.init_scope():
            return np.asarray(self.arranged().numpy()[0])

    def axis(self, axis: int) -> int:
        """Where ONNX's `axis` is in `tensor`."""
        return self.order.index(axis % self.rank) + 1

    def arranged(self, order: Sequence[int] | None = None) -> tf.Tensor:
        """With its axes in that order, by default ONNX's own."""
        order = tuple(range(self.rank) if order is None else order)
        if order == self.order:
            return self.tensor
        return tf.transpose(self.tensor, [0, *map(self.axis, order)])

    def shared(self, order: Sequence[int] | None = None) -> tf.Tensor:
        """A weight, without the axis in front."""
        if self.tensor.shape[0] != 1:
            raise InvalidInput("its weights depend on the frame's samples")
        if self.is_constant:
            with tf.init_scope():
                return self.arranged(order)[0]
        return self.arranged(order)[0]

    def like(self, tensor: tf.Tensor) -> View:
        return View(tensor, self.order)

    def reshaped(self, shape: Sequence[int]) -> View:
        return View.of(reshaped(self.arranged(), shape))

    def with_rank(self, rank: int) -> View:
        """With axes of 1 before its own, as for broadcasting."""
        if not (missing := rank - self.rank):
            return self
        tensor = reshaped(self.tensor, [1] * missing + self.tensor.shape[1:].as_list())
        return View(tensor, (*range(missing), *(axis + missing for axis in self.order)))


def reshaped(tensor: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """All but its first axis."""
    return tf.reshape(tensor, [tensor.shape[0] or -1, *shape])


def elementwise(function: Callable[..., tf.Tensor], *views: View) -> View:
    """Broadcast as ONNX does, with the axes in the order of the largest."""
    views = tuple(view.with_rank(max(each.rank for each in views)) for view in views)
    check_size(np.broadcast_shapes(*(view.shape for view in views)))
    largest = max(views, key=lambda view: (not view.tensor.shape[0], math.prod(view.shape)))
    return largest.like(function(*(view.arranged(largest.order) for view in views)))


def batch_alike(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Those that are the same for every batch are repeated, if any other is not."""
    if (varying := next((x for x in tensors if x.shape[0] != 1), None)) is None:
        return list(tensors)
    count = tf.shape(varying)[0]
    return [
        tf.ensure_shape(tf.repeat(x, count, axis=0), (varying.shape[0], *x.shape[1:]))
        if x.shape[0] == 1
        else x
        for x in tensors
    ]


def check_size(shape: Sequence[int]) -> None:
    if math.prod(map(int, shape)) > MAX_VALUES:
        raise InvalidInput(
            f"it makes a tensor of shape {list(shape)}; the limit is {MAX_VALUES:,} values"
        )


@dataclass(frozen=True)
class Call:
    """One node of a graph. An input that was left out is None."""

    inputs: Sequence[View | None]
    attributes: dict[str, Any]
    output_count: int
    opset: int

    def __getitem__(self, position: int) -> View:
        if (view := self.optional(position)) is None:
            raise InvalidInput(f"its input {position} is missing")
        return view

    @property
    def given(self) -> list[View]:
        return [view for view in self.inputs if view]

    def optional(self, position: int) -> View | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def get(self, name: str, default: Any = None, position: int | None = None) -> Any:
        """An attribute, which later opsets may have moved to the input at `position`."""
        if position is not None and (view := self.optional(position)):
            return view.values.tolist()
        return self.attributes.get(name, default)
