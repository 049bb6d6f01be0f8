"""What a blind receiver would look at, knowing neither the carrier's phase nor the symbol rate."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from iqduel.signals.baseband import root_raised_cosine
from iqduel.signals.general import LOBE_SHARE
from iqduel_services.models.complex_ops import (
    Complex,
    inverse_fft,
    magnitude,
    power,
    scaled,
    times,
    times_conjugate,
)

_POOLED_BINS = 8
_NEIGHBOURHOOD = 64
_CLOCKS = (0.03, 0.48)


@keras.saving.register_keras_serializable("iqduel")
class BlindFeatures(keras.layers.Layer):
    """Unit-power frames, whose signal fills `LOBE_SHARE` of the band, to two sets of features.

    The first is for each sample: the envelope, the steps in phase, and where the sample falls
    against the recovered symbol clock and carrier. The second is for each few bins: the spectra of
    the frame and of its powers, whose lines tell the modulations apart.
    """

    def call(self, iq: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        iq = ops.pad(iq, [(0, 0), (0, -iq.shape[1] % _NEIGHBOURHOOD), (0, 0)])
        length, wide = iq.shape[1], (iq[..., 0], iq[..., 1])
        spectrum = ops.fft(wide)
        matched = inverse_fft(scaled(spectrum, root_raised_cosine(length, 1 / LOBE_SHARE, 0.45)))
        matched = scaled(matched, ops.rsqrt(_mean(power(matched)) + 1e-3 * length**2))

        size, wide_size = magnitude(matched), magnitude(wide)
        soft = scaled(matched, ops.rsqrt(size + 0.1))
        (step, tone), (long_step, long_tone) = (_steps(soft, lag) for lag in (1, 3))
        _, wide_tone = _steps(scaled(wide, ops.reciprocal(wide_size + 0.2)), 1)
        square = times(matched, matched)
        fourth = scaled(times(square, square), ops.reciprocal(ops.square(size) + 0.3))

        square_lines, fourth_lines = ops.fft(square), ops.fft(fourth)
        density = power(spectrum) / length
        envelope_lines, tone_lines, audio, echoes = (
            ops.fft((each - _mean(each), ops.zeros_like(each)))
            for each in (ops.square(size), ops.square(tone), wide_tone, ops.sqrt(density + 0.01))
        )
        frequency = np.fft.fftfreq(length)
        is_clock = ((frequency > _CLOCKS[0]) & (frequency < _CLOCKS[1])).astype(np.float32)
        clocks = (
            _strongest_line(lines, _prominence(power(lines)) * is_clock)[0]
            for lines in (envelope_lines, tone_lines)
        )
        carrier = _strongest_line(fourth_lines, power(fourth_lines))
        angles = times_conjugate(fourth, carrier)
        in_time = size, wide_size, step, tone, long_step, long_tone, wide_tone, *clocks, *angles

        others = square_lines, fourth_lines, envelope_lines, tone_lines, audio, echoes
        spectra = ops.stack([density, *(power(each) / length for each in others)], axis=1)
        spectra = ops.reshape(
            ops.roll(spectra, length // 2, 2), (-1, 7, length // _POOLED_BINS, _POOLED_BINS)
        )
        pooled = ops.concatenate([ops.max(spectra, axis=3), ops.mean(spectra, axis=3)], axis=1)
        levels = ops.transpose(ops.log(pooled + 0.003), (0, 2, 1))
        place = np.abs(np.linspace(-1, 1, length // _POOLED_BINS, dtype=np.float32))[:, None]
        in_frequency = ops.concatenate([levels, ops.zeros_like(levels[..., :1]) + 4 * place], 2)
        return ops.stack(in_time, axis=2), in_frequency


def _mean(rows: tf.Tensor) -> tf.Tensor:
    return ops.mean(rows, axis=1, keepdims=True)


def _steps(samples: Complex, lag: int) -> Complex:
    return times_conjugate(samples, (ops.roll(samples[0], lag, 1), ops.roll(samples[1], lag, 1)))


def _prominence(lines: tf.Tensor) -> tf.Tensor:
    groups = ops.reshape(lines, (-1, lines.shape[1] // _NEIGHBOURHOOD, _NEIGHBOURHOOD))
    around = ops.square(ops.mean(ops.sqrt(groups + 1e-3), axis=2, keepdims=True))
    return ops.reshape(groups / around, (-1, lines.shape[1]))


def _strongest_line(spectrum: Complex, heights: tf.Tensor) -> Complex:
    """As a tone of unit power. It is chosen softly, so that an attack can aim at the choice."""
    heights = heights + 0.8 * (ops.roll(heights, 1, 1) + ops.roll(heights, -1, 1))
    weights = ops.square(ops.square(heights / (ops.max(heights, axis=1, keepdims=True) + 1e-6)))
    line = scaled(spectrum, weights)
    return inverse_fft(scaled(line, ops.rsqrt(ops.sum(power(line), axis=1, keepdims=True) + 1e-3)))
