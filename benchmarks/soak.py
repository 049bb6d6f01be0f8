"""Right answers and flat memory over a long run. Linux only.

`mixed` calls all three services while models are published and removed, calls are cancelled, and
each service is restarted once. `options` sends a thousand different mixes of attack options.
"""

import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import iqduel
from common import SEED, table
from iqduel.frames import Array, psr_db
from iqduel.rpc.wire import to_messages
from iqduel.v1.perturbation_pb2 import PerturbRequest
from iqduel.v1.perturbation_pb2_grpc import PerturbationServiceStub
from iqduel_services.commands import load_tensorflow
from iqduel_services.models.store import Store
from iqduel_services.models.store_editor import StoreEditor
from iqduel_services.models.version import BUNDLED
from stack import BATCHES, Stack, run_part, running

CHANGING = "changing"
"""The model that is published again and again, with the weights of each of these in turn."""
WEIGHTS = ("hop-cldnn", "hop-resnet")
STEADY = "fixed-cnn"
CHANGES = 30
RESTARTS = {0.04: "classifier", 0.08: "perturbation", 0.12: "guard"}
"""By share of the run. They come early, since a restart would hide a leak."""


class Soak:
    def __init__(self, stack: Stack, store: Store, seconds: float) -> None:
        self._stack, self._duel, self._store, self._seconds = stack, stack.duel, store, seconds
        self._frames = {
            model: iqduel.simulate(model.split("-")[0], 512, 10, SEED)
            for model in (*WEIGHTS, STEADY)
        }
        self._logits = {m: self._duel.classify(f, m).logits for m, f in self._frames.items()}
        self._screened = {m: self._duel.screen(f, m) for m, f in self._frames.items()}
        self._weights_of: dict[int, str] = {}
        self._current: list[str] = []
        """The weights of each current version so far. One is added before it can be served."""
        self._settled = 0
        """How many of those changes have returned."""
        self._restarts = 0
        """Odd while a service is away."""
        self._publish()
        self._started = time.monotonic()
        self.tally: Counter[str] = Counter()

    @property
    def progress(self) -> float:
        return (time.monotonic() - self._started) / self._seconds

    def wait_until(self, progress: float) -> None:
        time.sleep(max(0, (progress - self.progress) * self._seconds))

    def call(self, seed: int) -> Counter[str]:
        rng, tally = random.Random(seed), Counter[str]()
        checks = (self._classify, self._screen, self._perturb, self._abandon)
        while self.progress < 1:
            check, model = rng.choice(checks), rng.choice((CHANGING, STEADY))
            rows = np.array(rng.sample(range(512), round(256 ** rng.random())))
            first, restarts = self._settled - 1, self._restarts
            try:
                fits = check(model, self._frames[STEADY if model == STEADY else WEIGHTS[0]], rows)
                possible = {STEADY} if model == STEADY else set(self._current[first:])
                outcome = "right" if any(map(fits, possible)) else "WRONG"
            except iqduel.Error as error:
                is_away = restarts % 2 or restarts != self._restarts
                excused = is_away and isinstance(error, iqduel.Unavailable)
                outcome = "unavailable during a restart" if excused else f"FAILED: {error}"
            tally[f"{check.__name__[1:]}: {outcome}"] += 1
            time.sleep(rng.uniform(0, 0.5))
        return tally

    def change(self) -> None:
        """Publishes twice, then removes the current version and all but the one before it."""
        for turn in range(1, CHANGES):
            self.wait_until(turn / CHANGES)
            if turn % 3:
                self._publish()
                self.tally["publications"] += 1
                continue
            current, before, *older = self._store.versions(CHANGING)
            with self._becoming(self._weights_of[before.number]):
                StoreEditor(self._store).remove([current, *older])
            self.tally["removals"] += 1

    def restart(self) -> None:
        for progress, service in RESTARTS.items():
            self.wait_until(progress)
            self._restarts += 1
            self._stack.processes[service].terminate()
            self._stack.processes[service].wait()
            self._stack.processes[service] = self._stack.start(service)
            self._stack.wait_for(service)
            time.sleep(2)  # Clients reconnect within a second.
            self._restarts += 1
            self.tally["restarts"] += 1

    def _publish(self) -> None:
        from iqduel_services.models.folder import load_model
        from iqduel_services.models.publishing import publish

        weights = next(each for each in WEIGHTS if [each] != self._current[-1:])
        model = load_model(BUNDLED / weights)
        with self._becoming(weights):
            self._weights_of[publish(self._store, CHANGING, model, weights).number] = weights

    @contextmanager
    def _becoming(self, weights: str) -> Iterator[None]:
        self._current.append(weights)
        yield
        self._settled += 1

    # Each of these makes a call, and returns a test of whether given weights would answer so.

    def _classify(self, model: str, frames: iqduel.Frames, rows: Array) -> Callable[[str], bool]:
        logits = self._duel.classify(frames[rows], model).logits
        return lambda weights: np.allclose(logits, self._logits[weights][rows], atol=1e-3)

    def _screen(self, model: str, frames: iqduel.Frames, rows: Array) -> Callable[[str], bool]:
        found = self._duel.screen(frames[rows], model)

        def fits(weights: str) -> bool:
            known = self._screened[weights]
            return np.array_equal(found.verdicts, known.verdicts[rows]) and all(
                np.allclose(score, known.scores[name][rows], 1e-2, 1e-2, equal_nan=True)
                for name, score in found.scores.items()
            )

        return fits

    def _perturb(self, model: str, frames: iqduel.Frames, rows: Array) -> Callable[[str], bool]:
        attack = ("pgd", "fgsm", "deepfool", "awfgs-mifgsm")[rows[0] % 4]
        some = frames[rows[:8] if attack == "awfgs-mifgsm" else rows]
        sent = self._duel.perturb(some, model, attack=attack, psr_db=-10)
        is_within = bool((psr_db(some.samples, sent.samples) <= -10).all())
        names = [STEADY] if model == STEADY else WEIGHTS
        heard = {weights: self._duel.classify(sent.samples, weights) for weights in names}

        def fits(weights: str) -> bool:
            """A tie within rounding may fall either way."""
            logits, classes = heard[weights].logits, np.array(heard[weights].classes)
            stated = logits[sent.labels[:, None] == classes]
            return is_within and np.allclose(stated, logits.max(axis=1), atol=1e-3)

        return fits

    def _abandon(self, model: str, frames: iqduel.Frames, rows: Array) -> Callable[[str], bool]:
        """Cancels a long attack, and leaves a stream after its first answer."""
        stub = PerturbationServiceStub(self._duel.connections["perturbation"].channel)
        request = PerturbRequest(model=model, frames=to_messages(frames[rows], range(len(rows))))
        request.settings.attack = "cw"
        attack = stub.Perturb.future(request)
        time.sleep(0.02)
        attack.cancel()
        answer = next(self._duel.screen_stream([frames[rows[:4]]] * 100, model))
        return lambda weights: np.array_equal(
            answer.labels, self._screened[weights].labels[rows[:4]]
        )


def mixed(store: Path, seconds: float) -> None:
    load_tensorflow()
    with (
        tempfile.TemporaryDirectory() as folder,
        running(own := shutil.copytree(store, Path(folder, "store"))) as stack,
        ThreadPoolExecutor(5) as pool,
    ):
        soak, memory = Soak(stack, Store(own), seconds), []
        callers = [pool.submit(soak.call, seed) for seed in range(3)]
        events = pool.submit(soak.change), pool.submit(soak.restart)
        for progress in np.linspace(0.2, 1, 80):
            soak.wait_until(progress)
            memory.append([stack.megabytes(service) for service in BATCHES])
        for event in events:
            event.result()
        tally = sum((caller.result() for caller in callers), soak.tally)
    print(table(["Event", "Count"], sorted(tally.items())))
    medians = np.median(np.reshape(memory, (4, -1, len(BATCHES))), axis=1).astype(int)
    rows = [[service, *row] for service, row in zip(BATCHES, medians.T, strict=True)]
    print(table(["Median MB, by fifth of the run", "2nd", "3rd", "4th", "5th"], rows))


def options(store: Path, _seconds: float) -> None:
    rng, frames, memory = random.Random(SEED), iqduel.simulate("fixed", 8, 10, SEED), []
    with running(store) as stack:
        for sent in range(1, 1001):
            stack.duel.perturb(frames[: rng.randint(1, 8)], STEADY, **_any_options(rng))
            if sent % 200 == 0:
                memory.append(stack.megabytes("perturbation"))
    print(table(["After requests", *range(200, 1001, 200)], [["Perturbation, MB", *memory]]))


def _any_options(rng: random.Random) -> dict[str, Any]:
    attack = rng.choice(["pgd", "i-fgsm", "mi-fgsm", "awfgs-mifgsm"])
    extras: list[dict[str, Any]] = [
        {"peak_limit": rng.uniform(50, 100)},
        {"momentum": rng.random()},
        {"norm": "l2"},
        rng.choice([{"band_hz": rng.uniform(4e4, 1e5)}, {"over_the_air": True}]),
    ]
    if attack == "awfgs-mifgsm":
        extras += [{"neighbours": rng.randint(1, 6)}, {"whitening_taps": rng.randint(0, 8)}]
    else:
        extras += [{"target": rng.choice(["BPSK", "QPSK"])}, {"restarts": 2}]
    chosen = {name: value for each in extras if rng.random() < 0.4 for name, value in each.items()}
    return {"attack": attack, "steps": rng.randint(1, 3), "psr_db": rng.uniform(-30, -5), **chosen}


if __name__ == "__main__":
    run_part(__doc__, [mixed, options], seconds=3600)
