"""A generator: a small network that perturbs one kind of waveform in a single pass.

Each step of its output depends only on the input within `CONTEXT_STEPS` of it. So a stream can be
cut anywhere, and gives the same result.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from iqduel.frames import Array
from iqduel.generator_card import GeneratorCard
from iqduel.link.cost import DEFAULT_MAX_PEAK_GROWTH_DB
from iqduel.link.waveform import Waveform
from iqduel_services.models.version import CARD_FILE, NETWORK_FILE

_CHANNELS = 32
_SENSING, _NETWORK, _FILTER = 12, 4, 12
"""How many steps each stage looks either way."""
CONTEXT_STEPS = _SENSING + _NETWORK + _FILTER
_VALUES_A_STEP = 2
_CEILING = 10 ** (0.85 * DEFAULT_MAX_PEAK_GROWTH_DB / 20)


class Output(NamedTuple):
    """Each is `[n, samples, 2]`, without the context."""

    sent: tf.Tensor
    unclipped: tf.Tensor


def build_network(step: int) -> keras.Model:
    """From steps of samples, and the symbol clock in each, to the perturbation at a low rate."""
    samples, clock = keras.Input((None, 2 * step)), keras.Input((None, 2))
    timing = layers.Dense(8, activation="tanh")(clock)

    def timed_conv(steps: keras.KerasTensor, depth: int) -> keras.KerasTensor:
        gain = layers.Dense(_CHANNELS, bias_initializer="ones")(layers.Cropping1D(depth)(timing))
        return layers.ReLU()(layers.Conv1D(_CHANNELS, 3)(steps) * gain)

    steps = timed_conv(samples, 1)
    steps = layers.Cropping1D(1)(steps) + layers.Conv1D(_CHANNELS, 3, activation="relu")(steps)
    steps = timed_conv(steps, 3)
    small = keras.initializers.RandomNormal(stddev=0.003)
    values = layers.Conv1D(2 * _VALUES_A_STEP, 3, kernel_initializer=small)(steps)
    return keras.Model([samples, clock], values, name="generator")


@dataclass(frozen=True, eq=False)
class Generator:
    card: GeneratorCard
    network: keras.Model

    def __call__(self, steps: tf.Tensor, gain: tf.Tensor = 1.0) -> Output:
        """`steps` is `[n, count, 2 * step]`: I and Q in turn. Silence stays silent."""
        waveform, count = self.card.waveform, tf.shape(steps)[0]
        power = _power(tf.reshape(steps, (count, -1, waveform.step, 2)))
        loudest = tf.reduce_max(power, axis=2, keepdims=True)
        peak = tf.sqrt(tf.nn.max_pool1d(loudest, 2 * _SENSING + 1, 1, "VALID"))
        scale = tf.math.reciprocal_no_nan(peak)
        clock = tf.nn.conv1d(power, _clock_kernel(waveform), 1, "VALID")
        clock = tf.math.l2_normalize(clock * tf.square(scale), axis=2, epsilon=1e-8)
        values = self.network([2 * _inner(steps, _SENSING) * scale, clock])
        values *= gain * _inner(peak, _NETWORK)
        delta = tf.nn.conv1d(values, _interpolation_kernel(waveform), 1, "VALID")

        is_silent = tf.cast(_inner(loudest, CONTEXT_STEPS - 1) == 0, tf.float32)
        delta *= 1 - tf.nn.max_pool1d(is_silent, 3, 1, "VALID")
        unclipped = _inner(steps, CONTEXT_STEPS) + delta
        unclipped = tf.reshape(unclipped, (count, -1, waveform.step, 2))
        ceiling = tf.square(_CEILING * _inner(peak, _NETWORK + _FILTER))
        over = tf.math.divide_no_nan(_power(unclipped), ceiling)
        sent = unclipped * tf.math.rsqrt(tf.maximum(over, 1.0))[..., None]
        return Output(*(tf.reshape(each, (count, -1, 2)) for each in (sent, unclipped)))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / CARD_FILE).write_text(self.card.to_json(), encoding="utf-8")
        self.network.save(folder / NETWORK_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = GeneratorCard.from_json((folder / CARD_FILE).read_bytes())
        return cls(card, keras.saving.load_model(folder / NETWORK_FILE, compile=False))


def _power(iq: tf.Tensor) -> tf.Tensor:
    return tf.square(iq[..., 0]) + tf.square(iq[..., 1])


def _inner(steps: tf.Tensor, margin: int) -> tf.Tensor:
    return steps[:, margin:-margin]


def _clock_kernel(waveform: Waveform) -> Array:
    """The power of a pulse train has a line at the symbol rate. This reads its phase."""
    size = (2 * _SENSING + 1) * waveform.step
    time = np.arange(size) - size / 2
    line = np.exp(2j * np.pi * time / (waveform.symbol_samples or waveform.step)) * np.hanning(size)
    line *= bool(waveform.modulation)
    return np.stack([line.real, line.imag], 1).reshape(-1, waveform.step, 2).astype(np.float32)


def _interpolation_kernel(waveform: Waveform) -> Array:
    """`[taps, 2 * values, 2 * step]`: a filter that has stopped by the edge of the channel."""
    step, reach = waveform.step, _FILTER * waveform.step
    tap, value, sample = np.ogrid[-_FILTER : _FILTER + 1, :_VALUES_A_STEP, :step]
    time = sample - (tap + (value + 0.5) / _VALUES_A_STEP) * step + 0.5
    window = np.i0(4 * np.sqrt(np.maximum(1 - (time / reach) ** 2, 0))) * (np.abs(time) < reach)
    width = waveform.width - 1.25 / reach
    taps = np.sinc(width * time) * window / np.i0(4) * np.exp(2j * np.pi * waveform.centre * time)
    by_part = np.stack([taps, 1j * taps], axis=2)
    return by_part.astype(np.complex64).view(np.float32).reshape(len(taps), -1, 2 * step)
