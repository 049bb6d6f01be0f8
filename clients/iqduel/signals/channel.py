"""The one model of a channel and a receiver, for simulation, training, attacks and evaluation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from iqduel.errors import InvalidInput
from iqduel.frames import Array, Frames, as_frames, rms
from iqduel.signals.baseband import Rng, delay, phasor, white_noise
from iqduel.signals.realisation import Realisation

Band = tuple[float, float]
_MAX_ECHO_DELAY_SAMPLES = 3
_MAX_SLIP_SAMPLES = 0.5
_FADING_DELAYS = np.array([0, 0.9, 1.7])
_FADING_GAINS = np.array([1, 0.8, 0.3])
_LEVEL_SPREAD_DB = 20
_LIMITS = {
    "snr_db": (-50, 200),
    "min_passband": (0.05, 1),
    "max_spur_db": (-200, 60),
    "max_dc_db": (-200, 60),
    "max_gain_imbalance_db": (0, 20),
    "max_phase_imbalance_deg": (0, 45),
    "max_gain_step_db": (0, 60),
    "min_full_scale_db": (-40, 60),
    "fault_share": (0, 1),
}


@dataclass(frozen=True)
class Channel:
    """Ranges from which each frame's channel and receiver are drawn.

    The fields from `max_fading` on are faults, and are off by default. Their levels are against
    the received frame's RMS. docs/signals.md describes each.
    """

    max_phase_rad: float = np.pi
    max_carrier_offset_hz: float | None = None
    """By default 1/800 of the sample rate."""
    max_timing_offset_samples: float | None = None
    """By default 1/40 of the frame, which wraps round."""
    max_echo_gain: float = 0.2
    snr_db: float = 10.0
    """The frame's whole power over the noise's, before any filter."""
    filter_hz: Band | None = None

    max_fading: float | None = None
    max_drift_hz: float | None = None
    max_phase_noise_rad: float | None = None
    max_clock_error_ppm: float | None = None
    min_passband: float | None = None
    max_spur_db: float | None = None
    max_dc_db: float | None = None
    max_gain_step_db: float | None = None
    max_gain_imbalance_db: float | None = None
    max_phase_imbalance_deg: float | None = None
    max_adc_step: float | None = None
    min_full_scale_db: float | None = None
    fault_share: float = 1.0
    """The chance that a frame meets each of the faults that are set."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            low, high = _LIMITS.get(name, (0, 1e9))
            if name != "filter_hz" and value is not None and not low <= value <= high:
                raise InvalidInput(
                    f"the channel's {name} must be between {low:g} and {high:g}; got {value}"
                )

    def apply(self, frames: Frames | ArrayLike, seed: int = 0) -> Frames:
        """What a listener receives: each frame through its own draw."""
        sent = as_frames(frames)
        heard = self.receive(np.random.default_rng(seed), sent.samples, sent.sample_rate_hz)
        return Frames(heard, sent.labels, np.full(len(sent), self.snr_db), sent.sample_rate_hz)

    def receive(
        self, rng: Rng, samples: Array, sample_rate_hz: float | None, snr_db: Array | None = None
    ) -> Array:
        """`apply` on bare arrays. `snr_db`, one for each frame, replaces the channel's own."""
        count, length = samples.shape
        drawn = self.draw(rng, count, length, sample_rate_hz, snr_db)
        return np.asarray(drawn.apply(samples, rms(samples).astype(np.complex64)))

    def draw(
        self,
        rng: Rng,
        count: int,
        length: int,
        sample_rate_hz: float | None,
        snr_db: Array | None = None,
    ) -> Realisation:
        return _Draw(self, rng, count, length, sample_rate_hz, snr_db).realisation()


class _Draw:
    """Draws the parts of `count` channels."""

    def __init__(
        self,
        channel: Channel,
        rng: Rng,
        count: int,
        length: int,
        sample_rate_hz: float | None,
        snr_db: Array | None,
    ) -> None:
        self._channel, self._rng, self._rate = channel, rng, sample_rate_hz
        self._count, self._length = count, length
        snr_db = np.full(count, channel.snr_db) if snr_db is None else snr_db
        self._noise_rms = (10 ** (-snr_db[:, None] / 20)).astype(np.float32)
        self._received_rms = np.hypot(1, self._noise_rms)

    def realisation(self) -> Realisation:
        rotation, paths, slip, passed = (
            self._rotation(),
            self._paths(),
            self._slip(),
            self._filter(),
        )
        parts = [part for part in (paths, passed) if part is not None]
        if slip is not None:
            parts.append(np.ones_like(slip))
        response = np.prod(parts, axis=0, dtype=np.complex64) if parts else None
        analogue = self._noise(passed), self._gain(), self._image()
        return Realisation(rotation, response, slip, *analogue, *self._converter())

    def _rotation(self) -> Array:
        channel, time = self._channel, np.arange(self._length)
        max_offset = 1 / 800
        if channel.max_carrier_offset_hz is not None:
            max_offset = _cycles("max_carrier_offset_hz", channel.max_carrier_offset_hz, self._rate)
        radians = self._either_way(channel.max_phase_rad)
        if max_offset:
            radians = radians + 2 * np.pi * self._either_way(max_offset) * time
        if channel.max_drift_hz:
            drift = self._either_way(_cycles("max_drift_hz", channel.max_drift_hz, self._rate))
            radians = radians + np.pi * drift * self._met() * time**2 / self._length
        if channel.max_phase_noise_rad:
            steps = self._rng.standard_normal((self._count, self._length), np.float32)
            wander = self._up_to(channel.max_phase_noise_rad) * self._met() / self._length**0.5
            radians = radians + np.cumsum(steps, axis=1) * wander.astype(np.float32)
        return np.broadcast_to(phasor(radians), (self._count, self._length))

    def _paths(self) -> Array | None:
        channel, factors = self._channel, []
        max_timing = channel.max_timing_offset_samples
        if max_timing := self._length / 40 if max_timing is None else max_timing:
            factors.append(delay(self._length, self._either_way(max_timing)[:, 0]))
        if channel.max_echo_gain:
            gain = self._up_to(channel.max_echo_gain).astype(np.float32)
            echo = gain * phasor(self._either_way(np.pi))
            lag = delay(self._length, self._up_to(_MAX_ECHO_DELAY_SAMPLES)[:, 0])
            factors.append((1 + echo * lag) / np.hypot(1, gain))
        if channel.max_fading:  # A Rician path with K = 4, and two Rayleigh echoes.
            taps = white_noise(self._rng, (self._count, 3)) * _FADING_GAINS
            taps[:, 0] = np.sqrt(4 / 5) + taps[:, 0] * np.sqrt(1 / 5)
            taps[:, 1:] *= self._up_to(channel.max_fading) * self._met()
            taps = (taps / np.linalg.norm(taps, axis=1, keepdims=True)).astype(np.complex64)
            lags = delay(self._length, _FADING_DELAYS[1:] * (0.5 + self._up_to(1)))
            factors.append(taps[:, :1] + taps[:, 1:2] * lags[:, 0] + taps[:, 2:] * lags[:, 1])
        return np.prod(factors, axis=0) if factors else None

    def _slip(self) -> Array | None:
        if not (ppm := self._channel.max_clock_error_ppm):
            return None
        if ppm * self._length > 1e6 * _MAX_SLIP_SAMPLES:
            raise InvalidInput(
                f"for frames of {self._length} samples, max_clock_error_ppm is at most "
                f"{1e6 * _MAX_SLIP_SAMPLES / self._length:.0f}; got {ppm:g}"
            )
        error = (self._either_way(ppm / 1e6) * self._met()).astype(np.complex64)
        return error * (np.arange(self._length, dtype=np.float32) - self._length / 2)

    def _filter(self) -> Array | None:
        channel, frequency = self._channel, fft.fftfreq(self._length).astype(np.float32)
        if not (channel.filter_hz or channel.min_passband):
            return None
        gain = np.ones((self._count, self._length), np.float32)
        if channel.min_passband:  # Butterworth's response, from gentle to a brick wall.
            rows = self._met()[:, 0]
            cutoff = self._rng.uniform(channel.min_passband / 2, 0.5, (rows.sum(), 1))
            order = np.exp(self._rng.uniform(np.log(6), np.log(300), (rows.sum(), 1)))
            exponent = 2 * order * (np.log(np.abs(frequency) + 1e-9) - np.log(cutoff))
            gain[rows] = 1 / np.sqrt(1 + np.exp(exponent.astype(np.float32).clip(-30, 30)))
        if channel.filter_hz:
            low, high = band_in_cycles("filter_hz", channel.filter_hz, self._rate)
            gain *= (frequency >= low) & (frequency <= high)
        return gain

    def _noise(self, passed: Array | None) -> Array | None:
        channel, parts = self._channel, []
        if self._noise_rms.max(initial=0) > 1e-9:
            noise = white_noise(self._rng, (self._count, self._length)) * self._noise_rms
            parts.append(noise if passed is None else fft.ifft(noise * passed, norm="ortho"))
        for max_db, max_radians in ((channel.max_spur_db, np.pi), (channel.max_dc_db, 0)):
            if max_db is not None:
                below_db = _LEVEL_SPREAD_DB * self._up_to(1) ** 2
                level = 10 ** ((max_db - below_db) / 20) * self._received_rms * self._met()
                turn = self._either_way(max_radians) * np.arange(self._length)
                parts.append(phasor(turn + self._either_way(np.pi)) * level.astype(np.float32))
        return sum(parts[1:], parts[0]) if parts else None

    def _gain(self) -> Array | None:
        """Up to four steps, either way between two levels."""
        if not (max_db := self._channel.max_gain_step_db):
            return None
        time, other = np.arange(self._length), np.zeros((self._count, self._length), bool)
        for reach in (1, 2, 3, 4):
            other ^= time > self._up_to(reach * self._length).astype(int)
        step_db = max_db * np.sqrt(self._up_to(1)) * self._met() * np.sign(self._either_way(1))
        return np.where(other, (10 ** (step_db / 20)).astype(np.complex64), np.complex64(1))

    def _image(self) -> Array | None:
        gain_db, degrees = (
            self._channel.max_gain_imbalance_db,
            self._channel.max_phase_imbalance_deg,
        )
        if not (gain_db or degrees):
            return None
        skew = np.radians(self._either_way(degrees or 0))
        q_branch = 10 ** (self._either_way(gain_db or 0) / 20) * np.exp(1j * skew)
        return ((1 - q_branch) / (1 + q_branch.conj()) * self._met()).astype(np.complex64)

    def _converter(self) -> tuple[Array | None, Array | None]:
        channel, full_scale, step = self._channel, None, None
        if channel.min_full_scale_db is not None:
            level = 10 ** ((channel.min_full_scale_db + self._up_to(6)) / 20)
            full_scale = self._scaled(np.where(self._met(), level, 1e4))
        if channel.max_adc_step:
            step = self._scaled(np.maximum(self._up_to(channel.max_adc_step) * self._met(), 1e-7))
        return full_scale, step

    def _scaled(self, share_of_rms: Array) -> Array:
        return (share_of_rms * self._received_rms).astype(np.float32)[..., None]

    def _up_to(self, limit: float) -> Array:
        return self._rng.uniform(0, limit, (self._count, 1))

    def _either_way(self, limit: float) -> Array:
        return self._rng.uniform(-limit, limit, (self._count, 1))

    def _met(self) -> Array:
        """Which frames meet a fault."""
        return self._up_to(1) < self._channel.fault_share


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
    if hz and not sample_rate_hz:
        raise InvalidInput(f"{name} needs a sample rate, and neither frames nor model state one")
    return hz / (sample_rate_hz or 1)
