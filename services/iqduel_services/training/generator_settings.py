"""Measures a trained generator at several gains, on samples that it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq, rms, to_iq
from iqduel.generator_card import Setting
from iqduel.link.listener import Heard, Listener
from iqduel.link.waveform import WINDOW_STEPS, is_steady
from iqduel.signals.baseband import Rng, delay, phasor
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.generator import CONTEXT_STEPS, Generator
from iqduel_services.models.inference import FastClassifier

_GAINS = (0.0, 0.3, 0.5, 0.65, 0.8, 0.9, 1.0, 1.1, 1.25)
_TURNS, _WINDOWS, _VOTES = 16, 96, 40
_MAX_LOSS_DB = 99.0


class Opponent(NamedTuple):
    classifier: FastClassifier
    listener: Listener
    label: int
    is_witness: bool = False
    """A listener's witness is harder to move, so what misleads it misleads strangers too."""

    def hear(self, sent: Array) -> Heard:
        frames = self.listener.hear(sent, _VOTES)
        classes = self.classifier.predict(frames.reshape(-1, frames.shape[2]))
        return Heard.of(classes.reshape(frames.shape[:2]), self.label)


def turned(rng: Rng, stretches: Array, max_delay: float) -> Array:
    """Each at a timing and a carrier phase of its own. Their ends wrap round."""
    count, length = stretches.shape
    turn = delay(length, rng.uniform(0, max_delay, (count,))) * phasor(
        rng.uniform(0, 7, (count, 1))
    )
    return fft.ifft(fft.fft(stretches) * turn)


def measured_settings(
    rng: Rng, generator: Generator, held_out: Array, opponents: Sequence[Opponent]
) -> tuple[Setting, ...]:
    """A stream keeps one timing and phase, so the link's loss is the worst of several."""
    waveform, step = generator.card.waveform, generator.card.waveform.step
    length, context = WINDOW_STEPS * step, CONTEXT_STEPS * step
    count = min((len(held_out) - 2 * context) // length, _WINDOWS)
    streams = turned(rng, np.tile(held_out[: count * length + 2 * context], (_TURNS, 1)), step)
    generate = Compiled(lambda steps, gain: generator(steps[None], gain).sent[0])

    def sent(stream: Array, gain: float) -> Array:
        return from_iq(
            generate(to_iq(stream[: len(stream) // step * step]).reshape(-1, 2 * step), gain)
        )

    def losses_db(stream: Array) -> list[float]:
        clean = stream[context:-context].reshape(count, length)
        if not (rows := is_steady(clean)).any():
            raise InvalidInput("the last fifth of the waveform, which is held out, has only pauses")
        scale = (1 / rms(clean[rows])).astype(np.float32)
        link = waveform.link(clean[rows] * scale)[0]
        deltas = (
            (sent(stream, gain).reshape(clean.shape) - clean)[rows] * scale for gain in _GAINS
        )
        return [min(link.cost(delta).loss_db, _MAX_LOSS_DB) for delta in deltas]

    def heard(gain: float) -> list[float]:
        stream = sent(held_out, gain)
        return np.max([x.hear(stream) for x in opponents if not x.is_witness], axis=0).tolist()

    worst = np.max(list(map(losses_db, streams)), axis=0).tolist()
    return tuple(
        Setting(gain, loss, *heard(gain)) for gain, loss in zip(_GAINS, worst, strict=True)
    )
