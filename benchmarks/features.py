"""Every feature through every interface, on a small and a large input, beside its limit.

The limit is the same work in this process, on every core, with no service in between.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np

import iqduel
from common import SEED, environment, parser, side_by_side, table
from iqduel.cli.options import store_path
from iqduel.frames import Array, to_iq
from iqduel.rpc.chunks import chunk_frames
from iqduel.rpc.predict import PREDICT, logits_request
from iqduel.rpc.wire import MAX_FRAMES, to_bytes, to_messages
from iqduel.v1.guard_pb2 import ScreenRequest
from iqduel.v1.perturbation_pb2 import AttackSettings, GenerateRequest, PerturbRequest
from iqduel_services.commands import load_tensorflow
from iqduel_services.cpu import WORKERS, keep_freed_memory, run_ops_in_the_calling_thread
from iqduel_services.models.store import Store
from iqduel_services.models.version import bundled_names

IQDUEL = [sys.executable, "-m", "iqduel"]
GENERATOR = "fixed-qpsk"
MID_STREAM = 1 << 30
"""The start of a stream takes longer, since all of its link cost is measured."""
REPEATS = 8
"""A command gets the large input this many times over, so that its start counts for less."""
Call = Callable[[], object]


@dataclass(frozen=True)
class Feature:
    name: str
    frames: iqduel.Frames
    """The large input. The small one is its first frame."""
    python: Callable[[iqduel.Frames], object]
    command: Sequence[str]
    has_pipe: bool
    service: str
    method: str
    request: Callable[[iqduel.Frames], Any]
    request_frames: int
    in_process: Callable[[Array], object]
    batch_frames: int


def in_parallel(call: Callable[[Any], object], parts: Sequence[Any], threads: int) -> None:
    if len(parts) == 1:
        call(parts[0])
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(call, parts))


def cut(frames: Any, size: int) -> list[Any]:
    return [frames[start : start + size] for start in range(0, len(frames), size)]


def simulated(model: str, samples: int) -> iqduel.Frames:
    kind = model.split("-")[0]
    few = iqduel.simulate(kind, 512, 10, SEED)
    return few[np.arange(samples // few.frame_length) % len(few)]


def classifying(duel: iqduel.Duel, store: Store, model: str) -> Feature:
    import tensorflow as tf

    saved = tf.saved_model.load(str(store.find(model).folder))
    frames = simulated(model, 1 << 21 if model == "fixed-cnn" else 1 << 23)
    return Feature(
        f"classify, {model}",
        frames,
        lambda some: duel.classify(some, model),
        ["classify", f"--model={model}", "--frames"],
        False,
        "classifier",
        PREDICT,
        lambda some: logits_request(model, None, to_iq(some.samples)),
        chunk_frames(frames.frame_length),
        lambda samples: saved.signatures["serving_default"](iq=tf.constant(to_iq(samples))),
        64,
    )


def screening(duel: iqduel.Duel, store: Store, model: str) -> Feature:
    from iqduel_services.defences.guard import Guard
    from iqduel_services.defences.policy import ScreenSettings
    from iqduel_services.models.folder import load_model
    from iqduel_services.models.inference import FastClassifier

    loaded, settings = load_model(store.find(model).extras), ScreenSettings()
    policy, classifier = Guard(loaded).policy(None, settings), FastClassifier(loaded)
    frames = simulated(model, 1 << 19 if model == "fixed-cnn" else 1 << 22)
    size = chunk_frames(frames.frame_length, MAX_FRAMES)
    return Feature(
        f"screen, {model}",
        frames,
        lambda some: duel.screen(some, model),
        ["screen", f"--model={model}", "--frames"],
        True,
        "guard",
        "/iqduel.v1.GuardService/Screen",
        lambda some: ScreenRequest(model=model, frames=to_messages(some, range(len(some)))),
        size,
        lambda samples: policy.screen(samples, classifier.logits, settings),
        size,
    )


def attacking(duel: iqduel.Duel, store: Store, model: str) -> Feature:
    from iqduel_services.attacks.perturber import Perturber
    from iqduel_services.attacks.table import make_attack
    from iqduel_services.serving.attackable import Attackable

    attack, settings = make_attack("pgd"), AttackSettings(attack="pgd")
    perturber = Perturber(attack, Attackable(store.find(model)).target(attack))
    frames = simulated(model, 1 << 17 if model == "fixed-cnn" else 1 << 20)
    frames = iqduel.Frames(frames.samples)  # As in a pipe, which has no labels.
    return Feature(
        f"PGD, {model}",
        frames,
        lambda some: duel.perturb(some, model, attack="pgd"),
        ["perturb", f"--model={model}", "--attack=pgd"],
        True,
        "perturbation",
        "/iqduel.v1.PerturbationService/Perturb",
        lambda some: PerturbRequest(
            model=model, frames=to_messages(some, range(len(some))), settings=settings
        ),
        128,
        perturber.run_all,
        perturber.batch_frames,
    )


def generating(duel: iqduel.Duel, store: Store) -> Feature:
    from iqduel_services.attacks.one_pass import OnePass, Piece
    from iqduel_services.models.generator import Generator

    one_pass = OnePass(Generator.load(store.generators.find(GENERATOR).extras))
    gain = one_pass.card.setting(None).gain
    return Feature(
        f"generator, {GENERATOR}",
        iqduel.simulate("fixed", 1 << 15, None, SEED, ["QPSK"], baseband=True),
        lambda some: duel.perturb(some.samples.ravel(), generator=GENERATOR),
        ["perturb", f"--generator={GENERATOR}"],
        True,
        "perturbation",
        "/iqduel.v1.PerturbationService/Generate",
        lambda some: GenerateRequest(
            generator=GENERATOR, samples=to_bytes(some.samples), position=MID_STREAM
        ),
        1024,
        lambda samples: one_pass.run(Piece(samples.ravel(), 0, 0, MID_STREAM, gain)),
        1024,
    )


def calls(duel: iqduel.Duel, feature: Feature, frames: iqduel.Frames) -> list[Call]:
    """In process, from Python, and as plain gRPC with four requests in flight."""
    method: Any = duel.connections[feature.service].channel.unary_unary(feature.method)
    chunks = cut(frames, feature.request_frames)
    requests = [feature.request(chunk).SerializeToString() for chunk in chunks]
    batches = cut(frames.samples, feature.batch_frames)
    return [
        partial(in_parallel, feature.in_process, batches, WORKERS),
        partial(feature.python, frames),
        partial(in_parallel, method, requests, 4),
    ]


@contextmanager
def commands(duel: iqduel.Duel, feature: Feature, samples: Array) -> Iterator[list[Call]]:
    """On a file and, if the feature has one, through a pipe."""

    def run(*arguments: str, **streams: Any) -> None:
        command, quiet = [*IQDUEL, *feature.command, *arguments], subprocess.DEVNULL
        streams |= {"stdout": quiet, "stderr": quiet}
        subprocess.run(command, check=True, cwd=folder, env=environment(duel), **streams)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.cf32").write_bytes(payload := to_bytes(samples))
        output = ("--output=out.cf32", "--overwrite") if feature.has_pipe else ()
        on_a_file, piped = partial(run, "in.cf32", *output), partial(run, "-", input=payload)
        yield [on_a_file, piped] if feature.has_pipe else [on_a_file]


def interfaces(duel: iqduel.Duel, store: Store) -> None:
    run_ops_in_the_calling_thread()
    small, large = [], []
    makers = product((classifying, screening, attacking), ("fixed-cnn", "hop-cldnn"))
    for feature in chain((make(duel, store, m) for make, m in makers), [generating(duel, store)]):
        first, frames = feature.frames[:1], feature.frames
        with commands(duel, feature, first.samples) as more:
            rates = side_by_side(1, [*calls(duel, feature, first), *more], 0.3)
        small.append([feature.name, *(f"{1000 / rate:,.1f}" for rate in rates)])
        limit, *rates = side_by_side(frames.samples.size, calls(duel, feature, frames), 1.5)
        with commands(duel, feature, many := np.tile(frames.samples, (REPEATS, 1))) as more:
            rates += side_by_side(many.size, more, 0, rounds=1)
        large.append([feature.name, f"{limit / 1e6:.3g}", *(f"{r / limit:.0%}" for r in rates)])
    headings = ["In process", "Python", "Plain gRPC", "Command", "Pipe"]
    for title, rows in (("One frame, ms", small), ("In bulk, MS/s and its share", large)):
        print(table([title, *headings], [[*row, ""][:6] for row in rows]))


def models(duel: iqduel.Duel, store: Store) -> None:
    """Here the SavedModel is called as a user would call it, with TensorFlow's own threads."""
    rows = []
    for model in bundled_names():
        frames = (feature := classifying(duel, store, model)).frames
        plain = partial(in_parallel, feature.in_process, cut(frames.samples, 256), 1)
        limit, served = side_by_side(len(frames), [plain, partial(feature.python, frames)])
        rows.append([model, f"{limit:,.0f}", f"{served:,.0f} ({served / limit:.0%})"])
    print(table(["Frames/s", "SavedModel in process", "`classify`"], rows))


def start(duel: iqduel.Duel, store: Store) -> None:
    with tempfile.TemporaryDirectory() as folder:
        iqduel.write(path := Path(folder, "few.npz"), iqduel.simulate("fixed", 12, seed=SEED))
        classify = [*IQDUEL, "classify", str(path), "--model=fixed-cnn"]
        lines = {
            "`import tensorflow`": [sys.executable, "-c", "import tensorflow"],
            "`classify --local`": [*classify, f"--store={store.root}"],
            "`classify`, with the services running": classify,
        }
        run = partial(subprocess.run, check=True, capture_output=True, env=environment(duel))
        rates = side_by_side(1, [partial(run, line) for line in lines.values()])
    print(table(["", *lines], [["Seconds", *(f"{1 / rate:.2f}" for rate in rates)]]))


def main() -> None:
    parts = {part.__name__: part for part in (interfaces, models, start)}
    options = parser(__doc__)
    options.add_argument("part", choices=parts)
    given = options.parse_args()
    keep_freed_memory()
    load_tensorflow()
    with iqduel.local(root := store_path(given.store)) as duel:
        parts[given.part](duel, Store(root))


if __name__ == "__main__":
    main()
