"""Drawn channels, and how they act on frames, for NumPy's arrays and TensorFlow's alike."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, special

from iqduel.frames import Array, from_iq, to_iq


class ArrayOps(NamedTuple):
    """All that a channel and a receiver need of an array library, beside its operators."""

    fft: Callable[[Any], Any]
    ifft: Callable[[Any], Any]
    conj: Callable[[Any], Any]
    to_iq: Callable[[Any], Any]
    from_iq: Callable[[Any], Any]
    clip: Callable[[Any, Any, Any], Any]
    round: Callable[[Any], Any]
    real: Callable[[Any], Any]
    complex: Callable[[Any], Any]
    sum: Callable[[Any, Any], Any]
    erfc: Callable[[Any], Any]
    erfcinv: Callable[[Any], Any]
    columns: Callable[[Any, Any], Any]
    """The same positions of every row."""
    take: Callable[[Any, Any], Any]
    """Positions `[n, a, b]` of rows `[n, N]`."""


NUMPY = ArrayOps(
    fft.fft,
    fft.ifft,
    np.conj,
    to_iq,
    from_iq,
    np.clip,
    np.rint,
    np.real,
    complex=lambda values: values.astype(np.complex64),
    sum=np.sum,
    erfc=special.erfc,
    erfcinv=special.erfcinv,
    columns=lambda rows, positions: rows[:, positions],
    take=lambda rows, positions: rows[np.arange(len(rows))[:, None, None], positions],
)


class Realisation(NamedTuple):
    """One channel a row, its parts in the order that they act, and None where it has no such part.

    Parts are complex64 `[count, N]` unless they say otherwise. Levels are for frames of unit power.
    """

    rotation: Array
    """Carrier phase, offset, drift and phase noise: multiplies the samples."""
    response: Array | None
    """Timing, multipath and filters: multiplies the spectrum."""
    slip: Array | None
    """Clock error: how late each sample is taken, in samples."""
    noise: Array | None
    """With spurs and DC: added."""
    gain: Array | None
    image: Array | None
    """`[count, 1]`. I/Q imbalance adds this much of the conjugate."""
    full_scale: Array | None
    """float32 `[count, 1, 1]`: the largest I or Q."""
    adc_step: Array | None
    """float32 `[count, 1, 1]`."""

    @classmethod
    def join(cls, parts: Iterable["Realisation"]) -> "Realisation":
        """Of draws from one `Channel`."""
        columns = zip(*parts, strict=True)
        return cls(*(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]

    def apply(self, samples: Any, amplitude: Any, ops: ArrayOps = NUMPY) -> Any:
        """Frames `[count, N]` through the channels. Their RMS, `[count, 1]`, is complex too."""
        heard = samples * self.rotation
        if self.response is not None:
            spectrum = ops.fft(heard) * self.response
            heard = ops.ifft(spectrum)
            if self.slip is not None:  # Two terms of Taylor's series.
                slope = (2j * np.pi * fft.fftfreq(samples.shape[1])).astype(np.complex64)
                first, second = ops.ifft(spectrum * slope), ops.ifft(spectrum * (slope**2 / 2))
                heard += (first + second * self.slip) * self.slip
        if self.noise is not None:
            heard += amplitude * self.noise
        if self.gain is not None:
            heard *= self.gain
        if self.image is not None:
            heard += ops.conj(heard) * self.image
        iq, level = ops.to_iq(heard), ops.to_iq(amplitude)[..., :1]
        if self.adc_step is not None:
            step = level * self.adc_step + 1e-37
            iq = ops.round(iq / step) * step
        if self.full_scale is not None:
            iq = ops.clip(iq, -level * self.full_scale, level * self.full_scale)
        return ops.from_iq(iq)
