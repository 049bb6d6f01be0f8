"""Training frames for the general classes: simulated bands, as our own front end delivers them."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from iqduel.bursts.front_end import FrontEnd, Overrides, Tuned
from iqduel.bursts.measure import LINE_BINS
from iqduel.card import Card
from iqduel.frames import Array, Frames, from_iq, power, to_iq, unit_power
from iqduel.signals import general
from iqduel.signals.band import SentBurst, any_band
from iqduel.signals.baseband import Rng, phasor, white_noise
from iqduel.signals.receivers import cheap_receiver
from iqduel_services.defences.policy import CleanFrames
from iqduel_services.training.fit import Run

CARD = Card(general.CLASSES, general.FRAME_LENGTH, lobe_share=general.LOBE_SHARE)
_BANDS_A_BLOCK = 100
_HELD_OUT_BLOCKS = 4
_CALIBRATION_FRAMES = 16_000
_FRAMES_A_BURST = 3
_SNRS_DB = (5, 7, 9, 10, 11, 12, 13, 15, 17, 19, 22, 25, 28, 32, 38, 48, 70)
_RATES_HZ = (12e3, 48e3, 1e6, 1e6)  # The size of the waterfall goes by the rate.
_MAX_OFFSET = 0.02  # Cycles a sample, beyond the front end's own error.
_SHORT_SHARE, _SHORT_SAMPLES = 0.12, (256, 600)
_FAULTY_SHARE, _NOISY_SHARE, _EMPTY_SHARE = 0.15, 0.08, 0.2


class Captured:
    """Each draw comes from a pool, and is turned, mirrored and sometimes spoilt anew."""

    def __init__(self, run: Run, blocks: int, classes: tuple[str, ...] = general.CLASSES) -> None:
        """A block holds 100 bursts of each class."""
        self._run, self._blocks, self.classes = run, blocks, classes

    @cached_property
    def held_out(self) -> Frames:
        iq, labels, snr_db = self._captured("held-out bands", _HELD_OUT_BLOCKS)
        return Frames(from_iq(iq), labels, snr_db)

    def calibration_frames(self) -> CleanFrames:
        """One frame of all that the front end finds, so that short bursts and fragments count."""
        rng, found = self._run.rng("calibration"), list[Array]()
        while len(found) < _CALIBRATION_FRAMES:
            parts = _band(rng, list(self.classes), _SNRS_DB)[1]
            found += [rng.choice(part.frames) for part in parts if len(part.frames)]
        return CleanFrames(np.stack(found), np.zeros(len(found), int))

    def draw(self, rng: Rng, count: int) -> tuple[Array, Array]:
        iq, members = self._pool
        classes = rng.integers(len(self.classes), size=count).astype(np.int32)
        samples = from_iq(iq[[members[c][rng.integers(len(members[c]))] for c in classes]])
        is_mirrored, is_reversed, chance = rng.random((3, count))
        samples[is_mirrored < 0.5] = samples[is_mirrored < 0.5].conj()
        samples[is_reversed < 0.3] = samples[is_reversed < 0.3, ::-1]
        radians = 2 * np.pi * _MAX_OFFSET * rng.uniform(-1, 1, (count, 1)) ** 3
        samples *= phasor(radians * np.arange(samples.shape[1]) + rng.uniform(0, 7, (count, 1)))

        noise_db = np.where(chance < _NOISY_SHARE, rng.uniform(-12, 6, count), np.nan)
        noise_db[(np.array(self.classes)[classes] == "noise") & (chance > 1 - _EMPTY_SHARE)] = 40
        noisy = np.flatnonzero(np.isfinite(noise_db))
        noise = white_noise(rng, (len(noisy), samples.shape[1]))
        samples[noisy] += noise * 10 ** (noise_db[noisy, None] / 20)
        for row in np.flatnonzero(rng.random(count) < _SHORT_SHARE):
            # A short burst is repeated to fill a frame, and so is its noise.
            noise = white_noise(rng, (int(rng.integers(*_SHORT_SAMPLES)),))
            word = samples[row, : len(noise)] + noise * 10 ** (rng.uniform(-30, -9) / 20)
            samples[row] = np.resize(word, samples.shape[1])
        return unit_power(self.receive(rng, samples)), classes

    def receive(self, rng: Rng, samples: Array) -> Array:
        received, rows = samples.copy(), rng.random(len(samples)) < _FAULTY_SHARE
        received[rows] = cheap_receiver(fault_share=0.12).receive(rng, samples[rows], 1)
        return received

    @cached_property
    def _pool(self) -> tuple[Array, list[Array]]:
        iq, labels, _ = self._captured("bands", self._blocks)
        return iq, [np.flatnonzero(labels == name) for name in self.classes]

    def _captured(self, stage: str, blocks: int) -> list[Array]:
        parts = []
        for index in self._run.progress.track(range(blocks), description=stage):
            if not (block := self._run.restore(f"{stage} {index}")):
                self._run.save(f"{stage} {index}", block := _block(self._run.rng(stage, index)))
            parts.append([column[np.isin(block[1], self.classes)] for column in block])
        return list(map(np.concatenate, zip(*parts, strict=True)))


def oddities(rng: Rng, count: int) -> Array:
    """Frames of none of the classes, at SNRs where that shows."""
    found: list[Array] = []
    while len(found) < count:
        parts = _band(rng, [general.UNKNOWN] * 15, _SNRS_DB[4:])[1]
        for index in rng.permutation(len(parts))[:20]:  # Or a radar's many pulses would be most.
            found += list(unit_power(rng.permutation(parts[index].frames)[:_FRAMES_A_BURST]))
    return np.stack(found)


def _block(rng: Rng) -> list[Array]:
    """Frames as float16, their labels, and their SNRs inside the signal's band."""
    bands = (rng.permutation(general.CLASSES).tolist() for _ in range(_BANDS_A_BLOCK))
    bursts, frames = zip(
        *(each for band in bands for each in _labelled(*_band(rng, band, _SNRS_DB), rng)),
        strict=True,
    )
    facts = [burst.label for burst in bursts], [burst.snr_db for burst in bursts]
    iq = to_iq(np.concatenate(frames)).astype(np.float16)
    return [iq, *(np.repeat(column, list(map(len, frames))) for column in facts)]


def _band(
    rng: Rng, labels: list[str], snrs_db: Sequence[float]
) -> tuple[list[SentBurst], list[Tuned]]:
    samples, sent = any_band(rng, labels, rng.choice(snrs_db, len(labels)))
    return sent, FrontEnd(CARD, Overrides(), rng.choice(_RATES_HZ)).push(samples, is_last=True)


def _labelled(
    sent: list[SentBurst], parts: list[Tuned], rng: Rng
) -> Iterator[tuple[SentBurst, Array]]:
    """A few frames of each burst that was found."""
    for burst in sent:
        own = (p for p in parts if 0 < p.box.start + p.box.duration / 2 - burst.start < burst.count)
        part = max(own, key=lambda p: p.box.power * p.box.duration, default=None)
        if not (part and len(part.frames) and part.box.duration > burst.count / 4):
            continue
        if burst.label == "AM" and part.box.area < 2 * LINE_BINS:  # Only its carrier was found.
            continue
        heard = part.frames[power(part.frames) > 0.2 * power(part.frames).max()]  # No pauses.
        yield burst, unit_power(rng.permutation(heard)[:_FRAMES_A_BURST])
