"""Predict, GetModelMetadata and GetModelStatus, through TensorFlow Serving's own stubs."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import grpc
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis import (
    model_service_pb2,
    model_service_pb2_grpc,
    prediction_service_pb2,
    prediction_service_pb2_grpc,
)
from tensorflow_serving.apis.get_model_metadata_pb2 import (
    GetModelMetadataRequest,
    GetModelMetadataResponse,
    SignatureDefMap,
)
from tensorflow_serving.apis.get_model_status_pb2 import (
    GetModelStatusRequest,
    GetModelStatusResponse,
    ModelVersionStatus,
)
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from iqduel.errors import InvalidInput, NotFound
from iqduel.frames import Array
from iqduel_services.models.store import Store
from iqduel_services.models.version import Version
from iqduel_services.serving.calls import Calls, Context
from iqduel_services.serving.catalog import Catalog
from iqduel_services.serving.servable import Servable
from iqduel_services.serving.work import Work, WorkQueue

T = TypeVar("T")

_BATCH_ROWS = 64
_ROW_COST, _BYTES_A_COST = 2, 2048
"""A pass is cheap beside its bytes, which a waiting call holds twice over."""


class ClassifierServicer(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self, store: Store, queue: WorkQueue) -> None:
        self._store = store
        self._queue = queue
        self._calls = Calls("classifier")
        self._catalog = Catalog(store, lambda version: Servable(version.folder))

    def add_to(self, server: grpc.aio.Server) -> list[str]:
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self, server)
        return [
            service.full_name
            for module in (prediction_service_pb2, model_service_pb2)
            for service in module.DESCRIPTOR.services_by_name.values()
        ]

    async def Predict(self, request: PredictRequest, context: Context) -> PredictResponse:
        async with self._calls.answering("Predict", context):
            return await self._following(self._predict, request)

    async def GetModelMetadata(
        self, request: GetModelMetadataRequest, context: Context
    ) -> GetModelMetadataResponse:
        async with self._calls.answering("GetModelMetadata", context):
            if set(request.metadata_field) != {"signature_def"}:
                raise InvalidInput('metadata_field must be ["signature_def"]')
            return await self._following(self._metadata, request)

    async def GetModelStatus(
        self, request: GetModelStatusRequest, context: Context
    ) -> GetModelStatusResponse:
        async with self._calls.answering("GetModelStatus", context):
            return await self._following(self._status, request)

    async def _following(
        self, answer: Callable[[Any, list[Version]], Awaitable[T]], request: Any
    ) -> T:
        """`answer` gets the served versions that the request allows, the current one first."""
        spec = request.model_spec
        if spec.HasField("version_label"):
            raise InvalidInput(f"unknown version label {spec.version_label!r}; there are none")
        if "@" in spec.name or (spec.HasField("version") and not 0 < spec.version.value < 10**15):
            raise NotFound("no such model or version; here the version has a field of its own")
        model = f"{spec.name}@{spec.version.value}" if spec.HasField("version") else spec.name
        return await self._catalog.following(
            [model], lambda: answer(request, self._store.matching(model))
        )

    async def _predict(self, request: PredictRequest, versions: list[Version]) -> PredictResponse:
        servable = await self._catalog.get(versions[0])
        signature = request.model_spec.signature_name or "serving_default"
        rows = servable.rows(signature, request.inputs)
        outputs = servable.signatures[signature].outputs
        if unknown := set(request.output_filter) - set(outputs):
            raise InvalidInput(f"unknown output {min(unknown)!r}; choose from {sorted(outputs)}")

        cost = _ROW_COST + rows[0].nbytes / _BYTES_A_COST
        work: Work[Array, tuple[Array, ...]] = Work(
            (servable, signature), lambda rows, _: servable.run(signature, rows), _BATCH_ROWS, cost
        )
        results = await self._queue.run(work, rows)
        columns = dict(zip(sorted(outputs), zip(*results, strict=True), strict=True))
        return PredictResponse(
            model_spec=_spec(versions[0], signature),
            outputs={key: _tensor(columns[key]) for key in request.output_filter or outputs},
        )

    async def _metadata(self, _request: Any, versions: list[Version]) -> GetModelMetadataResponse:
        servable = await self._catalog.get(versions[0])
        response = GetModelMetadataResponse(model_spec=_spec(versions[0]))
        response.metadata["signature_def"].Pack(SignatureDefMap(signature_def=servable.signatures))
        return response

    async def _status(self, _request: Any, versions: list[Version]) -> GetModelStatusResponse:
        response = GetModelStatusResponse()
        for version in versions:
            await self._catalog.get(version)
            state = ModelVersionStatus.AVAILABLE
            response.model_version_status.add(version=version.number, state=state, status={})
        return response


def _spec(version: Version, signature: str = "") -> ModelSpec:
    return ModelSpec(name=version.name, version={"value": version.number}, signature_name=signature)


def _tensor(rows: tuple[Array, ...]) -> TensorProto:
    """In the typed lists, which is how the real server answers by default."""
    if isinstance(rows[0], bytes):
        return tf.make_tensor_proto(list(rows))
    values = np.array(rows)
    shape = {"dim": [{"size": size} for size in values.shape]}
    return TensorProto(dtype="DT_FLOAT", tensor_shape=shape, float_val=values.ravel().tolist())
