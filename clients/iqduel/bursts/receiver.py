"""What a block of samples shows of the receiver, and of the whole band."""

import numpy as np

from iqduel.frames import Array, to_iq

_PROBES = 4096
_MIN_BLIPS = 8


def adc_step(samples: Array) -> float:
    """The step that the samples were rounded to, or 0. They may have been stored as floats since.

    Rounded noise often leaves a value for one sample and comes back, in I and in Q alike.
    """
    at = np.arange(1, len(samples) - 1, len(samples) // _PROBES + 1)
    before, here, after = (to_iq(samples[at + lag]) for lag in (-1, 0, 1))
    blips = np.where((before == after) & (here != before), np.abs(here - before), np.inf)
    i, q = blips.min(axis=0, initial=np.inf).tolist()
    return i if np.isfinite(blips).sum() >= _MIN_BLIPS and abs(i / q - 1) < 0.01 else 0.0


def is_modulated(samples: Array, dc: complex) -> bool:
    """Whether the envelope is steadier than that of noise."""
    sizes = np.abs(samples[:: len(samples) // _PROBES + 1] - dc).astype(float)
    return len(sizes) > 0 and bool(np.mean(sizes**4) < 1.8 * np.mean(sizes**2) ** 2)
