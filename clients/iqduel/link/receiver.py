"""The sender's own receiver, for each of a batch of frames: how a perturbation moves its decisions.

It is linear, so each bit's chance of error follows from its distance to a boundary, and no noise
need be drawn. The same code serves NumPy and, for training, TensorFlow.
"""

from typing import Any, NamedTuple

import numpy as np

from iqduel.frames import Array
from iqduel.link.pulses import at_instants
from iqduel.signals.realisation import NUMPY, ArrayOps

BER = 1e-3
_MAX_LOSS_DB = 30.0


class Harm(NamedTuple):
    """Distances are in units of the clean signal's distance to a boundary."""

    margins: Any
    """`[n, K, 4]`: each symbol's distance to each boundary."""
    stakes: Any
    """`[n, K, 4]`: the share of the frame's bits that crossing that boundary loses."""
    spread: Any
    """`[n]`: the variance of interference that is taken for noise."""
    noise: Any
    """`[n]`: the variance of the noise that gives a clean signal of the sent power its `BER`."""
    squared_evm: Any

    def error_rate(self, loss_db: Any, ops: ArrayOps = NUMPY) -> Any:
        """`[n]`, if the sender makes up for a loss of `loss_db`."""
        scale = (2 * (self.noise * 10 ** (-loss_db / 10) + self.spread)) ** -0.5
        return ops.sum(self.stakes * ops.erfc(self.margins * scale[:, None, None]), (1, 2)) / 2

    def loss_db(self) -> Array:
        """`[n]`. Infinite where no power is enough."""
        low, high = np.full((2, len(self.noise)), [[-10.0], [_MAX_LOSS_DB]])
        for _ in range(13):
            is_enough = self.error_rate(middle := (low + high) / 2) <= BER
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return np.where(high < _MAX_LOSS_DB, high, np.inf)

    def pooled(self) -> "Harm":
        """Of frames that are pieces of one signal, as a single row."""
        margins, stakes = (each.reshape(1, -1, 4) for each in self[:2])
        return Harm(margins, stakes / len(self.noise), *(x.mean(keepdims=True) for x in self[2:]))


class Receiver(NamedTuple):
    """Every part has one row a frame. `iqduel.link.analysis` makes it."""

    clean: Array
    mixer: Array
    matched: Array
    """The filter's gain at each FFT bin. It is zero where the signal has no symbols."""
    taps: Array
    tap_weights: Array
    """With `taps`, `[n, K, 6]`: they read the filter's output at each symbol instant."""
    symbols: Array
    """`[n, K]`: the clean ones at unit power, and zero where none is counted."""
    normals: Array
    """`[n, K, 4]`: a symbol's move, times this, is its gain in margin."""
    stakes: Array
    cell_weights: Array
    """`[n, cells, W]`: how much the perturbation's power in each counts as noise."""
    distance: Array
    """`[n]`: from a symbol of unit power to its boundaries."""

    def only(self, rows: Array) -> "Receiver":
        return Receiver(*(part[rows] for part in self))

    def harm(self, delta: Any, ops: ArrayOps = NUMPY) -> Harm:
        """The receiver adjusts its gain, so whatever `delta` adds to the signal itself is none."""

        def energy(values: Any) -> Any:
            return ops.real(values * ops.conj(values))

        def share(part: Any, whole: Any) -> Any:
            return ops.real(ops.sum(part * ops.conj(whole), 1)) / ops.sum(energy(whole), 1)

        gain = share(delta, self.clean)
        rest = delta - ops.complex(gain)[:, None] * self.clean
        moves = at_instants(rest, self.mixer, self.matched, self.taps, self.tap_weights, ops)
        margins = 1 + gain[:, None, None] + ops.real(moves[..., None] * self.normals)
        interference = ops.sum(energy(cells(rest, ops)) * self.cell_weights, (1, 2))
        power = ops.sum(energy(self.clean + delta), 1) / ops.sum(energy(self.clean), 1)
        clean_noise = 0.5 / ops.erfcinv(2 * BER / ops.sum(self.stakes, (1, 2))) ** 2
        error = ops.sum(energy(moves), 1) / (ops.sum(energy(self.symbols), 1) + 1e-9)
        spread, squared_evm = interference / 2 / self.distance**2, error + interference
        return Harm(
            margins, self.stakes, spread, power * clean_noise, squared_evm / (1 + gain) ** 2
        )


def cell_window(length: int) -> Array:
    """A root Hann window, about 100 samples long for a frame of 2,000 and 24 for one of 128."""
    size = 2 * round(1.12 * length**0.5)
    return np.sin(np.pi * np.arange(size) / size).astype(np.complex64)


def cells(samples: Any, ops: ArrayOps = NUMPY) -> Any:
    """`[n, cells, W]`: a short-time Fourier transform, with windows that overlap by half."""
    window, length = cell_window(samples.shape[1]), samples.shape[1]
    half = len(window) // 2
    positions = np.arange(-half, length, half)[:, None] + np.arange(2 * half)
    inside = (positions >= 0) & (positions < length)
    return ops.fft(ops.columns(samples, positions % length) * (window * inside))
