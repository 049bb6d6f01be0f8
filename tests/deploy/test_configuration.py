"""The files for TensorFlow Serving and Kubernetes, checked without running either."""

import shutil
import subprocess
from itertools import permutations

import pytest
import tensorflow as tf
import yaml
from google.protobuf import message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from iqduel.rpc.connection import PORTS
from iqduel.rpc.predict import MAX_ROWS
from iqduel_services.models.version import bundled_names
from support import ROOT

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def parsed_as(file, *fields):
    """tensorflow-serving-api ships no proto for these two files, so their fields are here."""
    scalars = [
        {"name": name, "number": number, "type": kind}
        for number, (name, kind) in enumerate(
            [("value", "TYPE_INT64"), ("enable", "TYPE_BOOL"), ("path", "TYPE_STRING")], 1
        )
    ]
    parts = [
        {"name": name, "number": number, "type_name": "Part"}
        for number, name in enumerate(fields, 1)
    ]
    types = [{"name": "Part", "field": scalars}, {"name": "Config", "field": parts}]
    config = message_factory.GetMessages([FileDescriptorProto(name=file, message_type=types)])[
        "Config"
    ]
    return text_format.Parse((ROOT / "deploy/serving" / file).read_text(), config())


def test_the_batching_and_monitoring_files_parse():
    batching = parsed_as(
        "batching.config", "max_batch_size", "batch_timeout_micros", "max_enqueued_batches"
    )
    assert batching.max_batch_size.value == MAX_ROWS
    assert parsed_as("monitoring.config", "prometheus_config").prometheus_config.enable


def test_the_official_proto_parses_the_model_list(duel, store):
    models = text_format.Parse((store / "models.config").read_text(), ModelServerConfig())
    paths = {config.name: config.base_path for config in models.model_config_list.config}
    assert paths.items() >= {(name, f"/models/{name}") for name in bundled_names()}


@pytest.mark.parametrize("name", bundled_names())
def test_an_export_needs_neither_xla_nor_a_gpu_and_its_warm_up_runs(store, duel, name):
    graph = str(SavedModel.FromString((store / name / "1/saved_model.pb").read_bytes()))
    assert "MatMul" in graph and "_XlaMustCompile" not in graph and "CudnnRNN" not in graph
    (record,) = tf.data.TFRecordDataset(
        str(store / name / "1/assets.extra/tf_serving_warmup_requests")
    )
    request = PredictionLog.FromString(record.numpy()).predict_log.request
    assert (
        PredictionServiceStub(duel.connections["classifier"].channel)
        .Predict(request, 60)
        .model_spec.name
        == name
    )


def test_compose_publishes_on_loopback_only():
    published = [port for service in COMPOSE.values() for port in service.get("ports", [])]
    assert len(published) == 3 and all(port.startswith("127.0.0.1:") for port in published)


def test_compose_caps_every_log_and_ages_the_real_servers_connections():
    assert all(service["logging"]["options"]["max-size"] for service in COMPOSE.values())
    assert any("max_connection_age_ms" in flag for flag in COMPOSE["classifier"]["command"])


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="Compose is not installed")
def test_only_the_gpu_override_cares_where_it_comes(monkeypatch):
    if b"version 1." in subprocess.check_output(["docker-compose", "version"]):
        pytest.skip("Compose is older than version 2")
    monkeypatch.setenv("IQDUEL_TLS_DIR", "/tls")

    def merged(order):
        files = [f"--file=deploy/compose.{name}.yml" for name in ("gpu", *order)]
        command = ["docker-compose", "--file=docker-compose.yml", *files, "config"]
        return subprocess.check_output(command, cwd=ROOT)

    (only,) = set(map(merged, permutations(("embedded", "tls", "replicas"))))
    assert (
        yaml.safe_load(only)["services"]["classifier"]["environment"]["IQDUEL_INSECURE"] == "false"
    )


@pytest.mark.skipif(not shutil.which("kustomize"), reason="kustomize is not installed")
@pytest.mark.parametrize(("service", "port"), PORTS.items())
def test_the_kubernetes_manifests_fit_together(service, port):
    rendered = yaml.safe_load_all(subprocess.check_output(["kustomize", "build", ROOT / "deploy"]))
    objects = {(item["kind"], item["metadata"]["name"]): item for item in rendered}
    name = f"iqduel-{service}"
    pod = objects["Deployment", name]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert (
        container["readinessProbe"]["grpc"]["port"]
        == container["livenessProbe"]["grpc"]["port"]
        == port
    )
    assert container["resources"]["requests"].keys() == {"cpu", "memory"}
    for volume in pod["spec"]["volumes"]:
        config = volume.get("configMap")
        assert (
            ("ConfigMap", config["name"])
            if config
            else ("PersistentVolumeClaim", volume["persistentVolumeClaim"]["claimName"])
        ) in objects
    headless = objects["Service", name]["spec"]
    assert headless["clusterIP"] == "None" and headless["ports"][0]["port"] == port
    assert headless["selector"].items() <= pod["metadata"]["labels"].items()
    assert objects["HorizontalPodAutoscaler", name]["spec"]["scaleTargetRef"]["name"] == name
    if service == "classifier":
        assert container["args"] == COMPOSE["classifier"]["command"]
