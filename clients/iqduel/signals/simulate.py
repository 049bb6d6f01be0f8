"""Labelled frames from either simulator."""

from collections.abc import Sequence

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array, Frames, unit_power
from iqduel.signals import fixed, hop
from iqduel.signals.baseband import white_noise

SIMULATORS = {"hop": hop, "fixed": fixed}
SNR_GRID_DB = tuple(range(-20, 19, 2))
TRAINING_SEED = 1000
"""The bundled models learnt from this seed, and are calibrated on the next. Test on others."""
_SAMPLES_AT_ONCE = 1 << 20


def simulate(
    kind: str,
    count: int = 400,
    snr_db: float | Sequence[float] | Array | None = 10,
    seed: int = 0,
    classes: Sequence[str] | None = None,
) -> Frames:
    """Simulate frames, taking the classes in turn. Each signal has unit power before noise.

    Args:
        kind: `"hop"` or `"fixed"`.
        count: the number of frames.
        snr_db: signal over noise power in the whole band; several values, which every class
            takes in turn; or None for no noise.
        seed: equal arguments give equal frames.
        classes: some of the simulator's classes; all by default.
    """
    if kind not in SIMULATORS:
        raise InvalidInput(f"unknown simulator {kind!r}; choose from {', '.join(SIMULATORS)}")
    simulator = SIMULATORS[kind]
    names = simulator.CLASSES if classes is None else tuple(classes)
    if not names or not set(names) <= set(simulator.CLASSES):
        raise InvalidInput(f"classes must come from {', '.join(simulator.CLASSES)}; got {classes}")
    if count < 1 or seed < 0:
        raise InvalidInput(f"count must be 1 or more and seed 0 or more; got {count} and {seed}")
    levels = np.atleast_1d(np.asarray(0 if snr_db is None else snr_db, np.float32))
    if not levels.size or not (np.abs(levels) <= 200).all():
        raise InvalidInput(f"snr_db must be between -200 and 200; got {snr_db}")

    rng = np.random.default_rng(seed)
    samples = np.empty((count, simulator.FRAME_LENGTH), np.complex64)
    snrs = np.resize(np.repeat(levels, len(names)), count)
    at_once = _SAMPLES_AT_ONCE // simulator.FRAME_LENGTH
    for first, name in enumerate(names):
        of_class = np.arange(first, count, len(names))
        for start in range(0, len(of_class), at_once):
            rows = of_class[start : start + at_once]
            block = unit_power(simulator.waveforms(rng, name, len(rows)))
            if snr_db is not None:
                block += white_noise(rng, block.shape) * 10 ** (-snrs[rows, None] / 20)
            samples[rows] = block
    labels = np.resize(names, count)
    return Frames(samples, labels, None if snr_db is None else snrs, simulator.SAMPLE_RATE_HZ)
