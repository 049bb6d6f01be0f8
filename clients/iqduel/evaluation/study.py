"""The frames under test, and attacks on them that are made once and survive an interruption."""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.evaluation.rates import Rate, overlapping_runs, rate_of
from iqduel.frames import Array, Frames
from iqduel.model_names import split_model_name
from iqduel.rpc.duel import Duel
from iqduel.signals.simulate import SIMULATORS, SNR_GRID_DB, TRAINING_SEED, simulate

FIXED_BUDGET = ("fgsm", "i-fgsm", "mi-fgsm", "pgd", "awfgs-mifgsm")
MINIMAL = ("deepfool", "cw")


@dataclass(frozen=True)
class EvaluationSettings:
    """How many frames each part takes. 0 leaves it out."""

    name: str
    clean_frames: int
    attacked_frames: int
    costly_frames: int
    """For transfer, the channel and the attack on the guard."""
    sweep_psr_db: tuple[float, ...]
    attacks: tuple[str, ...] = (*FIXED_BUDGET, *MINIMAL)
    psr_db: float = -10.0
    """The budget at which every attack is compared."""
    seed: int = 0
    guard_restarts: int = 1
    breaking_frames: int = 600
    spread: bool = False
    """Whether several calls are in flight. That uses replicas, but rounding may then vary."""


QUICK = EvaluationSettings("quick", 4000, 240, 48, (-25, -20, -15, -5))
FULL = EvaluationSettings(
    "full", 24_000, 2400, 400, (-30, -25, -20, -15, -5, 0), guard_restarts=3, breaking_frames=6000
)
SMALL = EvaluationSettings(
    "small", 800, 80, 0, (-20,), ("fgsm", "pgd", "awfgs-mifgsm"), breaking_frames=80
)


class Trial(NamedTuple):
    samples: Array
    labels: Array
    succeeded: Array
    psr_db: Array
    seconds: Array


class Study:
    """Attacks take the first frames of `frames`, whose order is shuffled by the seed."""

    def __init__(
        self,
        duel: Duel,
        model: str,
        data: Frames | None,
        settings: EvaluationSettings,
        folder: Path,
        announce: Callable[[str], None] = lambda _step: None,
    ) -> None:
        self.duel, self.settings, self.announce = duel, settings, announce
        self.name, self.version = split_model_name(model)[0], duel.version(model)
        self.model = model = f"{self.name}@{self.version}"  # Whatever is published meanwhile.
        self.card = duel.card(model)
        shape = self.card.classes, self.card.frame_length
        suited = (k for k, s in SIMULATORS.items() if shape == (s.CLASSES, s.FRAME_LENGTH))
        self.simulator = next(suited, None) if data is None else None
        frames = self._simulated() if data is None else self._checked(data)
        order = np.random.default_rng(settings.seed).permutation(len(frames))[
            : settings.clean_frames
        ]
        self.frames, self.runs = frames[order], overlapping_runs(frames.samples)[order]
        self.truth = np.asarray(self.frames.labels)
        self.predicted = duel.classify(self.frames, model).labels
        self.attacked = np.arange(min(settings.attacked_frames, len(order)))
        self._folder = folder

    def rate(self, hits: Array, rows: Array) -> Rate:
        """`hits` has an entry for each of the frames `rows`."""
        return rate_of(hits, self.runs[rows])

    def strong(self, rows: Array) -> Array:
        """Which of `rows` have an SNR of 0 dB or more. All, if none has."""
        known = np.zeros(len(self.frames)) if self.frames.snr_db is None else self.frames.snr_db
        return ~(known[rows] < 0) | (known < 0).all()

    def snr_groups(self, rows: Array, most: int) -> Iterator[tuple[float, Array]]:
        """Each SNR, and which of `rows` have it. With few frames, neighbouring ones are pooled."""
        if self.frames.snr_db is None:
            return
        levels = self.frames.snr_db[rows]
        distinct = np.unique(levels[np.isfinite(levels)])
        count = min(max(len(rows) // 40, 1), len(distinct), most)
        for group in np.array_split(distinct, count) if count else ():
            yield float(group.mean()), np.isin(levels, group)

    def trial(
        self,
        attack: str,
        psr_db: float,
        frames: Frames | None = None,
        model: str = "",
        **options: Any,
    ) -> Trial:
        frames, model = frames or self.frames[self.attacked], model or self.model
        self.announce(f"{attack} on {model} at {psr_db:g} dB")
        asked = {"attack": attack, "psr_db": float(psr_db), "seed": self.settings.seed, **options}
        key = repr(
            (
                model,
                self.duel.version(model),
                self.duel.card(model),
                asked,
                np.asarray(frames.labels).tolist(),
            )
        )
        path = (
            self._folder
            / f"{hashlib.sha256(key.encode() + frames.samples.tobytes()).hexdigest()[:24]}.npz"
        )
        if not path.exists():
            self.duel.perturb(frames[:1], model, **asked)  # Compiling is no part of the time.
            started = time.perf_counter()
            made = self.duel.perturb(frames, model, **asked)
            seconds = np.array(time.perf_counter() - started)
            self._folder.mkdir(parents=True, exist_ok=True)
            np.savez(
                partial := path.with_suffix(".partial.npz"),
                made.samples,
                made.labels,
                made.succeeded,
                made.psr_db,
                seconds,
            )
            partial.replace(path)
        with np.load(path) as saved:
            return Trial(*saved.values())

    def _simulated(self) -> Frames:
        if not self.simulator:
            raise InvalidInput(
                f"no simulator makes the classes of {self.name}; give labelled frames with --data"
            )
        if self.settings.seed in (TRAINING_SEED, TRAINING_SEED + 1):
            raise InvalidInput(
                f"the bundled models were trained on seed {self.settings.seed}; choose another"
            )
        return self._checked(
            simulate(self.simulator, self.settings.clean_frames, SNR_GRID_DB, self.settings.seed)
        )

    def _checked(self, frames: Frames) -> Frames:
        labels = self.card.known_labels(frames.labels)
        if frames.frame_length != self.card.frame_length:
            raise InvalidInput(
                f"the frames have {frames.frame_length} samples, "
                f"and the model takes {self.card.frame_length}"
            )
        if seen := int(self.duel.trained_on(frames, self.model).sum()):
            raise InvalidInput(
                f"{self.model} or its guard was trained on {seen:,} of these frames, "
                "so a score on them would flatter it; give frames that it has not seen"
            )
        return replace(frames, labels=labels)
