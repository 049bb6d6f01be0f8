"""Helpers that several test modules share."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import iqduel

ROOT = Path(__file__).parent.parent
IQDUEL = [sys.executable, "-m", "iqduel"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def measured_psr_db(clean, perturbed):
    clean, perturbed = clean.astype(complex), perturbed.astype(complex)
    with np.errstate(divide="ignore"):
        return 20 * np.log10(
            np.linalg.norm(perturbed - clean, axis=1) / np.linalg.norm(clean, axis=1)
        )


def eventually(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


@contextmanager
def under_load(call):
    """Repeats `call` until the block ends, and raises whatever it raised."""
    done, results = threading.Event(), []

    def repeat():
        while not done.is_set():
            results.append(call())

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(repeat) for _ in range(3)]
        try:
            yield results
        finally:
            done.set()
        for caller in callers:
            caller.result()


class Served:
    """`iqduel serve` in a process of its own, on free loopback ports."""

    def __init__(self, store, *services, options=(), env=None, first="pass"):
        """`first` is Python to run in that process before the command."""
        self._log = tempfile.NamedTemporaryFile("w+")  # noqa: SIM115
        ports = [f"--{name}-port=0" for name in ("classifier", "perturbation", "guard")]
        program = [sys.executable, "-c", f"{first}; from iqduel.cli.main import main; main()"]
        command = [*program, "serve", *services, f"--store={store}", *ports, *options]
        self.process = subprocess.Popen(
            command, stderr=self._log, env={**os.environ, **(env or {})}
        )
        self._count = len(services) or 3

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def addresses(self):
        def listening():
            text = self.log
            assert self.process.poll() is None, text
            events = [
                json.loads(line)
                for line in text.splitlines()
                if line.startswith("{") and line.endswith("}")
            ]
            found = {e["service"]: e["address"] for e in events if e["event"] == "listening"}
            return len(found) == self._count and found

        return eventually(listening, 180)

    def connect(self, **options):
        """The services that this process does not run get an address where nothing listens."""
        down = dict.fromkeys(("classifier", "perturbation", "guard"), f"127.0.0.1:{free_port()}")
        return iqduel.connect(**{**down, **self.addresses, **options})

    @property
    def environment(self):
        return {f"IQDUEL_{name.upper()}": at for name, at in self.addresses.items()}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._log.close()


def make_certificates(folder):
    """An authority, a server and a client that it signed, and a stranger that it did not."""

    def issue(name, *options):
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        command = ["openssl", "req", "-x509", *new_key, *files, *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        (folder / f"{name}.key").chmod(0o644)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key"]
    issue("ca")
    issue("server", *signed, "-addext", "subjectAltName=DNS:localhost,DNS:classifier,IP:127.0.0.1")
    issue("client", *signed)
    issue("stranger")
