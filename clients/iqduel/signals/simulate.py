"""Labelled frames from any of the simulators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array, Frames, unit_power
from iqduel.signals import fixed, general, hop
from iqduel.signals.baseband import white_noise

SIMULATORS = {"hop": hop, "fixed": fixed, "general": general}
_BASEBANDS = {"hop": hop.Hopper().modulate, "fixed": fixed.baseband_streams}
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
    *,
    hops_hz: Sequence[float] | None = None,
    dwell_samples: int | None = None,
    continuous: bool = False,
    baseband: bool = False,
) -> Frames:
    """Simulate frames, taking the classes in turn. Each signal has unit power before noise.

    Args:
        kind: `"hop"`, `"fixed"` or `"general"`.
        count: the number of frames.
        snr_db: signal over noise power in the whole band; several values, which every class
            takes in turn; or None for no noise.
        seed: equal arguments give equal frames.
        classes: some of the simulator's classes; all by default.
        hops_hz: the hopper's frequencies; by default the paper's eight.
        dwell_samples: how long it stays on each; by default 250.
        continuous: cut each class's frames, one after another, from a single stream. By default
            each frame is cut from a stream of its own.
        baseband: give what a transmitter hands to a generator: one continuous stream for each
            class, before any hop mixer or channel.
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

    plan: dict[str, Any] = {"hops_hz": hops_hz, "dwell_samples": dwell_samples}
    plan = {name: value for name, value in plan.items() if value is not None}
    if plan and kind != "hop":
        raise InvalidInput(f"the {kind} simulator does not take {' or '.join(plan)}")
    streams = hop.Hopper(**plan).streams if plan else simulator.streams
    if baseband:
        if plan or kind not in _BASEBANDS:
            raise InvalidInput("baseband is for hop or fixed, and comes before any hops")
        streams, continuous = _BASEBANDS[kind], True

    rng, length = np.random.default_rng(seed), simulator.FRAME_LENGTH
    samples = np.empty((count, length), np.complex64)
    snrs = np.resize(np.repeat(levels, len(names)), count)
    at_once = count if continuous else _SAMPLES_AT_ONCE // length
    for first, name in enumerate(names):
        of_class = np.arange(first, count, len(names))
        for start in range(0, len(of_class), at_once):
            rows = of_class[start : start + at_once]
            shape = (1, len(rows) * length) if continuous else (len(rows), length)
            block = unit_power(streams(rng, name, *shape)).reshape(-1, length)
            if snr_db is not None:
                block += white_noise(rng, block.shape) * 10 ** (-snrs[rows, None] / 20)
            samples[rows] = block
    labels = np.resize(names, count)
    return Frames(samples, labels, None if snr_db is None else snrs, simulator.SAMPLE_RATE_HZ)
