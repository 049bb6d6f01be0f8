"""Works out, from noise-free frames, the receiver that each is meant for, and its channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from iqduel.frames import Array, power
from iqduel.link.constellations import CONSTELLATIONS, constellation_named, identify
from iqduel.link.cost import LinkCost
from iqduel.link.hops import hop_carrier
from iqduel.link.pulses import (
    EDGE_SYMBOLS,
    MAX_RESIDUAL,
    Projection,
    Pulses,
    at_instants,
    fit_pulses,
    interpolation,
)
from iqduel.link.receiver import Harm, Receiver, cells

GUARD_BAND = 0.075
"""A channel reaches this many symbol rates past the edge of its pulses' spectrum."""
_OUTSIDE_SHARE = 0.0005
"""Of any other signal's power, on each side of its channel."""
_MIN_CHANNEL_BINS = 14
_MIN_HOPPING_FRAME = 256
_MIN_RIPPLE = 0.08
"""Shaped pulses never have a constant envelope, and de-hopped FSK would pass for them."""
_OTHER_DISTANCE = 0.63
"""Any other signal is taken to need 10.8 dB of SNR, as FSK does for a BER of 0.001."""
_LEAK_A_RESIDUAL = 15.0
"""Pulses that fit less well let more of the perturbation through than their filter shows."""


@dataclass(frozen=True)
class Link:
    """One row a frame.

    Attributes:
        projection: onto each frame's symbols. It keeps nothing of a frame that has none.
        modulations: the constellation's name, or `""` where the cost is only estimated.
        channel: `[n, 2]`, its edges in cycles a sample.
        has_symbols: whether the frame is PSK or QAM, by its own symbols or by its label.
    """

    receiver: Receiver
    projection: Projection
    modulations: Array
    channel: Array
    has_symbols: Array

    def only(self, rows: Array) -> "Link":
        projection = Projection(*(part[rows] for part in self.projection))
        others = self.modulations[rows], self.channel[rows], self.has_symbols[rows]
        return Link(self.receiver.only(rows), projection, *others)

    def costs(self, delta: Array) -> list[LinkCost]:
        """Of perturbations that fall silent at the ends of their frames."""
        harm, clean = self.receiver.harm(delta), self.receiver.clean
        outside = self._outside(delta) / power(clean + delta)
        figures = harm.loss_db(), 1.0 * (self.modulations == ""), np.sqrt(harm.squared_evm)
        peaks = peak_ratio_db(clean + delta), peak_ratio_db(clean)
        return [
            LinkCost(*row)
            for row in zip(*(x.tolist() for x in (*figures, *peaks, _db(outside))), strict=True)
        ]

    def cost(self, delta: Array) -> LinkCost:
        """Of a continuous perturbation, of which these frames are pieces."""
        harm: Harm = self.receiver.harm(delta).pooled()
        clean, taper = self.receiver.clean, np.hanning(delta.shape[1]).astype(np.float32)
        outside = self._outside(delta * taper).sum() / power((clean + delta) * taper).sum()
        return LinkCost(
            float(harm.loss_db()[0]),
            float(np.mean(self.modulations == "")),
            float(np.sqrt(harm.squared_evm[0])),
            float(peak_ratio_db(clean + delta).max()),
            float(peak_ratio_db(clean).max()),
            float(_db(outside)),
        )

    def _outside(self, delta: Array) -> Array:
        frequency = fft.fftfreq(size := 2 * delta.shape[1])
        is_outside = (frequency < self.channel[:, :1]) | (frequency > self.channel[:, 1:])
        return np.sum(np.abs(fft.fft(delta, size)) ** 2 * is_outside, axis=1) * 2 / size**2


def analyse(samples: Array, labels: Sequence[str], symbol_samples: float | None = None) -> Link:
    """For separate frames of unit power, which may hop.

    `labels` name the constellation of frames whose symbols are too few or too distorted to tell.
    """
    carrier = np.ones_like(samples)
    if samples.shape[1] >= _MIN_HOPPING_FRAME:
        carrier = np.stack([hop_carrier(frame) for frame in samples])
    pulses, residual = fit_pulses(samples * carrier.conj(), symbol_samples)
    return link_of(samples, labels, pulses, residual, carrier)


def link_of(
    samples: Array,
    labels: Sequence[str],
    pulses: Pulses,
    residual: Array,
    carrier: Array | None = None,
) -> Link:
    """Without a `carrier`, the frames are pieces of a stream, and their ends do not count."""
    length = samples.shape[1]
    fits = (residual < MAX_RESIDUAL) & (np.abs(samples).std(axis=1) > _MIN_RIPPLE)
    pulses = pulses._replace(symbol_samples=np.where(fits, pulses.symbol_samples, length))
    projection = pulses.projection(length)
    if carrier is not None:
        projection = projection._replace(mixer=projection.mixer * carrier.conj())
    instants, edge = pulses.instants(length), EDGE_SYMBOLS * pulses.symbol_samples[:, None]
    reliable = (instants >= edge) & (instants <= length - edge) & fits[:, None]
    taps, weights = interpolation(instants, length)
    matched = projection.upper + projection.lower
    symbols = at_instants(samples, projection.mixer, matched, taps, weights)

    found = identify(symbols, reliable)
    by_label = {label: constellation_named(label) for label in set(labels)}
    kinds = [
        CONSTELLATIONS[i] if i >= 0 else by_label[x] for i, x in zip(found, labels, strict=True)
    ]
    has_symbols = fits & reliable.any(axis=1) & np.array([kind is not None for kind in kinds])
    counted = reliable if carrier is None else instants < length
    counted = counted & has_symbols[:, None]
    distance = np.array([kind.distance if kind else _OTHER_DISTANCE for kind in kinds])
    normals, stakes = np.zeros((2, *symbols.shape, 4), np.complex64)
    stakes[~has_symbols, 0, 0] = 1
    for kind in filter(None, set(kinds)):
        rows = np.flatnonzero(has_symbols & [each is kind for each in kinds])
        level = kind.fit(symbols[rows], reliable[rows])[0][:, None]
        symbols[rows] /= level
        weights[rows] /= level[..., None]
        away, lost = kind.boundaries(symbols[rows], reliable[rows])
        normals[rows] = away.conj() / kind.distance
        stakes[rows] = lost * (counted[rows] / counted[rows].sum(axis=1, keepdims=True))[..., None]

    density = occupancy(samples)
    leak = np.where(has_symbols, _LEAK_A_RESIDUAL * residual, 1) / np.sum(density**2, axis=(1, 2))
    receiver = Receiver(
        samples,
        projection.mixer,
        matched,
        taps,
        weights * counted[..., None],
        symbols * counted,
        normals,
        stakes.real,
        (density * leak[:, None, None]).astype(np.float32),
        distance.astype(np.float32),
    )
    hops = np.zeros(len(samples), bool) if carrier is None else (carrier != 1).any(axis=1)
    reach = ((1 + pulses.roll_off) / 2 + GUARD_BAND) / pulses.symbol_samples
    own = pulses.offset[:, None] + reach[:, None] * [-1, 1]
    channel = np.where((has_symbols & ~hops)[:, None], own, occupied_band(samples))
    kept = has_symbols[:, None]
    return Link(
        receiver,
        projection._replace(upper=projection.upper * kept, lower=projection.lower * kept),
        np.array(["", *(each.name for each in CONSTELLATIONS)])[(found + 1) * has_symbols],
        channel.clip(-0.5, 0.5),
        has_symbols,
    )


def occupancy(samples: Array) -> Array:
    """`[n, cells, W]`: the signal's power in and around each time-frequency cell."""
    density = np.abs(cells(samples)) ** 2
    return ndimage.uniform_filter(density, (1, 3, 3), mode=("wrap", "nearest", "wrap"))


def occupied_band(samples: Array) -> Array:
    """`[n, 2]`: the edges that hold 99.9% of each frame's power, and never very close together."""
    length = samples.shape[1]
    density = np.abs(fft.fftshift(fft.fft(samples * np.hanning(length)), axes=1)) ** 2
    below = np.cumsum(density, axis=1) / density.sum(axis=1, keepdims=True)
    low, high = ((below < share).sum(axis=1) for share in (_OUTSIDE_SHARE, 1 - _OUTSIDE_SHARE))
    spare = np.maximum(_MIN_CHANNEL_BINS - (high - low), 0) / 2
    return (np.stack([low - spare, high + spare], axis=1) - length // 2) / length


def peak_ratio_db(samples: Array) -> Array:
    return _db(np.abs(samples).max(axis=-1).astype(float) ** 2 / power(samples))


def _db(ratio: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(10 * np.log10(ratio))
