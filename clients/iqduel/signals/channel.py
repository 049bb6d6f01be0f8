"""The channel between a transmitter and a listener."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from iqduel.errors import InvalidInput
from iqduel.frames import Array, Frames, as_frames, rms
from iqduel.signals.baseband import Rng, delay, phasor, white_noise

Band = tuple[float, float]
_MAX_ECHO_DELAY_SAMPLES = 3


class Realisation(NamedTuple):
    """Drawn channels, each part complex64 `[count, N]`, in the order that they apply."""

    rotation: Array
    """Carrier phase and offset: multiplies the samples."""
    response: Array
    """Timing, echo and filter: multiplies the spectrum."""
    noise: Array
    """For a frame of unit power: added last."""

    def apply(self, samples: Any, amplitude: Any, transforms: Any = fft) -> Any:
        """Complex frames `[count, N]` of that RMS `amplitude`, each through its channel.

        The arrays are NumPy's or, with `tf.signal` as `transforms`, TensorFlow's.
        """
        heard = transforms.ifft(transforms.fft(samples * self.rotation) * self.response)
        return heard + self.noise * amplitude


@dataclass(frozen=True)
class Channel:
    """Ranges from which each frame's channel is drawn uniformly.

    Attributes:
        max_phase_rad: carrier phase, either way.
        max_carrier_offset_hz: either way; by default 1/800 of the sample rate.
        max_timing_offset_samples: either way, wrapping round the frame; by default 1/40 of it.
        max_echo_gain: amplitude of a second path, up to three samples late.
        snr_db: the frame's whole power over the noise's, before the filter.
        filter_hz: the band, low to high, that the listener's channel filter passes.
    """

    max_phase_rad: float = np.pi
    max_carrier_offset_hz: float | None = None
    max_timing_offset_samples: float | None = None
    max_echo_gain: float = 0.2
    snr_db: float = 10.0
    filter_hz: Band | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.startswith("max_") and value is not None and not 0 <= value <= 1e9:
                raise InvalidInput(f"{name} must be between 0 and 1e9; got {value}")
        if not -50 <= self.snr_db <= 200:
            raise InvalidInput(f"the channel's snr_db must be -50 to 200; got {self.snr_db}")

    def apply(self, frames: Frames | ArrayLike, seed: int = 0) -> Frames:
        """What a listener receives: each frame through its own draw."""
        sent = as_frames(frames)
        rng = np.random.default_rng(seed)
        drawn = self.draw(rng, len(sent), sent.frame_length, sent.sample_rate_hz)
        heard = drawn.apply(sent.samples, rms(sent.samples))
        return Frames(heard, sent.labels, np.full(len(sent), self.snr_db), sent.sample_rate_hz)

    def draw(self, rng: Rng, count: int, length: int, sample_rate_hz: float | None) -> Realisation:
        max_offset = 1 / 800
        if self.max_carrier_offset_hz is not None:
            max_offset = _cycles(
                "max_carrier_offset_hz", self.max_carrier_offset_hz, sample_rate_hz
            )
        max_timing = self.max_timing_offset_samples
        phase, offset, timing = rng.uniform(-1, 1, (3, count))
        timing *= length / 40 if max_timing is None else max_timing
        rotation = phasor(
            self.max_phase_rad * phase[:, None]
            + 2 * np.pi * max_offset * offset[:, None] * np.arange(length)
        )

        gain, turn, lag = rng.random((3, count))
        gain *= self.max_echo_gain
        echo = (gain * phasor(2 * np.pi * turn))[:, None].astype(np.complex64)
        response = delay(length, timing) * (1 + echo * delay(length, lag * _MAX_ECHO_DELAY_SAMPLES))
        response *= (1 + gain[:, None] ** 2) ** -0.5

        noise = white_noise(rng, (count, length)) * np.float32(10 ** (-self.snr_db / 20))
        if self.filter_hz is not None:
            low, high = band_in_cycles("filter_hz", self.filter_hz, sample_rate_hz)
            passed = (fft.fftfreq(length) >= low) & (fft.fftfreq(length) <= high)
            response *= passed
            noise = fft.ifft(noise * passed, norm="ortho")
        return Realisation(rotation, response, noise)


def band_in_cycles(name: str, band_hz: Band, sample_rate_hz: float | None) -> Band:
    """The edges of the setting `name` in cycles a sample, checked against the sampled band."""
    low, high = (_cycles(name, edge, sample_rate_hz) for edge in band_hz)
    if not -0.5 <= low < high <= 0.5:
        raise InvalidInput(
            f"{name} must run from low to high, within half of the sample rate "
            f"({sample_rate_hz:g} Hz) either side of 0; got {band_hz}"
        )
    return low, high


def _cycles(name: str, hz: float, sample_rate_hz: float | None) -> float:
    if not sample_rate_hz:
        raise InvalidInput(f"{name} needs a sample rate, and neither frames nor model state one")
    return hz / sample_rate_hz
