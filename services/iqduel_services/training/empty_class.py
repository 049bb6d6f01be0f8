"""Finds the class, if there is one, whose frames hold nothing but noise."""

from collections.abc import Sequence

import numpy as np

from iqduel.frames import Array, Frames, to_iq, unit_power
from iqduel.signals.baseband import white_noise
from iqduel_services.defences.scores import spectrum_summary
from iqduel_services.models.compiled import Compiled, in_batches

_PROBES = 200


def empty_class(classes: Sequence[str], held_out: Frames) -> int | None:
    """The class whose frames, even at a good SNR, are as flat as white noise."""
    measure = Compiled(lambda iq: spectrum_summary(iq).noise_level)

    def flatness(samples: Array) -> Array:
        return in_batches(measure, to_iq(unit_power(samples[:_PROBES])))

    noise = white_noise(np.random.default_rng(0), (_PROBES, held_out.frame_length))
    lowest, frames = np.quantile(flatness(noise), 0.05), held_out.from_0_db()
    for index, name in enumerate(classes):
        if (own := np.asarray(frames.labels) == name).any() and np.median(
            flatness(frames.samples[own])
        ) > lowest:
            return index
    return None
