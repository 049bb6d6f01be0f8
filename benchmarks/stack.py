"""The three services, each in its own process on loopback. Linux only."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import iqduel
from common import parser
from iqduel.cli.options import store_path
from iqduel.load.runner import LoadSchedule, run_load
from iqduel.load.workloads import workload_for
from iqduel_services.serving.probe import is_serving

MODEL = "fixed-cnn"
BATCHES = {"classifier": 256, "perturbation": 32, "guard": 128}


class Stack:
    def __init__(self, store: Path, cleanup: ExitStack, *options: str, core: int = -1) -> None:
        self._command = [sys.executable, "-m", "iqduel", "serve", f"--store={store}", *options]
        self._command[:0] = ["taskset", "--cpu-list", str(core)] if core >= 0 else []
        self._cleanup = cleanup
        self.addresses = {}
        for service in BATCHES:
            with socket.create_server(("127.0.0.1", 0)) as holder:
                self.addresses[service] = f"127.0.0.1:{holder.getsockname()[1]}"
        self.processes = {service: self.start(service) for service in BATCHES}
        for service in BATCHES:
            self.wait_for(service)
        self.duel = cleanup.enter_context(iqduel.connect(*self.addresses.values()))

    def start(self, service: str) -> subprocess.Popen[bytes]:
        port = self.addresses[service].rpartition(":")[2]
        environment = {"IQDUEL_CLASSIFIER": self.addresses["classifier"]}
        process = subprocess.Popen(
            [*self._command, service, f"--{service}-port={port}"],
            env=os.environ | environment,
            stderr=subprocess.DEVNULL,
        )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def wait_for(self, service: str) -> None:
        deadline = time.monotonic() + 180
        while not is_serving(self.addresses[service]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the {service} service did not start")
            time.sleep(0.1)

    def load(self, service: str, batch: int, schedule: LoadSchedule) -> dict[str, Any]:
        return run_load(
            self.duel.connections[service],
            workload_for(self.duel, service, MODEL, batch, "pgd"),
            schedule,
        )

    def megabytes(self, service: str) -> int:
        status = Path(f"/proc/{self.processes[service].pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) // 1024


@contextmanager
def running(store: Path, *options: str, core: int = -1) -> Iterator[Stack]:
    with ExitStack() as cleanup:
        yield Stack(store, cleanup, *options, core=core)


def run_part(
    description: str | None, parts: Sequence[Callable[[Path, float], None]], seconds: float
) -> None:
    """Calls the part that the command line names, with the store and a duration."""
    named, options = {part.__name__: part for part in parts}, parser(description)
    options.add_argument("part", choices=named)
    options.add_argument("--seconds", type=float, default=seconds)
    given = options.parse_args()
    named[given.part](store_path(given.store), given.seconds)
