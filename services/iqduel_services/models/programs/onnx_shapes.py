"""ONNX's operators that only move values about."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel_services.models.programs.program import text_to_array
from iqduel_services.models.programs.views import (
    Call,
    View,
    batch_alike,
    check_size,
    elementwise,
    reshaped,
)


def _reshape(call: Call) -> View:
    old, shape = call[0].shape, call[1].values.tolist()
    shape = [old[i] if n == 0 and not call.get("allowzero") else n for i, n in enumerate(shape)]
    return call[0].reshaped([math.prod(old) // -math.prod(shape) if n < 0 else n for n in shape])


def _flatten(call: Call) -> View:
    shape, axis = call[0].shape, call.get("axis", 1)
    return call[0].reshaped([math.prod(shape[:axis]), math.prod(shape[axis:])])


def squeezed(view: View, axes: list[int]) -> View:
    gone = sorted(axis % view.rank for axis in axes)
    order = (a - sum(g < a for g in gone) for a in view.order if a not in gone)
    return (
        View(tf.squeeze(view.tensor, [view.axis(a) for a in gone]), tuple(order)) if gone else view
    )


def _squeeze(call: Call) -> View:
    ones = [axis for axis, size in enumerate(call[0].shape) if size == 1]
    return squeezed(call[0], np.ravel(call.get("axes", ones, 1)).tolist())


def _unsqueeze(call: Call) -> View:
    view, axes = call[0], np.ravel(call.get("axes", None, 1)).tolist()
    for axis in sorted(axis % (call[0].rank + len(axes)) for axis in axes):
        order = (axis, *(a + (a >= axis) for a in view.order))
        view = View(tf.expand_dims(view.tensor, 1), order)
    return view


def _transpose(call: Call) -> View:
    perm = [axis % call[0].rank for axis in call.get("perm", range(call[0].rank)[::-1])]
    return View(call[0].tensor, tuple(perm.index(axis) for axis in call[0].order))


def _concat(call: Call) -> View:
    parts = [view for view in call.given if math.prod(view.shape)] or call.given
    largest = max(parts, key=lambda view: math.prod(view.shape))
    tensors = batch_alike([view.arranged(largest.order) for view in parts])
    return largest.like(tf.concat(tensors, largest.axis(call.get("axis"))))


def _split(call: Call) -> list[View]:
    view, axis = call[0], call.get("axis", 0)
    size, each = view.shape[axis], -(-view.shape[axis] // call.output_count)
    even = [min(each, size - start) for start in range(0, size, each)]
    return list(map(view.like, tf.split(view.tensor, call.get("split", even, 1), view.axis(axis))))


def _slice(call: Call) -> View:
    view, starts = call[0], call.get("starts", None, 1)
    axes, steps = call.get("axes", range(len(starts)), 3), call.get("steps", [1] * len(starts), 4)
    index = [slice(None)] * (view.rank + 1)
    for axis, *ends in zip(axes, starts, call.get("ends", None, 2), steps, strict=True):
        start, stop, step = slice(*ends).indices(view.shape[axis])
        index[view.axis(axis)] = slice(start, None if stop < 0 else stop, step)
    return view.like(view.tensor[tuple(index)])


def _gather(call: Call) -> View:
    view, axis = call[0], call.get("axis", 0) % call[0].rank
    positions = call[1].values % view.shape[axis]
    check_size([*view.shape[:axis], positions.size, *view.shape[axis + 1 :]])
    if positions.ndim:
        return View.of(tf.gather(view.arranged(), positions, axis=axis + 1))
    index = (slice(None),) * view.axis(axis) + (slice(int(positions), int(positions) + 1),)
    return squeezed(view.like(view.tensor[index]), [axis])


def _picked(choose: Callable[..., Array], *views: View) -> View:
    """For fixed positions: `choose` is given the position of each value, and says which to take."""
    sizes = [math.prod(view.shape) for view in views]
    positions = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    chosen = choose(*(x.reshape(view.shape) for x, view in zip(positions, views, strict=True)))
    check_size(chosen.shape)
    rows = batch_alike(
        [reshaped(view.arranged(), [n]) for view, n in zip(views, sizes, strict=True)]
    )
    return View.of(tf.gather(tf.concat(rows, 1), chosen, axis=1))


def _index(call: Call, *, is_nd: bool) -> tuple[Array, ...]:
    if call.get("batch_dims") or call.get("reduction", "none") != "none":
        raise InvalidInput("it has batch_dims or a reduction")
    if is_nd:
        return tuple(np.moveaxis(call[1].values, -1, 0))
    index = list(np.indices(call[1].shape))
    index[call.get("axis", 0)] = call[1].values
    return tuple(index)


def _gather_many(call: Call, *, is_nd: bool) -> View:
    return _picked(lambda old: old[_index(call, is_nd=is_nd)], call[0])


def _scatter(call: Call, *, is_nd: bool) -> View:
    def choose(old: Array, new: Array) -> Array:
        old[_index(call, is_nd=is_nd)] = new
        return old

    return _picked(choose, call[0], call[2])


def _resize(call: Call) -> View:
    """As PyTorch's `interpolate` does by default."""
    view, rule = call[0], call.get("coordinate_transformation_mode", "asymmetric")
    if call.get("mode", "nearest") != "nearest" or rule != "asymmetric":
        raise InvalidInput("only repeating the nearest sample is supported")
    scales = call.get("scales", None, 2 if call.opset > 10 else 1)
    check_size(sizes := call.get("sizes", None, 3) or np.multiply(view.shape, scales).astype(int))
    steps = (np.arange(new) * old // new for old, new in zip(view.shape, sizes, strict=True))
    return _picked(lambda positions: positions[np.ix_(*steps)], view)


def _tiled(view: View, repeats: list[int]) -> View:
    check_size([size * count for size, count in zip(view.shape, repeats, strict=True)])
    return view.like(tf.tile(view.tensor, [1, *(repeats[axis] for axis in view.order)]))


def _expand(call: Call) -> View:
    shape = np.broadcast_shapes(call[0].shape, call[1].values.tolist())
    view = call[0].with_rank(len(shape))
    return _tiled(
        view, [1 if old == new else new for old, new in zip(view.shape, shape, strict=True)]
    )


def _pad(call: Call) -> View:
    view, mode = call[0], call.get("mode", "constant")
    pads = np.reshape(call.get("pads", None, 1), (2, -1)).T.tolist()
    fill, tensor = np.ravel(call.get("value", 0, 2))[0], view.tensor
    for axis, (before, after) in zip(call.get("axes", range(view.rank), 3), pads, strict=True):
        check_size(
            [*view.shape, 1 + abs(before) // view.shape[axis] + abs(after) // view.shape[axis]]
        )
        positions, at = np.arange(view.shape[axis]), view.axis(axis)
        positions = positions[max(-before, 0) : len(positions) + min(after, 0)]
        grown = max(before, 0), max(after, 0)
        if mode != "constant":
            positions, grown = np.pad(positions, grown, mode), (0, 0)
        if not np.array_equal(positions, np.arange(view.shape[axis])):
            tensor = tf.gather(tensor, positions, axis=at)
        if any(grown):
            widths = [grown if each == at else (0, 0) for each in range(view.rank + 1)]
            tensor = tf.pad(tensor, widths, constant_values=tf.cast(fill, tensor.dtype))
    return view.like(tensor)


def _constant(call: Call) -> View:
    ((name, value),) = call.attributes.items()
    return View.constant(text_to_array(value) if name == "value" else value)


def _constant_of_shape(call: Call) -> View:
    check_size(shape := call[0].values.tolist())
    value = text_to_array(call.get("value")) if call.get("value") else np.zeros(1, np.float32)
    return View.constant(np.full(shape, value.item(), value.dtype))


def _range(call: Call) -> View:
    start, stop, step = (view.values.item() for view in call.given)
    check_size([(stop - start) / step])
    return View.constant(np.arange(start, stop, step).astype(call[0].values.dtype))


def _trilu(call: Call) -> View:
    keep = (np.triu if call.get("upper", 1) else np.tril)(
        np.ones(call[0].shape[-2:], bool), call.get("k", 0, 1)
    )
    return elementwise(lambda x, k: tf.where(k, x, tf.zeros_like(x)), call[0], View.constant(keep))


def _cast(call: Call) -> View:
    """Every float is a float32 here."""
    kinds = {tf.float32: (1, 10, 11, 16), tf.int32: (2, 3, 4, 5, 6), tf.int64: (7,), tf.bool: (9,)}
    if not (
        dtype := next((kind for kind, codes in kinds.items() if call.get("to") in codes), None)
    ):
        raise InvalidInput(f"it casts to data type {call.get('to')}")
    return call[0].like(tf.cast(call[0].tensor, dtype))


OPERATORS: dict[str, Callable[[Call], Any]] = {
    "Cast": _cast,
    "CastLike": lambda call: call[0].like(tf.cast(call[0].tensor, call[1].tensor.dtype)),
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Dropout": lambda call: call[0],
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherElements": partial(_gather_many, is_nd=False),
    "GatherND": partial(_gather_many, is_nd=True),
    "Identity": lambda call: call[0],
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "ScatterElements": partial(_scatter, is_nd=False),
    "ScatterND": partial(_scatter, is_nd=True),
    "Shape": lambda call: View.constant(
        np.array(call[0].shape[call.get("start", 0) : call.get("end")], np.int64)
    ),
    "Size": lambda call: View.constant(math.prod(call[0].shape)),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": lambda call: _tiled(call[0], call[1].values.tolist()),
    "Transpose": _transpose,
    "Trilu": _trilu,
    "Unsqueeze": _unsqueeze,
    "Upsample": _resize,
}
