"""Generators: which listeners still see through them, what they cost, and how fast they are."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import iqduel
from common import SEED, environment, frames_per_s, parser, table
from iqduel.evaluation.hiding import hiding
from iqduel.frames import Array

RATE_HZ = 2_400_000
BLOCK = RATE_HZ // 200
VOTES = 100
HALF = {"hop": 300, "fixed": 3000}
"""In frames. Training gets the first half of a waveform, and the listeners hear the second."""
HOPS = ["--hops-hz=-14e3,-10e3,-6e3,-2e3,2e3,6e3,10e3,14e3", "--dwell-samples=250"]
IQDUEL = [sys.executable, "-m", "iqduel"]


def waveform(kind: str, label: str) -> iqduel.Frames:
    return iqduel.simulate(kind, 2 * HALF[kind], None, SEED, [label], baseband=True)


def run_command(store: Path | None, *words: str) -> None:
    where = [f"--store={store}"] if store else []
    subprocess.run([*IQDUEL, *words, *where], check=True, stdout=subprocess.DEVNULL)


def train_strangers(store: Path | None) -> None:
    """Listeners that no generator has seen. They learn from frames that are off tune."""
    strangers: dict[tuple[str, int, int], list[tuple[str, ...]]] = {
        ("fixed", 60_000, 2000): [
            ("train", "stranger-resnet", "--architecture=resnet", "--guard-steps=0", "--epochs=20"),
            ("harden", "fixed-cnn", "--as=fixed-hardened", "--steps=3000"),
        ],
        ("hop", 8_000, 1200): [("harden", "hop-cldnn", "--as=hop-hardened", "--steps=1500")],
    }
    with tempfile.TemporaryDirectory() as folder:
        for (kind, count, offset_hz), commands in strangers.items():
            channel = iqduel.Channel(max_carrier_offset_hz=offset_hz, snr_db=200, min_passband=0.7)
            frames = channel.apply(iqduel.simulate(kind, count, (6, 10, 14, 18, 22), SEED + 1))
            iqduel.write(data := Path(folder, f"{kind}.npz"), frames)
            for command in commands:
                run_command(store, *command, f"--data={data}")


def listeners_table(duel: iqduel.Duel, generator: str, models: Sequence[str]) -> str:
    (info,) = duel.generators(generator)
    clean = waveform("hop" if info.hops_hz else "fixed", info.label).samples.ravel()
    found = hiding(duel, info, clean, models, VOTES, SEED)
    rows = [
        [name, *(", ".join(f"{100 * x:.0f}" for x in way.heard.get(name, ())) for way in found)]
        for name in found[0].heard
    ]
    rows.append(["flagged by the guard", *(f"{100 * (way.flagged or 0):.0f}" for way in found)])
    rows.append(["link loss, dB", *(f"{way.link_loss_db:.2f}" for way in found)])
    return table([f"Named {info.label}, % of frames and votes", *(way.way for way in found)], rows)


def others_table(duel: iqduel.Duel, store: Path | None, cases: Sequence[str]) -> str:
    """Each case, such as `fixed-cnn:8PSK`, gets a generator of its own at the defaults."""
    rows = []
    for model, label in (case.split(":") for case in cases):
        kind, name = model.split("-")[0], f"trial-{model}-{label}"
        with tempfile.TemporaryDirectory() as folder:
            iqduel.write(
                data := Path(folder, "own.sigmf-meta"), waveform(kind, label)[: HALF[kind]]
            )
            command = [
                "train-generator",
                name,
                f"--data={data}",
                f"--model={model}",
                f"--label={label}",
            ]
            run_command(store, *command, *(HOPS if kind == "hop" else []))
        clean = waveform(kind, label)[HALF[kind] :].samples.ravel()
        found = hiding(duel, duel.generators(name)[0], clean, [model], VOTES, SEED)
        named = (", ".join(f"{100 * x:.0f}" for x in way.heard[model]) for way in found)
        rows.append([f"{label}, `{model}`", *named, f"{found[2].link_loss_db:.2f}"])
    ways = "clean", "noise", "generator", "pgd, over_the_air"
    return table(["Named, % of frames and votes", *ways, "Link loss, dB"], rows)


class Piped(NamedTuple):
    samples_per_s: float
    delays_s: Array
    megabytes: list[float]


def through_a_pipe(duel: iqduel.Duel, clean: Array, seconds: float, *, paced: bool) -> Piped:
    """The clock starts at the second block's return, so that loading is no part of it."""
    size = 8 * (BLOCK if paced else 1 << 17)
    stored = memoryview(clean.tobytes())[: clean.nbytes // size * size]
    with subprocess.Popen(
        [*IQDUEL, "perturb", "-", "-o", "-", "--generator=fixed-qpsk"],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment(duel), bufsize=0,
    ) as process, ThreadPoolExecutor(1) as pool:  # fmt: skip
        source, sink = process.stdin, process.stdout
        assert source and sink
        source.write(stored[: 2 * size])
        arrived = len(sink.read(size))

        def drain() -> list[tuple[float, int]]:
            return [(time.monotonic(), len(data)) for data in iter(lambda: sink.read(1 << 20), b"")]

        reads, started, given, megabytes = pool.submit(drain), time.monotonic(), list[float](), []
        while time.monotonic() < started + seconds:
            time.sleep(max(started + len(given) * BLOCK / RATE_HZ - time.monotonic(), 0) * paced)
            given.append(time.monotonic())
            source.write(stored[(len(given) + 1) * size % len(stored) :][:size])
            megabytes.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) / 256)
        source.close()
        times, sizes = np.transpose(reads.result())
    ends = size * (3 + np.arange(len(given) - 1))
    delays = times[np.searchsorted(arrived + np.cumsum(sizes), ends)] - given[:-1]
    return Piped(len(given) * size / 8 / (times[-1] - started), delays, megabytes)


def speed_table(duel: iqduel.Duel) -> str:
    frames = iqduel.simulate("fixed", 1 << 15, None, SEED, ["QPSK"], baseband=True)
    clean, few = frames.samples.ravel(), frames[:512]
    attack = frames_per_s(
        few.samples.size, lambda: duel.perturb(few, "fixed-cnn", over_the_air=True)
    )
    python = frames_per_s(len(clean), lambda: duel.perturb(clean, generator="fixed-qpsk"))
    flat_out, live = (through_a_pipe(duel, clean, 20, paced=paced) for paced in (False, True))
    rates = {
        "`over_the_air`": attack,
        "From Python": python,
        "Pipe to pipe": flat_out.samples_per_s,
    }
    print(
        "Delay at 2.4 MS/s, median and most, in ms:",
        np.quantile(1000 * live.delays_s, [0.5, 1]).round(1),
    )
    print(
        "Megabytes in each quarter:", [round(max(x)) for x in np.array_split(flat_out.megabytes, 4)]
    )
    rows = ([name, f"{rate / 1e6:.3g}", f"{rate / attack:.0f}"] for name, rate in rates.items())
    return table(["", "MS/s", "Times `over_the_air`"], rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("part", choices=["strangers", "listeners", "others", "speed"])
    options.add_argument("names", nargs="*", help="GENERATOR MODEL..., or MODEL:LABEL...")
    given = options.parse_args()
    if given.part == "strangers":
        return train_strangers(given.store)
    with iqduel.local(given.store) as duel:
        if given.part == "listeners":
            print(listeners_table(duel, given.names[0], given.names[1:]))
        elif given.part == "others":
            print(others_table(duel, given.store, given.names))
        else:
            print(speed_table(duel))


if __name__ == "__main__":
    main()
