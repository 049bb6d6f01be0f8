"""Training frames from our simulators: any transmitter, behind perfect and cheap receivers."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from iqduel.frames import Array, Frames, join, unit_power
from iqduel.signals import hop
from iqduel.signals.baseband import Rng
from iqduel.signals.receivers import PERFECT, cheap_receiver
from iqduel.signals.simulate import SIMULATORS, SNR_GRID_DB, simulate
from iqduel_services.defences.policy import CleanFrames

MAX_OFFSET_HZ = {"hop": 3_000, "fixed": 5_000}
HELD_OUT_SNRS_DB = (*SNR_GRID_DB, 24, 30, 40, 100)
_POOL_SAMPLES = 1 << 27
_FRAMES_A_STREAM = 4
_MARGIN = 16  # Samples that are cut from each end, where a filter wraps round.
_HELD_OUT_BLOCKS = 32


class Simulated:
    """Each draw is cut from a pool of streams, and gets a new receiver and new noise."""

    def __init__(self, kind: str, snrs_db: Sequence[float], seed: int) -> None:
        self._kind, self._snrs_db, self._seed = kind, np.array(snrs_db), seed
        self._simulator = simulator = SIMULATORS[kind]
        self.classes: tuple[str, ...] = simulator.CLASSES
        self._cut = fft.next_fast_len(simulator.FRAME_LENGTH + 2 * _MARGIN, real=True)
        self._receivers = PERFECT, cheap_receiver(MAX_OFFSET_HZ[kind])

    @cached_property
    def held_out(self) -> Frames:
        rng, each = np.random.default_rng(self._seed + 1), 500 // len(self.classes)
        snrs_db = rng.choice(HELD_OUT_SNRS_DB, (_HELD_OUT_BLOCKS, each * len(self.classes)))
        blocks = [self._frames(rng, self._streams(rng, each, self._cut), row) for row in snrs_db]
        labels = np.resize(self.classes, snrs_db.size)
        return Frames(
            np.concatenate(blocks), labels, snrs_db.ravel(), self._simulator.SAMPLE_RATE_HZ
        )

    def calibration_frames(self) -> CleanFrames:
        """Any transmitter behind any receiver, and then what `simulate` makes by default."""
        plain = simulate(self._kind, len(self.held_out), HELD_OUT_SNRS_DB, self._seed + 1)
        both = join([self.held_out, plain])
        return CleanFrames(both.samples, np.arange(2).repeat(len(plain)), both.snr_db)

    def draw(self, rng: Rng, count: int) -> tuple[Array, Array]:
        rows, starts = (rng.integers(size, size=count) for size in self._cuts.shape[:2])
        samples = self._frames(rng, self._cuts[rows, starts], rng.choice(self._snrs_db, count))
        return samples, (rows % len(self.classes)).astype(np.int32)

    def receive(self, rng: Rng, samples: Array, snr_db: Array | None = None) -> Array:
        chosen = rng.integers(len(self._receivers), size=len(samples))
        received = np.empty_like(samples)
        for index, receiver in enumerate(self._receivers):
            rows, rate = chosen == index, self._simulator.SAMPLE_RATE_HZ
            levels = None if snr_db is None else snr_db[rows]
            received[rows] = receiver.receive(rng, samples[rows], rate, levels)
        return received

    def _frames(self, rng: Rng, cuts: Array, snr_db: Array) -> Array:
        received = self.receive(rng, cuts, snr_db)
        return unit_power(received[:, _MARGIN:][:, : self._simulator.FRAME_LENGTH])

    @cached_property
    def _cuts(self) -> Array:
        """`[streams, starts, samples]`, as a view of the pool."""
        rng, length = np.random.default_rng(self._seed), _FRAMES_A_STREAM * self._cut
        each = (1 << 21) // length // len(self.classes)
        pool = [self._streams(rng, each, length) for _ in range(_POOL_SAMPLES >> 21)]
        return sliding_window_view(np.concatenate(pool), self._cut, axis=1)

    def _streams(self, rng: Rng, each: int, length: int) -> Array:
        """The classes in turn. Half of the hoppers are the paper's."""

        def of_class(label: str) -> Array:
            if self._kind != "hop":
                return self._simulator.streams(rng, label, each, length)
            hoppers = (hop.any_hopper(rng) if i % 2 else hop.Hopper() for i in range(each))
            return np.concatenate([hopper.streams(rng, label, 1, length) for hopper in hoppers])

        streams = np.stack([of_class(label) for label in self.classes], axis=1, dtype=np.complex64)
        return streams.reshape(-1, length)
