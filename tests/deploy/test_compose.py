"""The compose stack with the embedded classifier. `docker compose build` makes its image."""

import os
import subprocess
import uuid
from contextlib import contextmanager

import docker
import numpy as np
import pytest

import iqduel
from support import ROOT, eventually, free_port, make_certificates

SERVICES = ("classifier", "perturbation", "guard")


@pytest.fixture(scope="module")
def engine():
    if not os.environ.get("IQDUEL_TEST_COMPOSE"):
        pytest.skip(
            "IQDUEL_TEST_COMPOSE is unset; these need Docker, Compose v2 and the built image"
        )
    return docker.from_env()


@contextmanager
def composed(engine, *overrides, **variables):
    """Yields a function from a service's name to its running containers."""
    project = f"iqduel-test-{uuid.uuid4().hex[:8]}"
    files = [
        "docker-compose.yml",
        *(f"deploy/compose.{name}.yml" for name in ("embedded", *overrides)),
    ]
    command = ["docker", "compose", "-p", project, *(f"--file={file}" for file in files)]
    ports = {f"IQDUEL_{name.upper()}_PORT": str(free_port()) for name in SERVICES}
    ports |= {f"IQDUEL_{name.upper()}_PORTS": "0" for name in SERVICES}
    options = {"cwd": ROOT, "env": os.environ | ports | variables, "check": True, "timeout": 400}

    def containers(service):
        labels = [f"com.docker.compose.project={project}", f"com.docker.compose.service={service}"]
        return engine.containers.list(filters={"label": labels})

    try:
        subprocess.run([*command, "up", "--no-build", "--wait"], **options)  # noqa: PLW1510
        yield containers
    finally:
        subprocess.run([*command, "down", "--volumes"], **options)  # noqa: PLW1510


def connect(containers, **options):
    def published(service):
        bindings = [
            b for c in containers(service) for found in c.ports.values() for b in found or ()
        ]
        assert {binding["HostIp"] for binding in bindings} == {"127.0.0.1"}
        return ",".join(f"127.0.0.1:{binding['HostPort']}" for binding in bindings)

    return iqduel.connect(*map(published, SERVICES), **options)


def test_replicas_serve_without_root_and_outlive_faults(engine, hop):
    with composed(engine, "replicas") as containers, connect(containers) as duel:
        for container in (c for service in SERVICES for c in containers(service)):
            assert container.health == "healthy"
            assert container.exec_run("id -u").output.strip() == b"10001"
        sent = duel.perturb(hop, "hop-cldnn", attack="pgd").samples
        labels = duel.screen(sent, "hop-cldnn").labels
        assert np.mean(labels == hop.labels) > 0.7

        first, _second = containers("guard")
        first.stop()
        assert first.wait()["StatusCode"] == 0
        assert np.array_equal(duel.screen(sent, "hop-cldnn").labels, labels)

        (classifier,) = containers("classifier")
        classifier.kill()
        with pytest.raises(iqduel.Unavailable):
            duel.screen(sent, "hop-cldnn")
        classifier.start()
        eventually(lambda: containers("classifier")[0].health == "healthy", 120)
        assert np.array_equal(duel.screen(sent, "hop-cldnn").labels, labels)


def test_tls(engine, tmp_path, fixed):
    make_certificates(tmp_path)
    tmp_path.chmod(0o755)
    tls = iqduel.Tls(tmp_path / "ca.pem", tmp_path / "client.pem", tmp_path / "client.key")
    with composed(engine, "tls", IQDUEL_TLS_DIR=str(tmp_path)) as containers:
        with connect(containers, tls=tls) as duel:
            assert len(duel.screen(fixed, "fixed-cnn").labels) == len(fixed)
        with connect(containers, tls=iqduel.Tls(tls.ca)) as duel, pytest.raises(iqduel.Unavailable):
            duel.classify(fixed, "fixed-cnn")
