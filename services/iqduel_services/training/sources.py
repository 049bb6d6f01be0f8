"""Where training frames come from: a user's data set, or a simulator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
from scipy import fft

from iqduel.card import Card
from iqduel.errors import BadFrame, InvalidInput
from iqduel.fingerprints import fingerprints, lookup_keys
from iqduel.frames import Array, Frames, faults, unit_power
from iqduel.signals.baseband import Rng, phasor, white_noise
from iqduel.signals.simulate import SIMULATORS, SNR_GRID_DB, simulate
from iqduel_services.defences.thresholds import MIN_CLEAN_FRAMES

MIN_FRAMES_PER_CLASS = 10
MIN_FRAME_LENGTH = 32
MAX_FRAME_LENGTH = 4096
_HELD_OUT_SHARE = 0.15
_FILTERED_SHARE = 0.3


class FrameSource(Protocol):
    classes: tuple[str, ...]
    held_out: Frames
    """Frames that `draw` never returns, for accuracy and the guard's thresholds."""

    def draw(self, rng: Rng, count: int) -> tuple[Array, Array]:
        """Random frames at their own amplitude, complex64 `[count, N]`, and their class indices."""

    def receive(self, rng: Rng, samples: Array) -> Array:
        """Frames `[..., count, N]` as receivers pass them to a guard, one receiver for each row."""


class LabelledFrames:
    """A user's labelled frames, each draw with a fresh carrier phase."""

    def __init__(self, frames: Frames, card: Card | None = None) -> None:
        """With a `card`, the frames may have only some of its classes."""
        card = card or Card(_classes_of(frames), frames.frame_length)
        frames = _checked(frames, card)
        names, inverse = np.unique(np.asarray(frames.labels), return_inverse=True)
        targets = np.array([card.classes.index(name) for name in names])[inverse]
        held = _held_out(targets, frames.snr_db)
        if held.sum() < MIN_CLEAN_FRAMES:
            needed = round(MIN_CLEAN_FRAMES / _HELD_OUT_SHARE, -2)
            raise InvalidInput(
                f"training needs about {needed:.0f} frames or more; got {len(frames)}"
            )
        self.classes = card.classes
        self.held_out = frames[held]
        self._samples = frames.samples[~held]
        self._targets = targets[~held].astype(np.int32)

    def draw(self, rng: Rng, count: int) -> tuple[Array, Array]:
        rows = rng.integers(len(self._samples), size=count)
        return _any_phase(rng, self._samples[rows]), self._targets[rows]

    def receive(self, rng: Rng, samples: Array) -> Array:
        """Unchanged: they have been through the user's receiver already."""
        return samples


class Simulator:
    """A pool of noise-free frames, each draw with a fresh phase and noise at one of `snrs_db`."""

    def __init__(self, kind: str, pool: int, snrs_db: Sequence[float], seed: int) -> None:
        self.classes: tuple[str, ...] = SIMULATORS[kind].CLASSES
        self.held_out = simulate(kind, 24_000, (*SNR_GRID_DB, 24, 30, 40, 100), seed + 1)
        self._samples = simulate(kind, pool, None, seed).samples
        self._snrs_db = np.array(snrs_db, np.float32)

    def draw(self, rng: Rng, count: int) -> tuple[Array, Array]:
        rows = rng.integers(len(self._samples), size=count)
        samples = _any_phase(rng, self._samples[rows])
        noise_gain = 10 ** (-rng.choice(self._snrs_db, (count, 1)) / 20)
        samples += white_noise(rng, samples.shape) * noise_gain
        return unit_power(samples), (rows % len(self.classes)).astype(np.int32)

    def receive(self, rng: Rng, samples: Array) -> Array:
        """Filters some frames, or the guard would take any anti-alias filter for an attack."""
        count, length = samples.shape[-2:]
        cutoff = rng.uniform(0.39, 0.5, (count, 1))
        order = np.exp(rng.uniform(np.log(6), np.log(300), (count, 1)))
        butterworth = (1 + (np.abs(fft.fftfreq(length)) / cutoff) ** (2 * order)) ** -0.5
        gain = np.where(rng.random((count, 1)) < _FILTERED_SHARE, butterworth, 1)
        return fft.ifft(fft.fft(samples) * gain.astype(np.float32))


def _any_phase(rng: Rng, samples: Array) -> Array:
    return samples * phasor(rng.uniform(0, 2 * np.pi, (len(samples), 1)))


def _classes_of(frames: Frames) -> tuple[str, ...]:
    """Names that differ only in letter case are one class."""
    names = [] if frames.labels is None else np.unique(frames.labels).tolist()
    return tuple(sorted({name.casefold(): name for name in reversed(names)}.values()))


def with_known_labels(frames: Frames, card: Card) -> Frames:
    """The frames with every label in the card's spelling."""
    return replace(frames, labels=card.known_labels(frames.labels))


def check_test_frames(tests: Frames, training: Frames, symbol_samples: float | None) -> Frames:
    """Test frames, labelled as the trained model will label them."""
    if shared := np.isin(lookup_keys(tests.samples), fingerprints(training.samples)).any(1).sum():
        raise InvalidInput(f"{shared} of the test frames are also training frames")
    card = Card(
        _classes_of(training), training.frame_length, training.sample_rate_hz, symbol_samples
    )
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
