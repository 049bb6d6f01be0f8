"""The peers' half of adopted.py, in an environment with torch, onnxruntime and foolbox.

It exports the test models to FOLDER, and prints their rates as JSON.
"""

import json
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import foolbox
import onnxruntime
import torch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from torch_models import MODELS, built  # type: ignore[import-not-found]

EPSILON = (0.1 / 2) ** 0.5


def frames_per_s(frames: int, call: Callable[[], object]) -> float:
    call()
    calls, seconds = timeit.Timer(call).autorange()
    return frames * calls / min(seconds, timeit.timeit(call, number=calls))


def rates(name: str, folder: Path) -> list[float]:
    model, path = built(name), folder / f"{name}.onnx"
    frames = torch.randn(2048, 2, 128) / 2**0.5
    batch = {"iq": {0: "n"}}
    torch.onnx.export(model, frames[:2], path, input_names=["iq"], dynamic_axes=batch, dynamo=False)
    model.requires_grad_(requires_grad=False)
    session = onnxruntime.InferenceSession(path)
    bulk = max(
        frames_per_s(size, partial(session.run, None, {"iq": frames[:size].numpy()}))
        for size in (256, 2048)
    )
    attack = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=10)
    target, labels = foolbox.PyTorchModel(model, (-8, 8)), torch.zeros(256, dtype=torch.long)
    run = partial(attack, target, epsilons=EPSILON)
    return [bulk, *(frames_per_s(n, partial(run, frames[:n], labels[:n])) for n in (256, 1))]


if __name__ == "__main__":
    print(json.dumps({name: rates(name, Path(sys.argv[1])) for name in MODELS}))
