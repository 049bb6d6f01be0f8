"""What one version of a model consists of."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import numpy as np

from iqduel.card import Card
from iqduel.fingerprints import fingerprints
from iqduel.frames import Array


@dataclass(frozen=True, eq=False)
class Model:
    """Never changes once made, and is safe across threads."""

    card: Card
    classifier: keras.Model
    """Frames `[batch, N, 2]` of any amplitude to logits."""
    guard_networks: Mapping[str, keras.Model] = field(default_factory=dict)
    training_fingerprints: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """Of the user's frames that training or calibration saw, sorted."""

    def trained_on(self, samples: Array) -> Model:
        known = np.union1d(self.training_fingerprints, fingerprints(samples))
        return replace(self, training_fingerprints=known)

    def with_card(self, **fields: Any) -> Model:
        return replace(self, card=replace(self.card, **fields))


def copy_of(network: keras.Model) -> keras.Model:
    copy = type(network).from_config(network.get_config())
    copy.set_weights(network.get_weights())
    return copy
