"""Adopted ONNX models through gRPC, beside onnxruntime and Foolbox on the PyTorch originals."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import iqduel
from common import SEED, frames_per_s, table

PEERS = Path(__file__).with_name("adopted_peers.py")


def row(duel: iqduel.Duel, model: str, theirs: list[float]) -> list[str]:
    frames = iqduel.simulate("fixed", 8192, 10, SEED).samples
    ours = [
        frames_per_s(len(frames), partial(duel.classify, frames, model)),
        *(
            frames_per_s(n, partial(duel.perturb, frames[:n], model, attack="pgd"), 1)
            for n in (256, 1)
        ),
    ]
    return [model, *(f"{a:,.0f} ({a / b:.1f}×)" for a, b in zip(ours, theirs, strict=True))]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("python", help="one that has torch, onnx, onnxruntime and foolbox")
    with tempfile.TemporaryDirectory() as folder:
        peers = json.loads(subprocess.check_output([options.parse_args().python, PEERS, folder]))
        store = Path(folder, "store")
        for model in peers:
            adopt = ["adopt", model, f"{folder}/{model}.onnx", "--classes=A,B,C", "--scale=rms"]
            subprocess.check_output([sys.executable, "-m", "iqduel", *adopt, f"--store={store}"])
        with iqduel.local(store) as duel:
            rows = [row(duel, model, theirs) for model, theirs in peers.items()]
    headings = "classify, beside onnxruntime", "PGD at batch 256, beside Foolbox", "at batch 1"
    print(table(["Frames/s", *headings], rows))


if __name__ == "__main__":
    main()
