"""One exported version, run as TensorFlow Serving runs it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from iqduel.errors import InvalidInput, WrongSignature
from iqduel.frames import Array
from iqduel_services.steps import Stepwise

MAX_BATCH_ROWS = 256


class Servable:
    """A v1 session refuses the same exports as the real server. Safe across threads."""

    def __init__(self, folder: Path) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
        self.signatures = graph.signature_def

    def rows(self, signature: str, inputs: Mapping[str, TensorProto]) -> Array:
        """The request's one input, checked so that it cannot fail a batch shared with others."""
        if signature not in self.signatures or not self.signatures[signature].inputs:
            raise WrongSignature(
                f"unknown signature {signature[:80]!r}; choose serving_default, card or seen"
            )
        ((key, expected),) = self.signatures[signature].inputs.items()
        if list(inputs) != [key]:
            raise InvalidInput(f"expected the one input {key!r}; got {sorted(inputs)}")
        tensor = inputs[key]
        if tensor.dtype != expected.dtype:
            raise InvalidInput(f"{key} must be float32 (DT_FLOAT); got data type {tensor.dtype}")
        shape = [dimension.size for dimension in tensor.tensor_shape.dim]
        row_shape = [dimension.size for dimension in expected.tensor_shape.dim][1:]
        if not shape or shape[1:] != row_shape:
            wanted = ", ".join(map(str, ["rows", *row_shape]))
            raise InvalidInput(f"{key} must have shape [{wanted}]; got {shape}")
        if not 1 <= shape[0] <= MAX_BATCH_ROWS:
            raise InvalidInput(f"a request holds 1 to {MAX_BATCH_ROWS} rows; got {shape[0]}")
        try:
            if content := tensor.tensor_content:
                return np.frombuffer(content, "<f4").reshape(shape)
            return np.asarray(tf.make_ndarray(tensor))
        except ValueError:
            raise InvalidInput(f"the values of {key} do not fill its shape, {shape}") from None

    def run(self, signature: str, rows: list[Array]) -> Stepwise[list[tuple[Array, ...]]]:
        """For each row, its outputs in the order of their names."""
        yield
        definition = self.signatures[signature]
        (source,) = definition.inputs.values()
        fetches = [definition.outputs[key].name for key in sorted(definition.outputs)]
        return list(zip(*self._session.run(fetches, {source.name: np.array(rows)}), strict=True))
