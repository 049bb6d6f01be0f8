"""A client of TensorFlow Serving's Predict that does not import TensorFlow."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from iqduel.card import Card
from iqduel.errors import NotFound
from iqduel.frames import Array
from iqduel.model_names import how_to_serve
from iqduel.rpc.connection import Connection
from iqduel.v1.serving_pb2 import ModelSpec, PredictRequest, PredictResponse, Tensor

PREDICT = "/tensorflow.serving.PredictionService/Predict"
MAX_ROWS = 256
_DT_FLOAT = 1
_LOADING_S = 6.0
"""TensorFlow Serving polls the store every two seconds, and then has to load what is new."""

T = TypeVar("T")


class NotLoaded(NotFound):
    """From TensorFlow Serving, which cannot tell a new model from one that does not exist."""


def once_loaded(attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + _LOADING_S
    while True:
        try:
            return attempt()
        except NotLoaded:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


class PredictClient:
    """Makes one attempt at each call: retrying is for the outermost caller."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._predict = connection.channel.unary_unary(
            PREDICT, PredictRequest.SerializeToString, PredictResponse.FromString
        )

    def card(self, model: str, version: int | None, timeout_s: float) -> tuple[int, Card]:
        """The number and card of that version, or of the current one."""
        request = _request(model, version, "card", "rows", np.zeros(1))
        response = self._call(request, timeout_s)
        card = Card.from_json(response.outputs["card"].string_val[0])
        return response.model_spec.version.value, card

    def seen(self, model: str, version: int, keys: Array, timeout_s: float) -> Array:
        """Which of up to `MAX_ROWS` fingerprints are of frames that training or calibration saw."""
        words = keys[:, None] >> np.array([0, 16, 32, 48]) & 0xFFFF
        response = self._call(_request(model, version, "seen", "words", words), timeout_s)
        return _decode(response.outputs["seen"]) > 0

    def logits(
        self, model: str, version: int | None, iq: Array, timeout_s: float
    ) -> tuple[int, Array]:
        """The version that answered, and its logits for up to `MAX_ROWS` frames.

        Check their length first: the real server does not.
        """
        response = self._call(logits_request(model, version, iq), timeout_s)
        return response.model_spec.version.value, decode_logits(response)

    def _call(self, request: PredictRequest, timeout_s: float) -> PredictResponse:
        try:
            return self._connection.call(self._predict, request, timeout_s)
        except NotFound as error:
            if "Servable not found" not in str(error):  # The real server says no more.
                raise
            name, number = request.model_spec.name, request.model_spec.version.value
            if not number:
                raise NotLoaded(f"the classifier serves no model named {name!r}") from None
            hint = f"if the store has it, {how_to_serve(name, number)}"
            raise NotLoaded(f"{name}@{number} is not being served; {hint}") from None


def logits_request(model: str, version: int | None, iq: Array) -> PredictRequest:
    request = _request(model, version, "serving_default", "iq", iq)
    request.output_filter.append("logits")
    return request


def decode_logits(response: PredictResponse) -> Array:
    return _decode(response.outputs["logits"])


def _decode(tensor: Tensor) -> Array:
    content = tensor.tensor_content
    values = np.frombuffer(content, "<f4") if content else np.array(tensor.float_val, np.float32)
    return values.reshape([dimension.size for dimension in tensor.tensor_shape.dim])


def _request(
    model: str, version: int | None, signature: str, key: str, values: Array
) -> PredictRequest:
    request = PredictRequest(model_spec=ModelSpec(name=model, signature_name=signature))
    if version is not None:
        request.model_spec.version.value = version
    tensor = request.inputs[key]
    tensor.dtype = _DT_FLOAT
    tensor.tensor_content = values.astype("<f4", copy=False).tobytes()
    for size in values.shape:
        tensor.tensor_shape.dim.add(size=size)
    return request
