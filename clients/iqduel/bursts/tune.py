"""Brings a stretch of a burst to a model's baseband and rate, and carries changes back."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from iqduel.bursts.box import Box
from iqduel.bursts.waterfall import Excerpt
from iqduel.frames import Array

_RINGING = 8


@dataclass(frozen=True)
class Tuner:
    """The model hears the whole of its band, noise included. Only other bursts are filtered out."""

    box: Box
    centre: float
    rate: float
    """Samples that the model gets for each of the recording's."""
    frame_length: int
    neighbours: tuple[Box, ...]
    dc: complex

    def frames(self, excerpt: Excerpt, most: int | None = None) -> Array:
        """`[n, frame_length]`, scaled as the recording is: all of them, or `most` spread out.

        The last frame overlaps the one before. A burst that is shorter than a frame is repeated.
        """
        size = excerpt.padded_size
        spectrum = excerpt.spectrum(self.centre, self.rate, size)
        for other in self.neighbours:
            if other.band_gap(self.box) < self.rate / 2:
                self._mute(
                    spectrum,
                    other,
                    np.sqrt(self.box.floor * len(excerpt.samples) / excerpt.step) / size,
                )
        samples = fft.ifft(spectrum, norm="forward")[: excerpt.retuned_count(self.rate)]
        if len(samples) <= self.frame_length:
            return np.resize(samples, (1, self.frame_length))
        starts = self._starts(len(samples))
        if most and len(starts) > most:
            starts = starts[np.linspace(0, len(starts) - 1, most).round().astype(int)]
        return samples[starts[:, None] + np.arange(self.frame_length)]

    def with_ringing(self, sample_count: int) -> "Tuner":
        """A little longer at each end, so that a change takes in what the filter spreads there."""
        reach = round(_RINGING / self.rate)
        start, end = max(self.box.start - reach, 0), min(self.box.end + reach, sample_count)
        return replace(self, box=self.box.during(start, end))

    def down(self, samples: Array) -> Array:
        """All the frames of the recording's own `samples` in the box."""
        return self.frames(Excerpt(samples - self.dc, self.box.start))

    def up(self, change: Array) -> Array:
        """A change to the frames that `down` gave, as a change to its samples."""
        excerpt = Excerpt(np.empty(self.box.duration, np.complex64), self.box.start)
        count = excerpt.retuned_count(self.rate)
        samples = change.ravel()[:count].copy()
        if count > self.frame_length:
            last = (len(change) - 1) * self.frame_length
            samples[last:] = change[-1, last - count :]
        return excerpt.untuned(samples, self.centre, self.rate)

    def _starts(self, count: int) -> Array:
        return np.minimum(np.arange(0, count, self.frame_length), count - self.frame_length)

    def _mute(self, spectrum: Array, other: Box, level: float) -> None:
        """Down to the noise floor, not to zero: a hole would look tampered with."""
        frequency = fft.fftfreq(len(spectrum)) * self.rate + self.centre
        theirs = np.abs(frequency - other.centre) < 0.6 * other.width
        theirs &= (frequency < self.box.low) | (frequency > self.box.high)
        spectrum[theirs] *= level / np.maximum(np.abs(spectrum[theirs]), level + 1e-37)
