"""A frequency-hopping transmitter at 40 kS/s. Each hop's frequency is drawn by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel.signals import baseband
from iqduel.signals.baseband import Rng

CLASSES = ("QPSK", "MFSK", "AM", "SSB")
SAMPLE_RATE_HZ = 40_000.0
FRAME_LENGTH = 2000
MAX_CARRIER_OFFSET_HZ = 100
QPSK_SYMBOL_SAMPLES = 25
QPSK_ROLL_OFF = 0.35
_AUDIO_PEAK = 2.0  # Of analytic audio at unit power, where a limiter holds it.


@dataclass(frozen=True)
class Hopper:
    """By default, the attack paper's."""

    hops_hz: Sequence[float] = tuple(range(-14_000, 14_001, 4_000))
    dwell_samples: int = 250
    qpsk_symbol_samples: float = QPSK_SYMBOL_SAMPLES
    qpsk_roll_off: float = QPSK_ROLL_OFF
    fsk_symbol_samples: float = 50
    fsk_spacing_hz: float = 800
    audio_hz: tuple[float, float] = (300, 1500)
    am_depths: tuple[float, float] = (0.5, 1)

    def __post_init__(self) -> None:
        if not (len(self.hops_hz) and np.abs(self.hops_hz).max() <= SAMPLE_RATE_HZ / 2):
            raise InvalidInput("hops_hz needs one frequency or more, each within 20 kHz of 0")
        if self.dwell_samples < 1 or self.dwell_samples != int(self.dwell_samples):
            raise InvalidInput(f"dwell_samples must be 1, 2, 3 or so on; got {self.dwell_samples}")

    def streams(self, rng: Rng, label: str, count: int, length: int) -> Array:
        """`[count, length]`, without noise."""
        return self.modulate(rng, label, count, length) * self.carrier(rng, count, length)

    def carrier(self, rng: Rng, count: int, length: int) -> Array:
        """Each stream has its own offset and hop timing, and each hop its own phase."""
        dwell = int(self.dwell_samples)
        hops = length // dwell + 2
        hops_hz = rng.choice(self.hops_hz, (count, hops))
        hops_hz = hops_hz + rng.uniform(-1, 1, (count, 1)) * MAX_CARRIER_OFFSET_HZ
        hop, time = np.divmod(np.arange(length) + rng.integers(dwell, size=(count, 1)), dwell)
        cycles = np.take_along_axis(hops_hz / SAMPLE_RATE_HZ, hop, axis=1) * time
        cycles += np.take_along_axis(rng.random((count, hops)), hop, axis=1)
        return baseband.phasor(2 * np.pi * (cycles % 1))

    def modulate(self, rng: Rng, label: str, count: int, length: int) -> Array:
        """At baseband, before the hop mixer."""
        if label == "QPSK":
            shape = self.qpsk_symbol_samples, self.qpsk_roll_off
            return baseband.linear(rng, baseband.psk(4), count, length, *shape)
        if label == "MFSK":
            tones = baseband.pam(4) * self.fsk_spacing_hz / 2 / SAMPLE_RATE_HZ
            return baseband.fm(
                baseband.held_symbols(rng, tones, count, length, self.fsk_symbol_samples)
            )
        low, high = (edge / SAMPLE_RATE_HZ for edge in self.audio_hz)
        sideband = baseband.analytic_audio(rng, count, length, low, high)
        if label == "SSB":
            return sideband
        depth = rng.uniform(*self.am_depths, (count, 1)).astype(np.float32)
        return 1 + depth * np.clip(sideband.real / _AUDIO_PEAK, -1, 1)


def any_hopper(rng: Rng) -> Hopper:
    """Another hop set and dwell, and as often as not other symbol rates and audio too."""
    count, reach_hz = int(rng.integers(2, 33)), rng.uniform(6_000, 17_000)
    even, uneven = np.linspace(-reach_hz, reach_hz, count), rng.uniform(-17_000, 17_000, count)
    plan = tuple(even if rng.random() < 0.5 else uneven), round(70 * 14 ** rng.random())
    if rng.random() < 0.5:
        return Hopper(*plan)
    return Hopper(
        *plan,
        qpsk_symbol_samples=rng.uniform(20, 32),
        qpsk_roll_off=rng.uniform(0.2, 0.5),
        fsk_symbol_samples=rng.uniform(40, 64),
        fsk_spacing_hz=rng.uniform(640, 1000),
        audio_hz=(rng.uniform(100, 400), rng.uniform(1100, 1900)),
        am_depths=(0.35, 1),
    )


streams = Hopper().streams
