"""Services that stop, return, or are not to be trusted."""

import gc
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest

import iqduel
from support import IQDUEL, Served, eventually, free_port, make_certificates, under_load

MODEL = "fixed-cnn"


def test_the_guard_fails_closed_and_recovers_with_its_classifier(stack, store, fixed):
    port = free_port()
    options = [f"--classifier-port={port}"]
    with (
        Served(
            store, "guard", "perturbation", env={"IQDUEL_CLASSIFIER": f"127.0.0.1:{port}"}
        ) as rest,
        Served(store, "classifier", options=options) as classifier,
        rest.connect(**classifier.addresses) as duel,
    ):
        before = duel.screen(fixed, MODEL).labels
        classifier.process.kill()
        for call in (duel.screen, duel.classify):
            with pytest.raises(
                iqduel.Unavailable, match=r"the classifier service at .* is unavailable"
            ):
                call(fixed, MODEL)
        assert duel.perturb(fixed, MODEL, attack="fgsm").succeeded.any()
        with Served(store, "classifier", options=options) as returned:
            assert returned.addresses
            assert np.array_equal(duel.screen(fixed, MODEL).labels, before)


def test_losing_a_replica_fails_no_call_and_no_stream(stack, store, duel, fixed):
    expected = duel.screen(fixed[:4], MODEL).labels.tolist()
    with Served(store, "guard", env=stack.environment) as second:
        both = f"{second.addresses['guard']},{stack.addresses['guard']}"
        with second.connect(guard=both) as client:

            def call():
                return [
                    r.labels.tolist()
                    for r in (
                        client.screen(fixed[:4], MODEL),
                        *client.screen_stream([fixed[:4]] * 9, MODEL),
                    )
                ]

            with under_load(call) as results:
                eventually(lambda: len(results) > 12)
                second.process.kill()
                eventually(lambda: len(results) > 24)
    assert all(result == [expected] * 10 for result in results)


def test_sigterm_lets_an_open_call_finish(stack, store, hop):
    with (
        Served(store, "perturbation") as served,
        served.connect() as duel,
        ThreadPoolExecutor(1) as pool,
    ):
        stream = duel.perturb_stream([hop[:1]], "hop-cldnn", attack="cw")
        assert next(stream).succeeded.all()
        stream.close()
        call = pool.submit(duel.perturb, hop[:8], "hop-cldnn", attack="cw", steps=300)
        threading.Event().wait(0.5)
        served.process.terminate()
        assert call.result().succeeded.all()
        assert served.process.wait(30) == 0


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_only_a_client_with_the_right_certificate_is_served(stack, store, tmp_path, fixed):
    make_certificates(tmp_path)
    ca = tmp_path / "ca.pem"
    options = [f"--cert={tmp_path}/server.pem", f"--key={tmp_path}/server.key", f"--client-ca={ca}"]
    known, stranger = (
        iqduel.Tls(ca, tmp_path / f"{n}.pem", tmp_path / f"{n}.key") for n in ("client", "stranger")
    )
    with Served(store, options=options) as served:
        with served.connect(tls=known) as duel:
            assert len(duel.screen(fixed, MODEL).labels) == len(fixed)
        for tls in (None, iqduel.Tls(ca), stranger):
            with served.connect(tls=tls, timeout_s=1) as duel, pytest.raises(iqduel.Unavailable):
                duel.screen(fixed, MODEL)


def test_serve_refuses_a_busy_port_and_an_open_address():
    def refusal(*options):
        done = subprocess.run(
            [*IQDUEL, "serve", "guard", *options], capture_output=True, text=True, check=False
        )
        assert done.returncode == 1 and done.stderr.count("\n") == 1
        return done.stderr

    with socket.create_server(("127.0.0.1", 0)) as holder:
        assert "the port is in use" in refusal(f"--guard-port={holder.getsockname()[1]}")
    assert "--insecure" in refusal("--host=0.0.0.0")


def test_a_service_that_was_asked_for_a_gpu_gets_one_or_stops(stack, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [*IQDUEL, "serve", "guard", "--guard-port=0", "--gpu"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert done.returncode == 1 and "a GPU was asked for" in done.stderr
    assert '"devices"' in stack.log


def test_a_repeatable_client_keeps_its_private_stack_until_it_closes(stack, store, fixed):
    with iqduel.local(store).repeatable() as duel:
        gc.collect()
        assert len(duel.classify(fixed, MODEL).labels) == len(fixed)
    with pytest.raises(iqduel.Unavailable), iqduel.connect(**duel.addresses, timeout_s=1) as late:
        late.classify(fixed, MODEL)


def test_a_private_stack_that_cannot_start_names_its_log(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(iqduel.Unavailable, match="did not start") as failure:
        iqduel.local(tmp_path / "file")
    log = Path(str(failure.value).rpartition("their log is ")[2][:-1])
    assert str(tmp_path) in log.read_text() and log.stat().st_mode & 0o777 == 0o600
    log.unlink()


def test_a_private_stack_is_its_owners_alone_and_dies_with_it(stack, store, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = f"import iqduel; d = iqduel.local({str(store)!r}); print(d.addresses['guard']); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as owner:
        address = owner.stdout.readline().strip()
        with grpc.insecure_channel(address) as channel:
            grpc.channel_ready_future(channel).result(10)
        folder = Path(address.removeprefix("unix:")).parent
        assert folder.stat().st_mode & 0o777 == 0o700 and list(tmp_path.glob("*.log"))
        owner.kill()
    assert eventually(lambda: not folder.exists() and not list(tmp_path.glob("*.log")), 20)


def test_a_private_stack_stops_without_a_word(stack, store):
    program = f"import iqduel\nwith iqduel.local({str(store)!r}) as duel: duel.models()"
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr
        == b""
    )
