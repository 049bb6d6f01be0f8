"""A guard bound to the one classifier version that it was trained for."""

import time
from functools import partial
from typing import Any

import numpy as np

from iqduel.errors import DeadlineExceeded, NotFound
from iqduel.frames import Array
from iqduel.rpc.predict import PredictClient
from iqduel.rpc.wire import to_bytes
from iqduel.v1 import guard_pb2 as pb
from iqduel_services.defences.guard import Guard
from iqduel_services.defences.policy import Findings, Policy, ScreenSettings
from iqduel_services.models.compiled import in_batches
from iqduel_services.models.folder import load_model
from iqduel_services.models.version import Version
from iqduel_services.steps import Stepwise

_MAX_PREDICT_S = 60.0


class BoundGuard:
    """Reaches the classifier through Predict alone, and always names its own version."""

    def __init__(self, version: Version, classifier: PredictClient) -> None:
        if not version.card.thresholds:
            raise NotFound(f"{version.name} has no guard")
        self._version = version
        self._classifier = classifier
        self.policy = Guard(load_model(version.extras)).policy

    def screen(
        self, policy: Policy, options: ScreenSettings, frames: list[Array], deadline: float
    ) -> Stepwise[list[dict[str, Any]]]:
        """The fields of each frame's `ScreenResult`."""

        def predict(iq: Array) -> Array:
            if (left_s := deadline - time.monotonic()) <= 0:
                raise DeadlineExceeded("the deadline passed before the classifier was asked")
            name, number = self._version.name, self._version.number
            return self._classifier.logits(name, number, iq, min(left_s, _MAX_PREDICT_S))[1]

        yield
        classify = partial(in_batches, predict)  # Predict takes only so many rows.
        return _fields(
            policy.screen(np.stack(frames), classify, options), self._version.card.classes
        )


def _fields(found: Findings, classes: tuple[str, ...]) -> list[dict[str, Any]]:
    guesses = np.array(classes)[found.classes]
    columns = {
        "verdict": np.select(
            [found.unfamiliar, found.rejected, found.flagged],
            [pb.VERDICT_UNFAMILIAR, pb.VERDICT_REJECTED, pb.VERDICT_RESTORED],
            pb.VERDICT_CLEAN,
        ),
        "origin": np.select(
            [~found.flagged, found.by_optimization],
            [pb.ORIGIN_UNSPECIFIED, pb.ORIGIN_OPTIMIZATION],
            pb.ORIGIN_GRADIENT,
        ),
        "label": np.where(found.rejected | found.unfamiliar, "", guesses),
        "best_guess": guesses,
        **{name: np.ma.masked_invalid(score) for name, score in found.scores.items()},
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    results = [dict(zip(columns, row, strict=True)) for row in rows]
    for row in np.flatnonzero(found.flagged):
        samples = np.zeros_like(found.restored[row]) if found.rejected[row] else found.restored[row]
        results[row]["frame"] = {"samples": to_bytes(samples)}
    return results
