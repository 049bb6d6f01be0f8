"""A frequency-hopping transmitter: eight hops of 250 samples a frame, at 40 kS/s."""

import numpy as np

from iqduel.frames import Array
from iqduel.signals import baseband
from iqduel.signals.baseband import Rng

CLASSES = ("QPSK", "MFSK", "AM", "SSB")
SAMPLE_RATE_HZ = 40_000.0
FRAME_LENGTH = 2000
HOP_SAMPLES = 250
HOPS_HZ = np.arange(-14_000, 14_001, 4_000)
MAX_CARRIER_OFFSET_HZ = 100

QPSK_SYMBOL_SAMPLES = 25
QPSK_ROLL_OFF = 0.35
FSK_SYMBOL_SAMPLES = 50
FSK_TONES_HZ = np.array([-1200, -400, 400, 1200])
AUDIO_HZ = (300, 1500)


def carrier(rng: Rng, count: int) -> Array:
    """Hopping carriers with random order, phases, offset and start against the frame."""
    hops_hz = rng.permuted(np.tile(HOPS_HZ, (count, 1)), axis=1)
    hops_hz = hops_hz + rng.uniform(-1, 1, (count, 1)) * MAX_CARRIER_OFFSET_HZ
    time = np.arange(HOP_SAMPLES) / SAMPLE_RATE_HZ
    cycles = hops_hz[..., None] * time + rng.random((count, len(HOPS_HZ), 1))
    cycle = baseband.phasor(2 * np.pi * cycles).reshape(count, FRAME_LENGTH)
    position = np.arange(FRAME_LENGTH) + rng.integers(HOP_SAMPLES, size=(count, 1))
    return np.take_along_axis(cycle, position % FRAME_LENGTH, axis=1)


def qpsk(rng: Rng, count: int) -> tuple[Array, Array, Array]:
    """Gray-coded QPSK at baseband: the waveform, its bits `[count, symbols, 2]` and timing."""
    bits = rng.integers(2, size=(count, FRAME_LENGTH // QPSK_SYMBOL_SAMPLES, 2)).astype(bool)
    symbols = np.where(bits, -1, 1) @ np.array([1, 1j]) / np.sqrt(2)
    timing = rng.uniform(0, QPSK_SYMBOL_SAMPLES, count)
    return baseband.pulse_train(symbols, QPSK_SYMBOL_SAMPLES, QPSK_ROLL_OFF, timing), bits, timing


def waveforms(rng: Rng, label: str, count: int) -> Array:
    """Noise-free frames of one class."""
    return _modulate(rng, label, count) * carrier(rng, count)


def _modulate(rng: Rng, label: str, count: int) -> Array:
    if label == "QPSK":
        return qpsk(rng, count)[0]
    if label == "MFSK":
        tones = baseband.held_symbols(rng, FSK_TONES_HZ, count, FRAME_LENGTH, FSK_SYMBOL_SAMPLES)
        return baseband.phasor(2 * np.pi * np.cumsum(tones, axis=1) / SAMPLE_RATE_HZ)
    low, high = (edge / SAMPLE_RATE_HZ for edge in AUDIO_HZ)
    sideband = baseband.analytic_audio(rng, count, FRAME_LENGTH, low, high)
    if label == "SSB":
        return sideband
    audio = sideband.real / np.abs(sideband.real).max(axis=1, keepdims=True)
    return 1 + rng.uniform(0.5, 1, (count, 1)).astype(np.float32) * audio
