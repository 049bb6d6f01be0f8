"""The services under load and faults, each in its own process on loopback. Linux only."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import repeat, takewhile
from pathlib import Path
from typing import Any

import iqduel
from common import SEED, frames_per_s, parser, table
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
            env=environment,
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
def running(store: Path, *options: str) -> Iterator[Stack]:
    with ExitStack() as cleanup:
        yield Stack(store, cleanup, *options)


def batching(store: Path, _seconds: float) -> None:
    rows = []
    for option in ("--batching", "--no-batching"):
        with running(store, option) as stack:
            many, alone = (
                stack.load("guard", 1, LoadSchedule(4, 1, callers)) for callers in (32, 1)
            )
        rows.append([option, f"{many['frames_per_s']:,.0f}", f"{alone['p50_ms']:.1f}"])
    print(table(["Guard, single frames", "32 callers, frames/s", "One caller, ms"], rows))


def overload(store: Path, seconds: float) -> None:
    rows = []
    with running(store) as stack, ThreadPoolExecutor(1) as pool:
        for service, batch in BATCHES.items():
            usual = stack.load(service, batch, LoadSchedule(1, 0.5, 1))["p50_ms"]
            capacity = stack.load(service, batch, LoadSchedule(3, 1, 8))["frames_per_s"]
            flood = pool.submit(
                stack.load, service, batch, LoadSchedule(seconds, 0, rate=3 * capacity / batch)
            )
            memory, healthy = [], []
            while not flood.done():
                time.sleep(1)
                memory.append(stack.megabytes(service))
                healthy.append(is_serving(stack.addresses[service]))
            after, figures = (
                stack.load(service, batch, LoadSchedule(1, 1, 1))["p50_ms"],
                flood.result(),
            )
            rows.append(
                [
                    service,
                    f"{capacity:,.0f}",
                    f"{figures['frames_per_s']:,.0f}",
                    f"{figures['p99_ms']:.0f}",
                    json.dumps(figures["errors"]),
                    f"{sum(healthy)}/{len(healthy)}",
                    f"{max(memory[: len(memory) // 4 + 1])}, {max(memory)}",
                    f"{usual:.0f}, {after:.0f}",
                ]
            )
        headings = ["Service", "Capacity, frames/s", "Served", "p99, ms", "Errors", "Health checks"]
        print(table([*headings, "MB early, peak", "ms before, 1 s after"], rows))


def fairness(store: Path, seconds: float) -> None:
    """Small calls beside four endless C&W streams, all on one connection."""
    frames, rows = iqduel.simulate("fixed", 64, seed=SEED), []

    def stream(duel: iqduel.Duel, seed: int, until: float) -> int:
        blocks = takewhile(lambda _: time.monotonic() < until, repeat(frames))
        return len(list(duel.perturb_stream(blocks, MODEL, attack="cw", seed=seed)))

    with running(store) as stack, ThreadPoolExecutor(4) as pool:
        for attack in ("cw", "pgd"):
            stack.duel.perturb(frames[:1], MODEL, attack=attack)
        until = time.monotonic() + seconds + 3
        streams = [pool.submit(stream, stack.duel, seed, until) for seed in range(4)]
        for batch in (1, 16, 64):
            found = stack.load("perturbation", batch, LoadSchedule(seconds / 3, 0.5, 1))
            rows.append([batch, f"{found['p99_ms']:.0f}", sum(found["errors"].values())])
        print("Blocks that each stream got:", [each.result() for each in streams])
    print(table(["Frames of PGD", "p99, ms", "Refused"], rows))


def replicas(store: Path, seconds: float) -> None:
    """One replica of the perturbation service and then two, each pinned to its own core."""
    frames, rows = iqduel.simulate("hop", 2048, seed=SEED), []
    with ExitStack() as cleanup:
        stacks = [Stack(store, cleanup, core=core) for core in sorted(os.sched_getaffinity(0))[:2]]
        for stack in stacks:
            stack.duel.perturb(frames[:8], "hop-cldnn", attack="pgd")
        for count in (1, 2):
            addresses = ",".join(stack.addresses["perturbation"] for stack in stacks[:count])
            with iqduel.connect(stacks[0].addresses["classifier"], addresses) as duel:
                attack = partial(duel.perturb, frames, "hop-cldnn", attack="pgd")
                rows.append([count, f"{frames_per_s(len(frames), attack, seconds):,.0f}"])
    print(table(["Replicas", "PGD on hop frames, frames/s"], rows))


def outage(store: Path, _seconds: float) -> None:
    with running(store) as stack, ThreadPoolExecutor(1) as pool:
        load = pool.submit(stack.load, "guard", 8, LoadSchedule(30, 0, 2))
        time.sleep(8)
        stack.processes["classifier"].kill()
        stack.start("classifier")
        time.sleep(1)
        stack.wait_for("classifier")
        returned, frames, served = time.monotonic(), iqduel.simulate("fixed", 1), None
        while served is None and time.monotonic() < returned + 60:
            with suppress(iqduel.Unavailable):
                served = stack.duel.screen(frames, MODEL)
        print(
            f"The guard answers {time.monotonic() - returned:.1f} s after the classifier returns."
        )
        print(f"Errors meanwhile: {load.result()['errors']}")


def soak(store: Path, seconds: float) -> None:
    def mixed(stack: Stack, service: str, duration_s: float) -> int:
        sizes = [1, 256, 7, 100, 33, 200, 2, 64, 129, 18]
        return sum(
            sum(stack.load(service, n, LoadSchedule(duration_s / 10, 0, 2))["errors"].values())
            for n in sizes
        )

    with running(store) as stack, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda service: mixed(stack, service, 30), BATCHES))
        before = [stack.megabytes(service) for service in BATCHES]
        errors = list(pool.map(lambda service: mixed(stack, service, seconds), BATCHES))
        rows = zip(BATCHES, before, map(stack.megabytes, BATCHES), errors, strict=True)
        print(table(["Service", "MB after the warm-up", "MB at the end", "Errors"], rows))


def main() -> None:
    parts = {part.__name__: part for part in (batching, overload, fairness, replicas, outage, soak)}
    options = parser(__doc__)
    options.add_argument("part", choices=parts)
    options.add_argument("--seconds", type=float, help="by default 60, or 600 of soak")
    given = options.parse_args()
    parts[given.part](
        store_path(given.store), given.seconds or (600 if given.part == "soak" else 60)
    )


if __name__ == "__main__":
    main()
