"""Brings a burst to a model's baseband and rate, and carries changes back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import scipy
from scipy import fft

from iqduel.bursts.find import Box
from iqduel.bursts.measure import mix
from iqduel.files.recording import Layout
from iqduel.frames import Array, Frames

_MAX_FRAMES_A_PIECE = 32
_MAX_PIECE_SAMPLES = 1 << 20


@dataclass(frozen=True)
class Tuner:
    """Works on pieces: ranges of the recording that each become a whole number of frames.

    The model hears the whole of its band, noise included, as it did in training. Only other
    bursts are filtered out.
    """

    box: Box
    offset: float
    decimation: float
    """Samples of the recording for each that the model gets."""
    frame_length: int
    neighbours: tuple[Box, ...]

    def pieces(self, most_frames: int | None = None) -> list[range]:
        """All of them, or enough for about `most_frames`, spread over the burst."""
        span = self.frame_length * self.decimation
        frames = int((self.box.end - self.box.start) / span)
        each = int(np.clip(_MAX_PIECE_SAMPLES / span, 1, _MAX_FRAMES_A_PIECE))
        firsts = range(0, frames, each)
        if most_frames:
            firsts = firsts[:: frames // max(most_frames, each) + 1]
        ends = ((first * span, min(first + each, frames) * span) for first in firsts)
        return [range(self.box.start + round(a), self.box.start + round(b)) for a, b in ends]

    def read(self, layout: Layout, file: IO[bytes], pieces: list[range]) -> Iterator[Frames]:
        for piece in pieces:
            yield Frames(self.down(layout.read(file, piece.start, len(piece)), piece))

    def down(self, samples: Array, piece: range) -> Array:
        """Frames `[n, frame_length]`, scaled as the recording is."""
        count = round(len(piece) / self.decimation / self.frame_length) * self.frame_length
        samples = samples - self.box.dc
        if self.decimation == 1 and not self.offset:
            return samples.reshape(-1, self.frame_length)
        spectrum = fft.fft(mix(samples, -self.offset))
        frequency = (fft.fftfreq(len(samples)) + self.offset + 0.5) % 1 - 0.5
        for other in self.neighbours:
            if other.start < piece.stop and piece.start < other.end:
                theirs = (frequency > other.low) & (frequency < other.high)
                theirs &= (frequency < self.box.low) | (frequency > self.box.high)
                # Down to the noise floor, not to zero: a hole would look tampered with.
                level = np.sqrt(self.box.floor * len(samples))
                spectrum[theirs] *= level / (np.abs(spectrum[theirs]) + level * 1e-3)
        tuned = scipy.signal.resample(spectrum, count, domain="freq")
        return np.reshape(tuned, (-1, self.frame_length))

    def up(self, change: Array, piece: range) -> Array:
        """A change to the frames of `piece`, as a change to the recording's samples."""
        return mix(scipy.signal.resample(change.ravel(), len(piece)), self.offset)
