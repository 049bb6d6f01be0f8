"""A listener as a transmitter meets one: at any moment, off tune, and behind a filter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from iqduel.card import Card
from iqduel.errors import InvalidInput
from iqduel.frames import Array, rms
from iqduel.link.waveform import Waveform
from iqduel.signals import hop
from iqduel.signals.baseband import Rng
from iqduel.signals.channel import Channel
from iqduel.signals.realisation import NUMPY, ArrayOps, Realisation

SNR_DB = 15.0
VOTE_FRAMES = 20
_PASSED_SHARE = 0.8
_MAX_OFFSET, _MAX_HOPPING_OFFSET = 0.0075, 0.025
"""Of its sample rate: 1.5 kHz for the fixed simulator's, and 1 kHz for the hop simulator's."""
_LOBE_A_SPREAD = 3.6
"""A main lobe's width, in standard deviations of its spectrum."""
_MAX_RATIO = 64
_MARGIN = 32
"""Samples at each end of what it hears, where filters wrap round."""


class Hearing(NamedTuple):
    """One draw of all that lies between the transmitter and the listener's classifier."""

    carrier: Array | None
    channel: Realisation


@dataclass(frozen=True)
class Listener:
    """Frequencies are in cycles of its own samples.

    Attributes:
        ratio: the samples that it takes for each of the transmitter's.
        hops, dwell: the transmitter's, if its hop mixer comes after the samples that are given.
    """

    frame_length: int
    ratio: float = 1.0
    hops: tuple[float, ...] = ()
    dwell: int = 0
    max_offset: float | None = None
    snr_db: float = SNR_DB

    @classmethod
    def of(
        cls,
        card: Card,
        waveform: Waveform,
        sample_rate_hz: float | None,
        hops_hz: Sequence[float] = (),
        dwell_samples: int | None = None,
        max_offset_hz: float | None = None,
    ) -> "Listener":
        """For the model with that card. The rate and the dwell are the waveform's."""
        rate = sample_rate_hz
        by_rates = card.sample_rate_hz / rate if card.sample_rate_hz and rate else 1
        ratio = own_ratio(card, waveform) or by_rates
        if not 1 / _MAX_RATIO < ratio < _MAX_RATIO:
            raise InvalidInput(f"a listener would resample the waveform by {ratio:.3g}")
        own_rate = (rate or 1) * ratio
        if max(map(abs, hops_hz), default=0) > own_rate / 2:
            raise InvalidInput(f"the hops leave the listener's band of ±{own_rate / 2:g} Hz")
        return cls(
            card.frame_length,
            1 if abs(ratio - 1) < 1e-3 else ratio,
            tuple(hz / own_rate for hz in hops_hz),
            max(round((dwell_samples or 0) * ratio), 1),
            None if max_offset_hz is None else max_offset_hz / own_rate,
        )

    @property
    def offset_limit(self) -> float:
        usual = _MAX_HOPPING_OFFSET if self.hops else _MAX_OFFSET
        return usual if self.max_offset is None else self.max_offset

    def span(self, frames: int) -> int:
        """How many of the transmitter's samples give it that many frames."""
        return int(np.ceil((frames * self.frame_length + 2 * _MARGIN + 1) / self.ratio))

    def draw(self, rng: Rng, count: int, span: int, snr_db: Array | None = None) -> Hearing:
        length, carrier = round(span * self.ratio), None
        if self.hops:
            hops_hz = np.array(self.hops) * hop.SAMPLE_RATE_HZ
            carrier = hop.Hopper(hops_hz.tolist(), self.dwell).carrier(rng, count, length)
        channel = Channel(
            max_carrier_offset_hz=self.offset_limit,
            max_timing_offset_samples=0.5,
            snr_db=self.snr_db,
            filter_hz=(-_PASSED_SHARE / 2, _PASSED_SHARE / 2),
        )
        return Hearing(carrier, channel.draw(rng, count, length, 1, snr_db))

    def frames(self, sent: Any, amplitude: Any, hearing: Hearing, ops: ArrayOps = NUMPY) -> Any:
        """Stretches `[n, span]`, whose RMS is `[n, 1]`, as consecutive frames `[n, k, N]`."""
        span, length = sent.shape[1], hearing.channel.rotation.shape[1]
        if length != span:
            bins = np.rint(fft.fftfreq(length) * length).astype(int)
            gain = ((np.abs(bins) < span / 2) * length / span).astype(np.complex64)
            sent = ops.ifft(ops.columns(ops.fft(sent), bins % span) * gain)
        if hearing.carrier is not None:
            sent = sent * hearing.carrier
        count = (length - 2 * _MARGIN) // self.frame_length
        positions = _MARGIN + np.arange(count * self.frame_length).reshape(count, -1)
        return ops.columns(hearing.channel.apply(sent, amplitude, ops), positions)

    def hear(self, stream: Array, votes: int, seed: int = 0) -> Array:
        """`[votes, VOTE_FRAMES, N]`, from anywhere in `stream`, each behind its own channel."""
        rng, span = np.random.default_rng(seed), self.span(VOTE_FRAMES)
        starts = rng.integers(max(len(stream) - span, 1), size=(votes, 1))
        sent = np.take(stream, starts + np.arange(span), mode="wrap")
        return np.asarray(
            self.frames(sent, rms(sent).astype(np.complex64), self.draw(rng, votes, span))
        )


def own_ratio(card: Card, waveform: Waveform) -> float | None:
    """How the front end would resample the waveform for that model, if not by sample rates."""
    if card.lobe_share:
        return _LOBE_A_SPREAD * waveform.spread / card.lobe_share
    if card.symbol_samples and waveform.symbol_samples:
        return card.symbol_samples / waveform.symbol_samples
    return None


class Heard(NamedTuple):
    """How often a listener named the modulation."""

    frames: float
    votes: float

    @classmethod
    def of(cls, labels: Array, label: object) -> "Heard":
        """`labels` is `[votes, VOTE_FRAMES]`. A tie goes to the listener."""
        counts = (labels[..., None] == np.unique(labels)).sum(axis=1)
        own = (labels == label).sum(axis=1)
        return cls(float(np.mean(labels == label)), float(np.mean(own == counts.max(axis=1))))
