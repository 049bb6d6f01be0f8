"""IQ frames, and the power arithmetic that every part of iqduel shares."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iqduel.errors import InvalidInput

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Frames:
    """Frames of equal length, with what is known about them.

    Attributes:
        samples: complex64 `[n, N]`, at any amplitude.
        labels: class names `[n]`, with `""` for a frame that has none.
        snr_db: signal over noise power in the whole band `[n]`, NaN where unknown.
        sample_rate_hz: complex samples a second.
    """

    samples: Array
    labels: Array | None = None
    snr_db: Array | None = None
    sample_rate_hz: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", _complex_rows(self.samples))
        for name, dtype in (("labels", np.str_), ("snr_db", np.float32)):
            if getattr(self, name) is None:
                continue
            column = np.asarray(getattr(self, name), dtype)
            if column.shape != (len(self),):
                raise InvalidInput(
                    f"{name} needs one entry for each of {len(self)} frames, "
                    f"but has shape {column.shape}"
                )
            object.__setattr__(self, name, column)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: slice | ArrayLike) -> Frames:
        """Select frames by slice, positions or mask. One position gives one frame."""
        picked = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        return Frames(
            self.samples[picked],
            None if self.labels is None else self.labels[picked],
            None if self.snr_db is None else self.snr_db[picked],
            self.sample_rate_hz,
        )

    @property
    def frame_length(self) -> int:
        return int(self.samples.shape[1])

    def from_0_db(self) -> Frames:
        """Those whose SNR is unknown, or 0 dB or more. If there are none, all."""
        if self.snr_db is None or (weak := self.snr_db < 0).all():
            return self
        return self[~weak]

    def with_samples(self, samples: Array) -> Frames:
        """The same labels, SNRs and rate around other samples."""
        return replace(self, samples=samples)


def as_frames(frames: Frames | ArrayLike) -> Frames:
    return frames if isinstance(frames, Frames) else Frames(_complex_rows(frames))


def join(parts: Iterable[Frames]) -> Frames:
    """One `Frames` from parts that state the same things about their frames."""
    first, *others = parts = list(parts)
    if not others:
        return first

    def column(name: str) -> Array | None:
        values = [getattr(part, name) for part in parts]
        return None if any(value is None for value in values) else np.concatenate(values)

    samples = np.concatenate([part.samples for part in parts])
    return Frames(samples, column("labels"), column("snr_db"), first.sample_rate_hz)


def _complex_rows(samples: ArrayLike) -> Array:
    try:
        rows = np.asarray(samples)
    except ValueError:
        raise InvalidInput("frames must all have the same length") from None
    if rows.ndim != 2 or not np.iscomplexobj(rows):
        raise InvalidInput(
            f"expected a complex array [frames, samples], got {rows.dtype} {list(rows.shape)}"
        )
    with np.errstate(over="ignore"):  # What overflows is reported later, frame by frame.
        return np.ascontiguousarray(rows, np.complex64)


def faults(samples: Array) -> dict[int, str]:
    """Why each unusable row of `samples` cannot be processed, by position."""
    peak = peaks(samples)
    found = {}
    for row in np.flatnonzero(~((peak >= 1e-30) & (peak <= 1e30))):
        if not np.isfinite(peak[row]):
            found[int(row)] = "it holds NaN or infinity"
        elif peak[row] == 0:
            found[int(row)] = "all its samples are zero"
        else:
            found[int(row)] = f"its peak, {peak[row]:.1e}, is outside 1e-30 to 1e30"
    return found


def peaks(samples: Array) -> Array:
    """The largest magnitude of an I or a Q in each frame, found without copying them."""
    iq = to_iq(samples)
    return np.maximum(iq.max(axis=(1, 2), initial=0), -iq.min(axis=(1, 2), initial=0))


def power(samples: Array) -> Array:
    """Mean |x|² of each frame, summed in float64 so that no amplitude overflows."""
    iq = to_iq(samples)
    return np.einsum("...nc,...nc->...", iq, iq, dtype=np.float64) / iq.shape[-2]


def rms(samples: Array) -> Array:
    """Root mean power of each frame, shaped to broadcast against `samples`."""
    return np.sqrt(power(samples))[..., None]


def unit_power(samples: Array) -> Array:
    return (samples * (1 / rms(samples)).astype(np.float32)).astype(np.complex64, copy=False)


def psr_db(clean: Array, perturbed: Array) -> Array:
    """Perturbation-to-signal ratio ‖δ‖²/‖x‖² of each frame; -inf if it is unchanged."""
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power(perturbed - clean) / power(clean))


def to_iq(samples: Array) -> Array:
    """View complex64 `[..., N]` as float32 `[..., N, 2]`, the layout that networks take."""
    samples = np.ascontiguousarray(samples, np.complex64)
    return samples.view(np.float32).reshape(*samples.shape, 2)


def from_iq(iq: ArrayLike) -> Array:
    """View float32 `[..., N, 2]` as complex64 `[..., N]`."""
    return np.ascontiguousarray(iq, np.float32).view(np.complex64)[..., 0]
