"""The manifests, applied to a real API server on loopback. It runs no pods."""

import json
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from typer.main import get_command

from iqduel.cli.main import build
from support import ROOT, eventually, free_port, make_certificates

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("etcd", "kube-apiserver", "kubectl"))),
    reason="etcd, kube-apiserver and kubectl are not all installed",
)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """In a namespace that enforces the `restricted` level, and warns of it."""
    make_certificates(folder := tmp_path_factory.mktemp("cluster"))
    (folder / "tokens").write_text(f"{(token := secrets.token_hex())},admin,1,system:masters")
    database, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port = free_port()
    etcd = [
        "etcd", f"--listen-client-urls={database}", f"--advertise-client-urls={database}",
        f"--listen-peer-urls={peers}", "--unsafe-no-fsync",
    ]  # fmt: skip
    server = [
        "kube-apiserver", f"--etcd-servers={database}", "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1", f"--secure-port={port}", "--endpoint-reconciler-type=none",
        "--tls-cert-file=server.pem", "--tls-private-key-file=server.key",
        "--token-auth-file=tokens", "--service-account-issuer=test",
        "--service-account-key-file=server.pem", "--service-account-signing-key-file=server.key",
    ]  # fmt: skip
    client = [
        "kubectl", "--kubeconfig=/dev/null", f"--server=https://127.0.0.1:{port}",
        "--certificate-authority=ca.pem", f"--token={token}", "--cache-dir=cache",
    ]  # fmt: skip

    def run(*arguments):
        command = [*client, *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    with ExitStack() as running, (folder / "log").open("w") as log:
        for command in (etcd, server):
            running.callback(
                running.enter_context(subprocess.Popen(command, cwd=folder, stderr=log)).kill
            )
        eventually(lambda: not run("get", "--raw=/readyz").returncode, 40)
        levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        run("label", "namespace", "default", *levels).check_returncode()
        yield run


def test_the_namespace_warns_of_a_careless_pod(kubectl):
    assert "PodSecurity" in kubectl("create", "deployment", "careless", "--image=x").stderr


def test_the_stack_is_admitted_with_no_warning(kubectl):
    applied = kubectl("apply", "-k", ROOT / "deploy")
    assert (applied.returncode, applied.stderr) == (0, "")
    for service in ("classifier", "perturbation", "guard"):
        deployment, budget = (
            json.loads(kubectl("get", kind, f"iqduel-{service}", "-o=json").stdout)["spec"]
            for kind in ("deployment", "pdb")
        )
        assert budget["selector"] == deployment["selector"]
        pod = deployment["template"]["spec"]
        for container in (*pod["initContainers"], *pod["containers"]):
            limits, requests = container["resources"].values()
            assert limits.keys() == requests.keys() == {"cpu", "memory"}


def test_the_evaluation_job_is_admitted_and_its_command_parses(kubectl):
    applied = kubectl("apply", "-k", ROOT / "deploy/evaluation")
    assert (applied.returncode, applied.stderr) == (0, "")
    job = json.loads(kubectl("get", "job", "iqduel-evaluation", "-o=json").stdout)
    name, *arguments = job["spec"]["template"]["spec"]["containers"][0]["args"]
    assert get_command(build()).commands[name].make_context(name, arguments).params["spread"]
