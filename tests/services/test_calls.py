"""Bad input, large input and streams, on each service."""

import base64
import json
import shutil
import subprocess
import threading
import urllib.request
from dataclasses import replace

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import iqduel
from iqduel.v1.frame_pb2 import IqFrame
from iqduel.v1.guard_pb2 import ScreenRequest
from iqduel.v1.guard_pb2_grpc import GuardServiceStub

MODEL = "fixed-cnn"


@pytest.fixture(params=["classify", "perturb", "screen"])
def call(request, duel):
    options = {"attack": "fgsm"} if request.param == "perturb" else {}
    return lambda frames, model=MODEL, **more: getattr(duel, request.param)(
        frames, model, **options, **more
    )


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (0, "zero"), (1e35, "peak")]
)
def test_a_bad_frame_is_named_and_its_neighbours_are_served(call, fixed, value, cause):
    samples = np.tile(fixed.samples, (4, 1))
    samples[300] = value
    with pytest.raises(iqduel.BadFrame, match=f"frame 300: .*{cause}"):
        call(samples)
    result = call(samples, strict=False)
    assert list(result.errors) == [300] and result.labels[300] == ""
    assert np.array_equal(result.labels[301:], result.labels[13:96])


def test_the_guard_rejects_a_bad_frame(duel):
    screened = duel.screen(np.full((1, 128), np.nan, complex), MODEL, strict=False)
    assert screened.verdicts.tolist() == ["rejected"] and not screened.samples.any()


def test_refusals(call, fixed, hop):
    with pytest.raises(iqduel.BadFrame, match="2000 samples, and the model takes 128"):
        call(hop.samples)
    with pytest.raises(iqduel.InvalidInput, match="no frames"):
        call(fixed[:0])
    with pytest.raises(iqduel.InvalidInput, match="complex array"):
        call(np.ones((3, 128)))
    with pytest.raises(iqduel.NotFound, match=r"unknown model '\.\./x'; choose from .*fixed-cnn"):
        call(fixed, "../x")


def test_a_whole_band_model_refuses_another_sample_rate(call, fixed, hop):
    with pytest.raises(iqduel.InvalidInput, match=r"80000 S/s, .* at 40000 S/s"):
        call(replace(hop[:2], sample_rate_hz=80e3), "hop-cldnn")
    for frames, model, rate in ((hop, "hop-cldnn", 40_001), (fixed, MODEL, 2.4e6)):
        assert not call(replace(frames[:2], sample_rate_hz=rate), model).errors


def test_more_frames_than_one_message_holds(call, hop):
    labels = call(np.tile(hop.samples, (10, 1)), "hop-cldnn").labels
    assert np.mean(labels.reshape(10, -1) == labels[:64]) > 0.99


@pytest.mark.parametrize(
    ("payload", "code"),
    [
        (ScreenRequest(model=MODEL).SerializeToString(), "INVALID_ARGUMENT"),
        (
            ScreenRequest(model=MODEL, frames=[IqFrame()], false_alarm=np.nan).SerializeToString(),
            "INVALID_ARGUMENT",
        ),
        (
            ScreenRequest(model=MODEL, frames=[IqFrame()] * 1025).SerializeToString(),
            "RESOURCE_EXHAUSTED",
        ),
        (bytes(33 << 20), "RESOURCE_EXHAUSTED"),
        (b"\xff\xff\xff", "INVALID_ARGUMENT"),
    ],
    ids=["empty", "nan", "too many", "too large", "malformed"],
)
def test_a_bad_request_gets_a_status_and_the_server_carries_on(duel, fixed, payload, code):
    with pytest.raises(grpc.RpcError) as refusal:
        duel.connections["guard"].channel.unary_unary("/iqduel.v1.GuardService/Screen")(payload, 30)
    assert refusal.value.code().name == code
    assert len(duel.screen(fixed[:1], MODEL).labels) == 1


def test_a_plain_stub_gets_clean_samples_back_with_stream_wide_ids(duel, fixed):
    frame = IqFrame(samples=fixed.samples[3].tobytes())
    requests = [ScreenRequest(model=MODEL, frames=[frame] * 2, false_alarm=0.01)] * 3
    responses = GuardServiceStub(duel.connections["guard"].channel).ScreenStream(iter(requests), 60)
    results = [result.frame for response in responses for result in response.results]
    assert [(r.id, r.samples) for r in results] == [(i, frame.samples) for i in range(6)]


def test_a_stream_gives_what_one_call_gives(duel, fixed):
    blocks = [fixed[start : start + 7] for start in range(0, len(fixed), 7)]
    streamed = np.concatenate(
        [r.samples for r in duel.perturb_stream(blocks, MODEL, attack="noise")]
    )
    assert np.allclose(streamed, duel.perturb(fixed, MODEL, attack="noise").samples, atol=1e-5)


def test_a_stream_answers_before_its_source_goes_on(duel, fixed):
    answered = threading.Event()

    def source():
        yield fixed[:2]
        assert answered.wait(30)
        raise ValueError("the radio failed")

    stream = duel.screen_stream(source(), MODEL)
    assert len(next(stream).verdicts) == 2
    answered.set()
    with pytest.raises(ValueError, match="the radio failed"):
        next(stream)


def test_a_call_and_a_stream_that_take_too_long_say_so(stack, hop):
    slow = {"attack": "cw", "steps": 1000, "search_steps": 20}
    with stack.connect(timeout_s=0.5) as hurried:
        with pytest.raises(iqduel.DeadlineExceeded):
            hurried.perturb(hop[:1], "hop-cldnn", **slow)
        with pytest.raises(iqduel.DeadlineExceeded):
            next(hurried.perturb_stream([hop[:1]], "hop-cldnn", **slow))


def test_health_and_metrics(stack, duel, fixed):
    for connection in duel.connections.values():
        answer = health_pb2_grpc.HealthStub(connection.channel).Check(
            health_pb2.HealthCheckRequest(), 10
        )
        assert answer.status == answer.SERVING

    def screened():
        lines = urllib.request.urlopen(stack.metrics_url).read().decode().splitlines()
        return sum(
            float(line.split()[-1]) for line in lines if line.startswith("iqduel_verdicts_total")
        )

    before = screened()
    duel.screen(fixed, MODEL)
    assert screened() - before == len(fixed)


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_works_through_reflection(stack, fixed):
    def ask(service, method, request):
        command = [
            "grpcurl",
            "-plaintext",
            "-d",
            json.dumps(request),
            stack.addresses[service],
            method,
        ]
        return json.loads(subprocess.check_output(command))

    samples = base64.b64encode(fixed.samples[3].tobytes()).decode()
    request = {"model": MODEL, "frames": [{"samples": samples}]}
    assert (
        ask("guard", "iqduel.v1.GuardService/Screen", request)["results"][0]["best_guess"] == "BPSK"
    )
    assert (
        ask("perturbation", "iqduel.v1.PerturbationService/Perturb", request)["results"][0][
            "psr_db"
        ]
        <= -10
    )
    tensor = {
        "dtype": "DT_FLOAT",
        "tensor_shape": {"dim": [{"size": n} for n in (1, 128, 2)]},
        "tensor_content": samples,
    }
    request = {"model_spec": {"name": MODEL}, "inputs": {"iq": tensor}}
    answer = ask("classifier", "tensorflow.serving.PredictionService/Predict", request)
    assert np.argmax(answer["outputs"]["logits"]["float_val"]) == 3


def test_a_run_of_samples_is_cut_into_frames(duel, fixed):
    run, expected = fixed.samples.ravel(), duel.screen(fixed, "fixed-cnn").verdicts
    for blocks in (run, np.split(run, [5, 1000])):
        found = [each.verdicts for each in duel.screen_stream(blocks, "fixed-cnn")]
        assert np.array_equal(np.concatenate(found), expected)
    with pytest.warns(UserWarning, match="last 44 samples"):
        (sent,) = duel.perturb_stream(run[:300], "fixed-cnn", attack="fgsm")
    assert sent.samples.shape == (2, 128)
