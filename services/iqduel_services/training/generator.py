"""Trains a generator: to mislead its listeners, at no more than a stated cost to its own link."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import fft

from iqduel.errors import InvalidInput
from iqduel.frames import Array, rms, to_iq
from iqduel.generator_card import GeneratorCard
from iqduel.link.listener import Hearing
from iqduel.link.receiver import BER, Receiver
from iqduel.link.waveform import WINDOW_STEPS, is_steady
from iqduel.signals.baseband import Rng
from iqduel_services.attacks.air import TENSORFLOW
from iqduel_services.models.generator import CONTEXT_STEPS, Generator, build_network
from iqduel_services.models.layers import frame_rms, to_complex, to_real
from iqduel_services.target import Goal
from iqduel_services.training.fit import Run, fit
from iqduel_services.training.generator_settings import Opponent, measured_settings, turned

HELD_OUT_SHARE = 0.2
_MIN_WINDOWS = 16
_BATCH_WINDOWS = 24
_SNR_SPREAD_DB = (-6, 10)
_CONFIDENCE = 2.0
"""In logits. A listener that is only just misled says little about the next one."""
_MIN_CLOCK_SHARE = 0.6
"""Of the line at the symbol rate, by which a receiver finds its timing."""
_MAX_CLIPPED = 2e-5
_BOLDNESS = 1.5
"""The reward for sheer size. It leads to the room between the symbol instants, and a large
perturbation there misleads other listeners far better than a small one that is finely aimed."""
_MAX_TRIES = 200


class _Batch(NamedTuple):
    steps: Array
    """With their context."""
    receiver: Receiver
    clock: Array
    hearings: tuple[Hearing, ...]


def train_generator(
    run: Run, card: GeneratorCard, samples: Array, opponents: Sequence[Opponent], steps: int
) -> Generator:
    """The end of `samples` is held out, and gives the card its settings."""
    keras.utils.set_random_seed(run.seed)
    generator = Generator(card, build_network(card.waveform.step))
    training, held_out = np.split(samples, [int(len(samples) * (1 - HELD_OUT_SHARE))])
    trainer = _Trainer(generator, opponents)
    if len(samples) < trainer.min_samples:
        raise InvalidInput(
            f"training needs {trainer.min_samples:,} samples of this waveform or more; "
            f"got {len(samples):,}"
        )

    def batch(rng: Rng) -> tuple[Any, ...]:
        return trainer.batch(rng, training, _BATCH_WINDOWS)

    fit(run, "generator", generator.network, trainer.loss, batch, steps, learning_rate=0.01)
    settings = measured_settings(run.rng("settings"), generator, held_out, opponents)
    return replace(generator, card=replace(card, settings=settings))


class _Trainer:
    def __init__(self, generator: Generator, opponents: Sequence[Opponent]) -> None:
        self._generator, self._opponents = generator, opponents
        self._waveform = waveform = generator.card.waveform
        longest = max(each.listener.span(1) for each in opponents)
        self._span = waveform.step * fft.next_fast_len(
            max(WINDOW_STEPS, longest // waveform.step + 1)
        )
        self._context = waveform.step * CONTEXT_STEPS
        self.min_samples = _MIN_WINDOWS * self._span

    def batch(self, rng: Rng, samples: Array, count: int) -> _Batch:
        """Windows from anywhere in `samples`, each at its own timing and phase."""
        length, found, tries = self._span + 2 * self._context, list[Array](), 0
        while len(found) < count:
            starts = rng.integers(len(samples) - length, size=(count, 1))
            windows = samples[starts + np.arange(length)]
            found += list(windows[is_steady(windows)])
            if (tries := tries + 1) > _MAX_TRIES:
                raise InvalidInput("the waveform pauses too often; give a continuous one")
        windows = turned(rng, np.stack(found[:count]), 1)
        windows /= rms(windows[:, self._context : -self._context]).astype(np.float32)
        link = self._waveform.link(windows[:, self._context : -self._context].copy())[0]
        spread_db = rng.uniform(*_SNR_SPREAD_DB, count)
        hearings = tuple(
            each.listener.draw(rng, count, self._span, each.listener.snr_db + spread_db)
            for each in self._opponents
        )
        steps = to_iq(windows).reshape(count, -1, 2 * self._waveform.step)
        return _Batch(steps, link.receiver, link.projection.clock, hearings)

    def loss(self, *parts: Any) -> tf.Tensor:
        steps, receiver, clock, hearings = parts
        output = self._generator(steps)
        sent = to_complex(tf.ensure_shape(output.sent, (None, self._span, 2)))
        amplitude, named = frame_rms(output.sent)[:, 0], 0.0
        for (classifier, listener, label, _), hearing in zip(
            self._opponents, hearings, strict=True
        ):
            frames = listener.frames(sent, tf.cast(amplitude, tf.complex64), hearing, TENSORFLOW)
            logits = classifier.network(tf.reshape(to_real(frames), (-1, listener.frame_length, 2)))
            margin = Goal(tf.fill(tf.shape(logits)[:1], label), False, None).margin(
                logits, smooth=True
            )
            named += tf.reduce_mean(tf.nn.softplus(_CONFIDENCE - margin)) / len(self._opponents)

        delta = sent - receiver.clean
        harm = receiver.harm(delta, TENSORFLOW)
        own_part = tf.reduce_mean(tf.math.real(delta * tf.math.conj(receiver.clean)))
        size = 2 * tf.reduce_mean(tf.square(to_real(delta))) - tf.square(own_part)
        errors = tf.reduce_mean(harm.error_rate(self._generator.card.max_link_loss_db, TENSORFLOW))
        clipped = tf.reduce_mean(tf.square(output.unclipped - output.sent))
        excesses = [
            3 * (tf.math.log(errors / BER + 1e-6) + 0.15),
            0.3 * tf.math.log(clipped / _MAX_CLIPPED + 0.1),
            20 * (1 - tf.reduce_mean(amplitude)),  # Or the ratio of peak to mean would grow.
        ]
        if self._waveform.modulation:
            lines = [_clock_line(x, receiver, clock) for x in (sent, receiver.clean)]
            kept = lines[0] / lines[1]
            excesses += [
                10 * (_MIN_CLOCK_SHARE - tf.math.real(kept)),
                10 * tf.abs(tf.math.imag(kept)),
            ]
        penalty = sum(tf.square(tf.nn.relu(excess)) for excess in excesses)
        return named - _BOLDNESS * tf.math.log(size + 0.01) + penalty


def _clock_line(samples: tf.Tensor, receiver: Receiver, clock: tf.Tensor) -> tf.Tensor:
    matched = tf.signal.ifft(tf.signal.fft(samples * receiver.mixer) * receiver.matched)
    return tf.reduce_mean(matched * tf.math.conj(matched) * clock)
