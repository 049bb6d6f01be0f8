"""The services under load and faults. Linux only."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import repeat, takewhile
from pathlib import Path

import iqduel
from common import SEED, frames_per_s, table
from iqduel.load.runner import LoadSchedule
from iqduel_services.serving.probe import is_serving
from stack import BATCHES, MODEL, Stack, run_part, running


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
    """The services have one core, and the load comes from another, as from another machine."""
    rows, (theirs, ours, *_) = [], sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [ours])
    with running(store, core=theirs) as stack, ThreadPoolExecutor(1) as pool:
        for service, batch in BATCHES.items():
            usual = stack.load(service, batch, LoadSchedule(1, 0.5, 1))["p50_ms"]
            full = partial(stack.load, service, batch, LoadSchedule(seconds / 3, 1, 8))
            capacity = full()["frames_per_s"]
            memory, healthy = [stack.megabytes(service)], []
            flood = pool.submit(
                stack.load, service, batch, LoadSchedule(seconds, 0, rate=3 * capacity / batch)
            )
            while not flood.done():
                time.sleep(1)
                memory.append(stack.megabytes(service))
                healthy.append(is_serving(stack.addresses[service]))
            after, figures = (
                stack.load(service, batch, LoadSchedule(1, 1, 1))["p50_ms"],
                flood.result(),
            )
            capacity = (capacity + full()["frames_per_s"]) / 2  # The machine's speed drifts.
            rows.append(
                [
                    service,
                    f"{capacity:,.0f}",
                    f"{figures['frames_per_s'] / capacity:.0%}",
                    f"{figures['p99_ms']:.0f}, {figures['refusal_p99_ms']:.0f}",
                    ", ".join(figures["errors"]),
                    f"{sum(healthy)}/{len(healthy)}",
                    f"{memory[0]}, {max(memory)}",
                    f"{usual:.0f}, {after:.0f}",
                ]
            )
        headings = ["Service", "Capacity, frames/s", "Served", "p99 ms: served, refused", "Errors"]
        print(table([*headings, "Health checks", "MB before, peak", "ms before, 1 s after"], rows))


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


if __name__ == "__main__":
    run_part(__doc__, [batching, overload, fairness, replicas, outage], seconds=15)
