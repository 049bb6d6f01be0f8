"""A model: a classifier, its guard's networks and their card, and the folder that holds them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from iqduel.card import Card
from iqduel.frames import Array, fingerprints
from iqduel_services.models import layers  # noqa: F401 - Registers the layers that files name.
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.frozen import frozen

CARD_FILE = "card.json"
_CLASSIFIER_FILE = "classifier.keras"
_SEEN_FILE = "seen.npy"
_GUARD_FOLDER = "guard"


@dataclass(frozen=True, eq=False)
class Model:
    """Never changes once made, and is safe across threads."""

    card: Card
    classifier: keras.Model
    """Frames `[batch, N, 2]` of any amplitude to logits."""
    guard: Mapping[str, keras.Model] = field(default_factory=dict)
    seen: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """Fingerprints of the user's frames that training or calibration saw."""
    network: keras.Model = field(init=False)
    """The classifier as attacks and guards run it."""
    features: keras.Model = field(init=False)
    """Frames to the hidden layer that feature attacks work on, and the logits."""
    logits: Compiled = field(init=False)

    def __post_init__(self) -> None:
        hidden = self.classifier.get_layer(self.card.feature_layer).output
        features = frozen(keras.Model(self.classifier.input, [hidden, self.classifier.output]))
        network = keras.Model(features.input, features.output[1])
        object.__setattr__(self, "features", features)
        object.__setattr__(self, "network", network)
        object.__setattr__(self, "logits", Compiled(lambda iq: network(iq, training=False)))

    def having_seen(self, samples: Array) -> Model:
        return replace(self, seen=np.union1d(self.seen, fingerprints(samples)))

    def with_thresholds(self, thresholds: dict[str, Any]) -> Model:
        return replace(self, card=replace(self.card, thresholds=thresholds))

    def save(self, folder: Path) -> None:
        (folder / _GUARD_FOLDER).mkdir(parents=True)
        (folder / CARD_FILE).write_text(self.card.to_json(), encoding="utf-8")
        self.classifier.save(folder / _CLASSIFIER_FILE)
        if self.seen.size:
            np.save(folder / _SEEN_FILE, self.seen)
        for name, network in self.guard.items():
            network.save(folder / _GUARD_FOLDER / f"{name}.keras")

    @classmethod
    def load(cls, folder: Path) -> Model:
        paths = (folder / _GUARD_FOLDER).glob("*.keras")
        return cls(
            read_card(folder),
            keras.saving.load_model(folder / _CLASSIFIER_FILE, compile=False),
            {path.stem: keras.saving.load_model(path, compile=False) for path in paths},
            np.load(seen) if (seen := folder / _SEEN_FILE).exists() else np.zeros(0, np.int64),
        )


def read_card(folder: Path) -> Card:
    return Card.from_json((folder / CARD_FILE).read_bytes())
