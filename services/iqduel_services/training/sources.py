"""Where training frames come from: the interface, and a user's data set."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from iqduel.card import Card
from iqduel.errors import BadFrame, InvalidInput
from iqduel.fingerprints import lookup_keys
from iqduel.frames import Array, Frames, faults
from iqduel.signals.baseband import Rng, phasor
from iqduel.signals.receivers import cheap_receiver
from iqduel_services.defences.policy import CleanFrames
from iqduel_services.defences.thresholds import MIN_CLEAN_FRAMES

MIN_FRAMES_PER_CLASS = 10
MIN_FRAME_LENGTH = 32
MAX_FRAME_LENGTH = 4096
_HELD_OUT_SHARE = 0.15
_MAX_TURNS_A_FRAME = 0.05  # Of carrier offset. More would fool a classifier that never met any.
_RECEIVED_SHARE = 0.4


class FrameSource(Protocol):
    classes: tuple[str, ...]

    @property
    def held_out(self) -> Frames:
        """Frames that `draw` never returns, for accuracy and the guard's thresholds."""

    def calibration_frames(self) -> CleanFrames:
        """Held-out frames, in sets for each of which a false-alarm rate should hold."""

    def draw(self, rng: Rng, count: int) -> tuple[Array, Array]:
        """Random frames at their own amplitude, complex64 `[count, N]`, and their class indices."""

    def receive(self, rng: Rng, samples: Array) -> Array:
        """Frames of another origin, some of them through the receivers that `draw` knows."""


class LabelledFrames:
    """A user's labelled frames, each draw with a fresh carrier phase."""

    def __init__(
        self, frames: Frames, card: Card | None = None, *, other_receivers: bool = False
    ) -> None:
        """With a `card`, the frames may have only some of its classes.

        With `other_receivers`, some draws also meet faults that the user's receiver may lack.
        """
        card = card or card_for(frames)
        card.check_sample_rate(frames.sample_rate_hz)
        frames = _checked(frames, card)
        names, inverse = np.unique(np.asarray(frames.labels), return_inverse=True)
        targets = np.array([card.classes.index(name) for name in names])[inverse]
        held = _held_out(targets, frames.snr_db)
        if held.sum() < MIN_CLEAN_FRAMES:
            needed = round(MIN_CLEAN_FRAMES / _HELD_OUT_SHARE, -2)
            raise InvalidInput(
                f"training needs about {needed:.0f} frames or more; got {len(frames)}"
            )
        self.classes, self._other_receivers = card.classes, other_receivers
        self.held_out = frames[held]
        self._samples = frames.samples[~held]
        self._targets = targets[~held].astype(np.int32)

    def calibration_frames(self) -> CleanFrames:
        frames = self.held_out
        return CleanFrames(frames.samples, np.zeros(len(frames), int), frames.snr_db)

    def __len__(self) -> int:
        return len(self._samples)

    def draw(self, rng: Rng, count: int) -> tuple[Array, Array]:
        rows = rng.integers(len(self._samples), size=count)
        turned = self._samples[rows] * phasor(rng.uniform(0, 2 * np.pi, (count, 1)))
        return self.receive(rng, turned), self._targets[rows]

    def receive(self, rng: Rng, samples: Array) -> Array:
        if not self._other_receivers:
            return samples
        received, rows = samples.copy(), rng.random(len(samples)) < _RECEIVED_SHARE
        receiver = cheap_receiver(_MAX_TURNS_A_FRAME / samples.shape[1])
        received[rows] = receiver.receive(rng, samples[rows], sample_rate_hz=1)
        return received


def card_for(frames: Frames, symbol_samples: float | None = None) -> Card:
    """Of a model that is trained on `frames`. Names that differ only in case are one class."""
    names = [] if frames.labels is None else np.unique(frames.labels).tolist()
    classes = tuple(sorted({name.casefold(): name for name in reversed(names)}.values()))
    return Card(classes, frames.frame_length, frames.sample_rate_hz, symbol_samples)


def with_known_labels(frames: Frames, card: Card) -> Frames:
    """The frames with every label in the card's spelling."""
    return replace(frames, labels=card.known_labels(frames.labels))


def check_test_frames(tests: Frames, card: Card, training_fingerprints: Array) -> Frames:
    """The frames in the card's spelling, if they can test its model fairly."""
    if shared := np.isin(lookup_keys(tests.samples), training_fingerprints).any(axis=1).sum():
        raise InvalidInput(f"{shared} of the test frames are also training frames")
    card.check_sample_rate(tests.sample_rate_hz)
    return with_known_labels(tests, card)


def _checked(frames: Frames, card: Card) -> Frames:
    frames = with_known_labels(frames, card)
    if not MIN_FRAME_LENGTH <= frames.frame_length <= MAX_FRAME_LENGTH:
        raise InvalidInput(
            f"training takes frames of {MIN_FRAME_LENGTH} to {MAX_FRAME_LENGTH} samples; "
            f"these have {frames.frame_length}"
        )
    if found := faults(frames.samples):
        raise BadFrame(*min(found.items()))
    names, counts = np.unique(np.asarray(frames.labels), return_counts=True)
    if len(names) < 2:
        raise InvalidInput(f"training needs at least two classes; found {names.tolist()}")
    if counts.min() < MIN_FRAMES_PER_CLASS:
        raise InvalidInput(
            f"training needs {MIN_FRAMES_PER_CLASS} frames of each class; "
            f"{names[counts.argmin()]} has {counts.min()}"
        )
    return frames


def _held_out(targets: Array, snr_db: Array | None) -> Array:
    """Marks the last frames of each class and SNR.

    Neighbours in a recording overlap or share a channel, so a random split would leak.
    """
    levels = np.zeros(len(targets)) if snr_db is None else np.nan_to_num(snr_db, nan=999)
    held = np.zeros(len(targets), bool)
    for target in np.unique(targets):
        rows = np.flatnonzero(targets == target)
        # With few frames at each SNR, as when it is measured, the class is one group.
        groups = np.round(levels[rows] / 2)
        if len(rows) < MIN_FRAMES_PER_CLASS * len(np.unique(groups)):
            groups[:] = 0
        for group in np.unique(groups):
            members = rows[groups == group]
            held[members[round(len(members) * (1 - _HELD_OUT_SHARE)) :]] = True
    return held
