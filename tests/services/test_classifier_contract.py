"""What callers may assume of the classifier, checked with TensorFlow Serving's own stubs.

Set IQDUEL_CONTRACT_ADDRESS to run these against any server that has the bundled models.
"""

import os

import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata
from tensorflow_serving.apis import get_model_status_pb2 as status
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import iqduel
from iqduel.frames import to_iq

MODEL = {"name": "fixed-cnn"}
ONE = np.ones((1, 128, 2), np.float32)


@pytest.fixture(scope="module")
def address(request):
    return (
        os.environ.get("IQDUEL_CONTRACT_ADDRESS")
        or request.getfixturevalue("stack").addresses["classifier"]
    )


@pytest.fixture(scope="module")
def channel(address):
    with grpc.insecure_channel(address) as opened:
        yield opened


def predict(channel, spec=MODEL, inputs=None, **fields):
    tensors = {key: tf.make_tensor_proto(value) for key, value in (inputs or {"iq": ONE}).items()}
    return PredictionServiceStub(channel).Predict(
        PredictRequest(model_spec=spec, inputs=tensors, **fields), 60
    )


def test_our_client_and_the_official_stubs_agree(address, channel, fixed):
    response = predict(channel, inputs={"iq": to_iq(fixed.samples)})
    with iqduel.connect(classifier=address) as duel:
        ours = duel.classify(fixed, "fixed-cnn")
        assert response.model_spec.version.value == duel.version("fixed-cnn")
    assert tf.make_ndarray(response.outputs["probabilities"]) == pytest.approx(
        ours.probabilities, abs=1e-4
    )
    assert np.mean(ours.labels == fixed.labels) > 0.8


def test_the_output_filter(channel):
    assert list(predict(channel, output_filter=["logits"]).outputs) == ["logits"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"spec": None}, StatusCode.INVALID_ARGUMENT),
        ({"spec": {"name": ""}}, StatusCode.INVALID_ARGUMENT),
        ({"spec": MODEL | {"version_label": "stable"}}, StatusCode.INVALID_ARGUMENT),
        ({"spec": {"name": "absent"}}, StatusCode.NOT_FOUND),
        ({"spec": MODEL | {"version": {"value": 999}}}, StatusCode.NOT_FOUND),
        ({"spec": MODEL | {"signature_name": "absent"}}, StatusCode.FAILED_PRECONDITION),
        ({"inputs": {"x": ONE}}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": {"iq": ONE, "x": ONE}}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": {"iq": ONE.astype(float)}}, StatusCode.INVALID_ARGUMENT),
        ({"inputs": {"iq": ONE.repeat(257, axis=0)}}, StatusCode.INVALID_ARGUMENT),
        ({"output_filter": ["absent"]}, StatusCode.INVALID_ARGUMENT),
    ],
)
def test_refusals(channel, arguments, code):
    with pytest.raises(grpc.RpcError) as refusal:
        predict(channel, **arguments)
    assert refusal.value.code() == code


def test_metadata_gives_every_signature_a_batch_dimension(channel):
    request = metadata.GetModelMetadataRequest(model_spec=MODEL, metadata_field=["signature_def"])
    signatures = metadata.SignatureDefMap()
    PredictionServiceStub(channel).GetModelMetadata(request, 60).metadata["signature_def"].Unpack(
        signatures
    )
    for name in ("serving_default", "card", "seen"):
        signature = signatures.signature_def[name]
        tensors = [*signature.inputs.values(), *signature.outputs.values()]
        assert {tensor.tensor_shape.dim[0].size for tensor in tensors} == {-1}


def test_status(channel):
    response = ModelServiceStub(channel).GetModelStatus(
        status.GetModelStatusRequest(model_spec=MODEL), 60
    )
    assert status.ModelVersionStatus.AVAILABLE in [
        version.state for version in response.model_version_status
    ]
