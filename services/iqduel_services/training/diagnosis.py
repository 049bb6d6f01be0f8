"""Finds how an adopted model wants its frames scaled, and signs that it is faulty itself."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from iqduel.errors import InvalidInput
from iqduel.frames import Frames, to_iq
from iqduel_services.models.compiled import in_batches
from iqduel_services.models.importers.adoption import Adoption
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.scalings import SCALINGS

_MUCH_BETTER = 0.05
_PROBED_SAMPLES = 1 << 19


class _Score(NamedTuple):
    badness: float
    """The squared error of the probabilities, less the accuracy, which alone is often a tie."""
    accuracy: float
    beats_chance: bool


class Diagnosis:
    """`frames` have labels in the model's spelling."""

    def __init__(self, adoption: Adoption, frames: Frames) -> None:
        self._classifier = FastClassifier(adoption.model("none"))
        rows = np.random.default_rng(0).permutation(len(frames))
        frames = frames[rows[: max(_PROBED_SAMPLES // frames.frame_length, 500)]]
        self._iq, classes = to_iq(frames.samples), np.array(self._classifier.card.classes)
        self._truth = np.asarray(frames.labels)[:, None] == classes
        self._scores = {scale: self._score(scale) for scale in SCALINGS}

    def best_scale(self) -> str:
        """Of two that give the same frames, as `none` may, the one that takes any amplitude."""
        best = min(self._scores, key=lambda scale: round(self._scores[scale].badness, 4))
        if not self._scores[best].beats_chance:
            found = ", ".join(f"{scale} {s.accuracy:.0%}" for scale, s in self._scores.items())
            raise InvalidInput(
                f"no scaling beats chance ({found}); check the order of --classes, and --input"
            )
        return best

    def warnings(self, scale: str) -> Iterator[str]:
        own = self._scores[scale].accuracy
        for other, score in self._scores.items():
            if score.accuracy > own + _MUCH_BETTER:
                yield f"--scale {other} scores much better: {score.accuracy:.0%} against {own:.0%}"
        iq = np.asarray(SCALINGS[scale]()(self._iq[:64]))
        before = self._classifier.logits(iq)
        for row, signs in (("I", [-1, 1]), ("Q", [1, -1])):
            if np.abs(self._classifier.logits(iq * signs) - before).max() <= 1e-3 * np.ptp(before):
                yield f"the {row} row of the input has no effect on the model's output"

    def _score(self, scale: str) -> _Score:
        logits = in_batches(self._classifier.logits, np.asarray(SCALINGS[scale]()(self._iq)))
        logits, truth = np.nan_to_num(logits), self._truth
        chosen = np.eye(truth.shape[1])[logits.argmax(axis=1)]
        accuracy, chance = np.sum(chosen * truth) / len(truth), chosen.mean(0) @ truth.mean(0)
        if truth.any(axis=0).sum() == 1:
            chance = 1 / truth.shape[1]
        error = np.sum((special.softmax(logits, axis=1) - truth) ** 2) / len(truth)
        is_beyond = accuracy > chance + max(4 * np.sqrt(chance * (1 - chance) / len(truth)), 0.02)
        return _Score(float(error - accuracy), float(accuracy), bool(is_beyond))
