"""The classifier's client: any number of frames, all answered by one version."""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from iqduel.card import Card
from iqduel.errors import NotFound, Unavailable
from iqduel.fingerprints import lookup_keys
from iqduel.frames import Array, Frames, faults, to_iq
from iqduel.model_names import split_model_name
from iqduel.results import Classified
from iqduel.rpc.chunks import Pacing, chunk_frames, raise_first
from iqduel.rpc.connection import Connection, Patience, retrying
from iqduel.rpc.predict import MAX_ROWS, PredictClient, once_loaded

_CARD_LIFE_S = 1.0


class Described(NamedTuple):
    version: int
    card: Card
    expiry: float


class ClassifierClient:
    def __init__(self, connection: Connection, pacing: Pacing) -> None:
        self._predict, self._pacing = PredictClient(connection), pacing
        self._described: dict[str, Described] = {}

    def describe(self, model: str) -> Described:
        ask = partial(self._predict.card, *split_model_name(model))
        version, card = once_loaded(partial(retrying, ask, self._pacing.timeout_s))
        found = Described(version, card, time.monotonic() + _CARD_LIFE_S)
        self._described[model] = found
        return found

    def trained_on(self, frames: Frames, model: str) -> Array:
        keys, version = lookup_keys(frames.samples), self.describe(model).version

        def ask(rows: slice) -> Array:
            attempt = partial(
                self._predict.seen, split_model_name(model)[0], version, keys.flat[rows]
            )
            return retrying(attempt, self._pacing.timeout_s)

        found = np.concatenate(self._pacing.each_chunk(ask, keys.size, MAX_ROWS))
        return np.asarray(found.reshape(keys.shape).any(axis=1))

    def classify(self, frames: Frames, model: str, strict: bool) -> Classified:
        """Goes by a recent card, and starts again if that proves not to be the current one."""
        known = self._described.get(model)
        if known is None or time.monotonic() > known.expiry or _misfit(known.card, frames):
            known = self.describe(model)
        patience = Patience(self._pacing.timeout_s)
        while True:
            try:
                return self._classify(frames, model, known, strict)
            except NotFound as error:
                tried, known = known, self.describe(model)
                if known.version == tried.version:  # Replicas disagree while they catch up.
                    patience.wait_or_raise(Unavailable(str(error)))

    def _classify(self, frames: Frames, model: str, known: Described, strict: bool) -> Classified:
        (name, asked_for), classes = split_model_name(model), known.card.classes
        misfit = _misfit(known.card, frames)
        errors = dict.fromkeys(range(len(frames)), misfit) if misfit else faults(frames.samples)
        raise_first(errors, strict)

        usable = np.delete(np.arange(len(frames)), list(errors))
        logits = np.full((len(frames), len(classes)), np.nan, np.float32)

        def ask(chunk: slice) -> None:
            # The first chunk names no version unless the caller did, to learn which is current.
            version, rows = known.version if chunk.start else asked_for, usable[chunk]
            samples = frames.samples[rows if errors else chunk]  # A slice is not a copy.
            attempt = partial(self._predict.logits, name, version, to_iq(samples))
            answered_by, answer = retrying(attempt, self._pacing.timeout_s)
            if answered_by != known.version:
                raise NotFound(f"the replicas of the classifier serve different versions of {name}")
            logits[rows] = answer

        self._pacing.each_chunk(ask, len(usable), chunk_frames(frames.frame_length))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        labels = np.array(classes)[logits.argmax(axis=1)]
        labels[list(errors)] = ""
        return Classified(labels, odds / odds.sum(axis=1, keepdims=True), logits, classes, errors)


def _misfit(card: Card, frames: Frames) -> str:
    return card.misfit(frames.frame_length, frames.sample_rate_hz)
