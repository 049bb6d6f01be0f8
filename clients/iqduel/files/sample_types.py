"""How samples are stored: floats as they are, and integers with full scale at 1."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array, peaks, power, to_iq

_DATATYPE = re.compile(r"([cr])(f32|f64|[iu]8|[iu]16|[iu]32)(_le|_be)?")


@dataclass(frozen=True)
class SampleType:
    name: str
    """As SigMF spells it, such as `ci16_le`."""
    component: np.dtype[Any]
    zero: float = 0.0
    """The stored value that stands for 0."""
    dropped: int = 0
    """How many of a component's low bytes are not stored, as one is not in 24 bits."""

    @classmethod
    def named(cls, name: str) -> "SampleType":
        if not (match := _DATATYPE.fullmatch(name.lower())):
            raise InvalidInput(
                f"unknown sample type {name!r}; examples are cf32, ci16, ci8 and cu8"
            )
        domain, number, order = match.groups()
        if domain == "r":
            raise InvalidInput(f"the samples are real-valued ({name}), not IQ")
        size = int(number[1:]) // 8
        component = np.dtype(f"{'>' if order == '_be' else '<'}{number[0]}{size}")
        zero = 2.0 ** (8 * size - 1) if number[0] == "u" else 0.0
        return cls(f"c{number}{(order or '_le') if size > 1 else ''}", component, zero)

    @property
    def size(self) -> int:
        """Bytes in one complex sample."""
        return 2 * (self.component.itemsize - self.dropped)

    @property
    def step(self) -> float:
        """The smallest change that an integer type can hold, and 0 for floats."""
        return 0.0 if self.component.kind == "f" else 2.0 ** (1 - 4 * self.size)

    def decode(self, stored: bytes | memoryview, out: Array | None = None) -> Array:
        if self.dropped:  # Each component is read with the byte before it, which is shifted out.
            shape, strides = (2 * len(stored) // self.size,), (self.size // 2,)
            parts = np.ndarray(shape, self.component, bytes(self.dropped) + stored, 0, strides) >> 8
        else:
            parts = np.frombuffer(stored, self.component)
        out = np.empty(len(parts) // 2, np.complex64) if out is None else out
        with np.errstate(over="ignore", invalid="ignore"):
            (values := out.view(np.float32))[:] = parts
        if self.zero:
            values -= np.float32(self.zero)
        if self.step:
            values *= np.float32(self.step)
        return out

    def encode(self, samples: Array) -> bytes:
        """Integers are rounded, and clipped at full scale."""
        values = to_iq(samples)
        if self.step:
            limits, shift = np.iinfo(self.component), 8 * self.dropped
            values = np.rint(values.astype(np.float64) / self.step + self.zero)
            values = values.clip(limits.min >> shift, limits.max >> shift)
        values = values.astype(self.component, copy=False)
        if self.dropped:
            return values.view(np.uint8).reshape(-1, 4)[:, : -self.dropped].tobytes()
        return values.tobytes()

    def as_stored(self, samples: Array) -> Array:
        return self.decode(self.encode(samples)).reshape(samples.shape)

    def store_change(self, clean: Array, changed: Array) -> Array:
        """`changed` frames as stored. Rounding never takes one further from its `clean` frame."""
        stored = self.as_stored(changed)
        allowed = power(change := changed - clean)
        for shrink in (0.999, 0.99, 0.97, 0.94, 0.9, 0.8, 0.6, 0.3, 0):
            if not (over := power(stored - clean) > allowed).any():
                break
            stored[over] = self.as_stored(clean[over] + shrink * change[over])
        return stored

    def silent(self, samples: Array) -> Array:
        """Which frames hold only zeros or, where zero cannot be stored, the values next to it."""
        return peaks(samples) <= self.step / 2


CF32 = SampleType.named("cf32")
CI24 = SampleType("ci24_le", np.dtype("<i4"), dropped=1)
RTL_SDR = SampleType("cu8", np.dtype("u1"), zero=127.5)
