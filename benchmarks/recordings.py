"""What the guard says of real, clean recordings, before and after it is calibrated on them."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import iqduel
from common import table

MODEL = "fixed-cnn"


def judged(store: Path, recordings: list[Path]) -> list[list[iqduel.Burst]]:
    with iqduel.local(store) as duel:
        return [list(iqduel.judge_bursts(duel, path, MODEL)) for path in recordings]


def flags(bursts: list[iqduel.Burst]) -> str:
    attacked = sum(burst.verdict in ("restored", "rejected") for burst in bursts)
    shares = [burst.flagged_share or 0 for burst in bursts]
    return f"{attacked} ({np.average(shares, weights=[burst.frames for burst in bursts]):.1%})"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("recordings", nargs="+", type=Path)
    recordings = options.parse_args().recordings
    with tempfile.TemporaryDirectory() as store:
        before = judged(Path(store), recordings)
        data = [f"--data={path}" for path in recordings]
        command = [sys.executable, "-m", "iqduel", "calibrate", MODEL, f"--store={store}", *data]
        subprocess.run(command, check=True)
        after = judged(Path(store), recordings)
    rows = (
        [
            path.name,
            len(old),
            sum(burst.verdict == "unfamiliar" for burst in old),
            flags(old),
            flags(new),
        ]
        for path, old, new in zip(recordings, before, after, strict=True)
    )
    headings = ["Recording", "Bursts", "Unfamiliar", "Flagged (frames), before", "After"]
    print(table(headings, rows))


if __name__ == "__main__":
    main()
