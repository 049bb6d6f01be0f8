"""What a model says about itself."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array

FORMAT_VERSION = 1
_RATE_TOLERANCE = 0.001  # Room for a rate that was rounded, or measured.


@dataclass(frozen=True)
class Card:
    """Stored beside a model's networks, and served by the classifier's `card` signature.

    Attributes:
        classes: class names, in the order of the logits.
        frame_length: complex samples in a frame.
        sample_rate_hz: of the training frames, if they stated one.
        symbol_samples: samples a symbol that the front end resamples bursts to.
        scale: how the classifier scales each frame first: `rms`, or as `iqduel adopt` was told.
        feature_layer: the Keras layer that feature attacks work on.
        recipe: how the model was trained.
        accuracy: on held-out frames, over all their SNRs.
        thresholds: the calibration of each guard policy, by name; empty without a guard.
        lobe_share: the share of the band that a burst's main lobe is resampled to fill.
    """

    classes: tuple[str, ...]
    frame_length: int
    sample_rate_hz: float | None = None
    symbol_samples: float | None = None
    scale: str = "rms"
    feature_layer: str = "features"
    recipe: dict[str, Any] = field(default_factory=dict)
    accuracy: float | None = None
    thresholds: dict[str, Any] = field(default_factory=dict)
    lobe_share: float | None = None

    @property
    def takes_whole_band(self) -> bool:
        """Whether it hears all of a capture at its own rate, and not each burst by itself."""
        return not (self.symbol_samples or self.lobe_share)

    @property
    def has_witness(self) -> bool:
        """Whether its guard holds out against an attacker who has a copy."""
        return "witness" in self.recipe

    def min_false_alarm(self, policy: str | None) -> float:
        """The lowest rate that its guard is calibrated for. The paper's two stages share it."""
        if policy == "paper":
            return float(2 * self.thresholds["paper"]["kl"]["rates"][0])
        return float(self.thresholds["learned"]["rates"][0])

    def misfit(self, frame_length: float, sample_rate_hz: float | None) -> str:
        """Why the model cannot judge such a frame. Empty if it can."""
        if frame_length != self.frame_length:
            return f"it has {frame_length:.10g} samples, and the model takes {self.frame_length}"
        own = self.sample_rate_hz if self.takes_whole_band else None
        if rates_differ(sample_rate_hz, own):
            return (
                f"its sample rate is {sample_rate_hz:.10g} S/s, "
                f"and the model takes the whole band at {own:.10g} S/s"
            )
        return ""

    def check_sample_rate(self, sample_rate_hz: float | None) -> None:
        """Raises `InvalidInput` if no frame of a file or stream at this rate could be judged."""
        if why := self.misfit(self.frame_length, sample_rate_hz):
            raise InvalidInput(f"the input does not fit: {why}")

    def class_named(self, name: str) -> str | None:
        """The model's own spelling of `name`, whatever its letter case."""
        if name in self.classes:
            return name
        return next((own for own in self.classes if own.casefold() == name.casefold()), None)

    def spell(self, labels: Array) -> Array:
        """`labels` in the model's spelling, with `""` for those that it does not know."""
        names, inverse = np.unique(labels, return_inverse=True)
        return np.array([self.class_named(name) or "" for name in names.tolist()], np.str_)[inverse]

    def known_labels(self, labels: Array | None) -> Array:
        """As `spell`, but every frame must have one of the model's classes."""
        if labels is None or (labels == "").any():
            raise InvalidInput("every frame needs a label")
        if (unknown := (spelt := self.spell(labels)) == "").any():
            raise InvalidInput(
                f"the data has the class {str(labels[unknown][0])!r}, "
                f"and the model only {', '.join(self.classes)}"
            )
        return spelt

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Card:
        known = stated_fields(cls, text)
        return cls(**{**known, "classes": tuple(known["classes"])})


def rates_differ(stated_hz: float | None, own_hz: float | None) -> bool:
    return bool(stated_hz and own_hz and not abs(stated_hz / own_hz - 1) <= _RATE_TOLERANCE)


def stated_fields(card: Any, text: str | bytes) -> dict[str, Any]:
    """Those of the dataclass `card`. Fields that a later iqduel added are ignored."""
    stated = json.loads(text)
    if (version := stated["format_version"]) != FORMAT_VERSION:
        raise InvalidInput(
            f"the model has format {version}, and this iqduel reads format {FORMAT_VERSION}; "
            "upgrade iqduel"
        )
    return {f.name: stated[f.name] for f in fields(card) if f.name in stated}
