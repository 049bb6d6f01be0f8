"""Which axes of an array are frames, time, and I and Q."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq, to_iq


@dataclass(frozen=True)
class FrameArray:
    """Complex frames from an array that is read only as it is sliced. Other axes have size 1.

    Without an axis of `frames`, it is one run of samples.
    """

    array: Any
    frames: int | None
    time: int
    pair: int | None

    @classmethod
    def of(cls, path: Path, array: Any) -> Self:
        """With its frames along the first axis that could hold them."""
        shape = list(array.shape)
        if not shape or 0 in shape:
            raise InvalidInput(f"{path} holds no frames")
        axes, pair = [axis for axis, size in enumerate(shape) if size > 1], None
        what = f"{path} has {array.dtype} {shape}"
        if array.dtype.kind in "fi":
            pairs = [axis for axis in axes if shape[axis] == 2]
            if len(pairs := [axis for axis in pairs if axis] or pairs) > 1:
                raise InvalidInput(f"{what}, an ambiguous layout: either axis could be I and Q")
            pair = pairs[0] if pairs else None
            axes = [axis for axis in axes if axis != pair]
        if (array.dtype.kind != "c" and pair is None) or len(axes) not in (1, 2):
            raise InvalidInput(
                f"{what}, which is real-valued or an ambiguous layout; "
                "frames are complex [n, N], or real [n, 2, N] or [n, N, 2]"
            )
        return cls(array, axes[0] if axes[1:] else None, axes[-1], pair)

    def __len__(self) -> int:
        return 1 if self.frames is None else int(self.array.shape[self.frames])

    @property
    def frame_length(self) -> int:
        return int(self.array.shape[self.time])

    def turned(self) -> Self:
        assert self.frames is not None
        return replace(self, frames=self.time, time=self.frames)

    def rows(self, start: int, stop: int, out: Array | None = None) -> Array:
        return self._sliced({} if self.frames is None else {self.frames: slice(start, stop)}, out)

    def run(self, start: int, stop: int) -> Array:
        return self._sliced({self.time: slice(start, stop)})[0]

    def _sliced(self, slices: dict[int, slice], out: Array | None = None) -> Array:
        kept = [axis for axis in (self.frames, self.time, self.pair) if axis is not None]
        index = (
            slices.get(axis, slice(None)) if axis in kept else 0
            for axis in range(len(self.array.shape))
        )
        values = np.asarray(self.array[tuple(index)]).transpose(
            [sorted(kept).index(axis) for axis in kept]
        )
        values = values[None] if self.frames is None else values
        if out is None and values.flags.c_contiguous and not isinstance(self.array, np.memmap):
            return values if self.pair is None else from_iq(values)
        samples = np.empty(values.shape[:2], np.complex64) if out is None else out
        with np.errstate(over="ignore", invalid="ignore"):
            if self.pair is None:
                samples[:] = values
            elif values.flags.c_contiguous:
                to_iq(samples)[:] = values
            else:
                samples.real, samples.imag = values[..., 0], values[..., 1]
        return samples
