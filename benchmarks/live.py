"""Finding and judging bursts at 2.4 MS/s: speed, delay, memory, and what noise alone gives."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import iqduel
from common import SEED, environment, parser, table
from iqduel.files.sample_types import RTL_SDR
from iqduel.frames import Array
from iqduel.signals.band import any_band
from iqduel.signals.baseband import Rng, phasor, white_noise
from iqduel.signals.general import CLASSES

RATE_HZ = 2_400_000
BLOCK = RATE_HZ // 20
GAIN = 1 / 32
"""Puts the noise at four steps of the ADC."""


def band(rng: Rng, seconds: float, bursts_per_s: float) -> Array:
    count = round(seconds * bursts_per_s)
    labels, gap = np.resize(CLASSES, count).tolist(), int(RATE_HZ / bursts_per_s - 7_500)
    return any_band(rng, labels, rng.uniform(10, 25, count), gap)[0] * np.float32(GAIN)


def empty_band(rng: Rng, seconds: int) -> Iterator[Array]:
    """Its floor slopes by 10 dB, its gain drifts by 6 dB either way, and it has a DC offset."""
    for start in range(0, seconds * RATE_HZ, BLOCK):
        noise = white_noise(rng, (BLOCK + 1,))
        gain_db = 6 * np.sin((start + np.array([0, BLOCK])) / RATE_HZ / 3)
        first, last = GAIN * 10 ** (gain_db / 20)
        gain = np.linspace(first, last, BLOCK, dtype=np.float32)
        yield (noise[1:] + np.complex64(0.52j) * noise[:-1] + np.complex64(2 - 1j)) * gain


def through_a_pipe(
    duel: iqduel.Duel, blocks: Iterable[bytes], *, paced: bool = False
) -> tuple[list[dict[str, Any]], list[float], float]:
    """Each record with its delay, the command's megabytes after each block, and the time taken."""
    command = [sys.executable, "-m", "iqduel", "screen", "-", "--bursts", "--json"]
    with subprocess.Popen(
        [*command, "--format=cu8", f"--sample-rate={RATE_HZ}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment(duel),
    ) as process, ThreadPoolExecutor(1) as pool:  # fmt: skip
        assert process.stdin and process.stdout
        lines = pool.submit(list, ((time.monotonic(), line) for line in process.stdout))
        megabytes, started = [], 0.0
        for index, block in enumerate(blocks):
            time.sleep(max(started + index * BLOCK / RATE_HZ - time.monotonic(), 0) * paced)
            process.stdin.write(block)
            started = started or time.monotonic()  # The first write returns once it is ready.
            megabytes.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) / 256)
        process.stdin.close()
        records = [json.loads(line) | {"at_s": at - started} for at, line in lines.result()]
    for record in records:
        record["delay_s"] = (
            record["at_s"] + BLOCK / RATE_HZ - record["start_s"] - record["duration_s"]
        )
    return records, megabytes, time.monotonic() - started


def stored(samples: Array) -> list[bytes]:
    return [RTL_SDR.encode(samples[i : i + BLOCK]) for i in range(0, len(samples) - BLOCK, BLOCK)]


def speed_row(duel: iqduel.Duel, name: str, samples: Array) -> list[object]:
    blocks, seconds = stored(samples), len(samples) / RATE_HZ
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "capture.cu8")).write_bytes(b"".join(blocks))
        recording = iqduel.open_recording(path, sample_rate_hz=RATE_HZ)
        list(iqduel.judge_bursts(duel, recording))
        started = time.perf_counter()
        count = len(list(iqduel.judge_bursts(duel, recording)))
        from_file = seconds / (time.perf_counter() - started)
    from_pipe = seconds / through_a_pipe(duel, blocks)[2]
    delays = [record["delay_s"] for record in through_a_pipe(duel, blocks, paced=True)[0]]
    speeds = f"{from_file:.1f}×", f"{from_pipe:.1f}×"
    return [name, f"{count / seconds:.0f}", *speeds, f"{np.median(delays):.2f}, {max(delays):.2f}"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("part", choices=["speed", "endurance"])
    given, rng = options.parse_args(), np.random.default_rng(SEED)
    with iqduel.local(given.store) as duel:
        if given.part == "speed":
            rows = [speed_row(duel, n, band(rng, 10, r)) for n, r in (("Busy", 130), ("Quiet", 3))]
            print(
                table(["Band", "Bursts a second", "File", "Pipe", "Delay: median, most (s)"], rows)
            )
            return
        samples = band(rng, 10, 15)
        samples += GAIN * np.resize(phasor(2 * np.pi * 0.3125 * np.arange(16)), len(samples))
        streams = {
            "Noise alone": map(RTL_SDR.encode, empty_band(rng, 600)),
            "15 bursts a second, and a carrier": stored(samples) * 60,
        }
        rows = []
        for name, blocks in streams.items():
            records, megabytes, _ = through_a_pipe(duel, blocks)
            minutes = np.array_split(megabytes, 10)
            rows.append([name, len(records), *(f"{max(minutes[i]):.0f}" for i in (1, 9))])
        print(table(["Ten minutes of", "Records", "MB in minute 2", "MB in minute 10"], rows))


if __name__ == "__main__":
    main()
