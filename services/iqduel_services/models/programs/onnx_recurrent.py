"""ONNX's LSTM, GRU and RNN."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from iqduel.errors import InvalidInput
from iqduel_services.models.programs.views import Call, View, batch_alike

_ACTIVATIONS = {
    "Sigmoid": tf.sigmoid,
    "Tanh": tf.tanh,
    "Relu": tf.nn.relu,
    "HardSigmoid": lambda x: tf.clip_by_value(0.2 * x + 0.5, 0, 1),
}
_USUAL = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_MAX_UNROLLED_STEPS = 32


class _Cell(NamedTuple):
    """One direction's. Weights are `[inputs, gates * units]`."""

    kernel: tf.Tensor
    recurrent: tf.Tensor
    bias: tf.Tensor
    recurrent_bias: tf.Tensor
    activations: list[str]
    resets_late: bool

    def project(self, steps: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        rows = tf.reshape(steps, (-1, steps.shape[2])) @ self.kernel
        return tf.reshape(tf.nn.bias_add(rows, bias), (steps.shape[0], -1, self.kernel.shape[1]))


States = tuple[tf.Tensor, ...]


def _scan(step: Callable[[Any, Any], Any], given: Any, state: Any) -> Any:
    """`tf.scan`, written out if it is short: a loop's bookkeeping costs more than a small step."""
    if tf.nest.flatten(given)[0].shape[0] > _MAX_UNROLLED_STEPS:
        return tf.scan(step, given, state)
    states = []
    for parts in zip(*map(tf.unstack, tf.nest.flatten(given)), strict=True):
        states.append(state := step(state, tf.nest.pack_sequence_as(given, parts)))
    return tf.nest.map_structure(lambda *each: tf.stack(each), *states)


def _lstm(cell: _Cell, steps: tf.Tensor, start: States) -> States:
    """ONNX orders the gates input, output, forget, cell."""
    bias = cell.bias + cell.recurrent_bias
    if cell.activations == _USUAL["LSTM"]:  # One operation. That of V2 has a wrong gradient.
        weights = tf.concat([cell.kernel, cell.recurrent], 0), bias
        kernel, bias = (
            tf.concat([tf.split(x, 4, -1)[i] for i in (0, 3, 2, 1)], -1) for x in weights
        )
        peepholes = dict.fromkeys(("wci", "wcf", "wco"), tf.zeros(cell.recurrent.shape[0]))
        found = tf.raw_ops.BlockLSTM(
            seq_len_max=steps.shape[0], x=steps, h_prev=start[0], cs_prev=start[1],
            w=kernel, b=bias, forget_bias=0, cell_clip=-1, **peepholes,
        )  # fmt: skip
        return found.h, found.cs
    gate, squash, output = (_ACTIVATIONS[name] for name in cell.activations)

    def step(state: States, given: tf.Tensor) -> States:
        i, o, f, c = tf.split(given + state[0] @ cell.recurrent, 4, 1)
        memory = gate(f) * state[1] + gate(i) * squash(c)
        return gate(o) * output(memory), memory

    return _scan(step, cell.project(steps, bias), start)


def _gru(cell: _Cell, steps: tf.Tensor, start: States) -> States:
    gate, squash = (_ACTIVATIONS[name] for name in cell.activations)
    sizes = [2 * cell.recurrent.shape[0], cell.recurrent.shape[0]]
    (gating, own), (gating_bias, own_bias) = (tf.split(x, sizes, -1) for x in cell[1:4:2])
    bias = cell.bias + tf.concat([gating_bias, own_bias * (not cell.resets_late)], 0)

    def step(hidden: tf.Tensor, given: list[tf.Tensor]) -> tf.Tensor:
        keep, reset = tf.split(gate(given[0] + hidden @ gating), 2, 1)
        fed = (
            reset * tf.nn.bias_add(hidden @ own, own_bias)
            if cell.resets_late
            else (reset * hidden) @ own
        )
        fresh = squash(given[1] + fed)
        return fresh + keep * (hidden - fresh)

    return (_scan(step, tf.split(cell.project(steps, bias), sizes, 2), start[0]),)


def _rnn(cell: _Cell, steps: tf.Tensor, start: States) -> States:
    squash, given = (
        _ACTIVATIONS[cell.activations[0]],
        cell.project(steps, cell.bias + cell.recurrent_bias),
    )
    return (_scan(lambda hidden, x: squash(x + hidden @ cell.recurrent), given, start[0]),)


def _recurrent(
    kind: str, run: Callable[[_Cell, tf.Tensor, States], States], call: Call
) -> list[View]:
    (length, batch, _), (directions, _, units) = call[0].shape, call[2].shape
    names = call.get("activations", _USUAL[kind] * directions)
    _check(call, length, set(names))
    zeros = View.constant(np.zeros((directions, batch, units)))
    states = [call.optional(position) or zeros for position in (5, 6)[: 1 + (kind == "LSTM")]]
    tensors = batch_alike([view.arranged() for view in (call[0], *states)])
    steps, *starts = (
        tf.reshape(tf.transpose(x, (1, 0, 2, 3)), (x.shape[1], -1, x.shape[3])) for x in tensors
    )
    kernels, recurrents = (call[position].shared((0, 2, 1)) for position in (1, 2))
    biases = call[3].shared() if call.optional(3) else tf.zeros((directions, 2 * kernels.shape[2]))

    outputs = []
    for way in range(directions):
        own = names[way * len(_USUAL[kind]) :][: len(_USUAL[kind])]
        cell = _Cell(
            kernels[way],
            recurrents[way],
            biases[way, : kernels.shape[2]],
            biases[way, kernels.shape[2] :],
            own,
            bool(call.get("linear_before_reset")),
        )
        is_backward = way == 1 or call.get("direction") == "reverse"
        found = run(
            cell, tf.reverse(steps, [0]) if is_backward else steps, tuple(x[way] for x in starts)
        )
        outputs.append(
            [tf.reverse(found[0], [0]) if is_backward else found[0], *(x[-1] for x in found)]
        )
    sequence, *last = (tf.stack(each, axis=-2) for each in zip(*outputs, strict=True))
    sequence = tf.transpose(
        tf.reshape(sequence, (length, -1, batch, directions, units)), (1, 0, 2, 3, 4)
    )
    finals = (View(tf.reshape(x, (-1, batch, directions, units)), (1, 0, 2)) for x in last)
    return [View(sequence, (0, 2, 1, 3)), *finals]


def _check(call: Call, length: int, activations: set[str]) -> None:
    lengths = call.optional(4)
    unsupported = {
        "sequences of several lengths": lengths and (lengths.values != length).any(),
        "peepholes": call.optional(7) and call[7].values.any(),
        "such activations": activations - _ACTIVATIONS.keys(),
        **{f"the attribute {name}": call.get(name) for name in ("layout", "clip", "input_forget")},
    }
    if lacking := next((what for what, is_used in unsupported.items() if is_used), None):
        raise InvalidInput(f"it has {lacking}, which iqduel does not support")


OPERATORS: dict[str, Callable[[Call], Any]] = {
    name: partial(_recurrent, name, run)
    for name, run in (("GRU", _gru), ("LSTM", _lstm), ("RNN", _rnn))
}
