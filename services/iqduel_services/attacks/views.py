"""Random views of a frame, over which a step averages: channels, and AWFGS's neighbourhood."""

import numpy as np
import tensorflow as tf

from iqduel.frames import Array, from_iq
from iqduel.signals.channel import Realisation
from iqduel_services.attacks.objectives import Tensors
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.settings import AWFGS
from iqduel_services.attacks.whitening import whitening_response
from iqduel_services.models.layers import frame_rms, to_complex, to_real


def draw_views(problem: Problem, delta: Array) -> dict[str, Array]:
    """One step's random numbers, each frame's from its own generator."""
    settings, length = problem.settings, problem.iq.shape[1]
    drawn: dict[str, Array] = {}
    if settings.over_the_air:
        channels = [
            settings.channel.draw(rng, settings.views, length, problem.sample_rate_hz)
            for rng in problem.rngs
        ]
        parts = map(np.concatenate, zip(*channels, strict=True))
        drawn |= zip(Realisation._fields, parts, strict=True)
    if settings.attack != AWFGS:
        return drawn
    if settings.whitening_taps:
        iterate = from_iq(problem.iq + delta)
        drawn["whitening"] = whitening_response(
            iterate, settings.whitening_taps, settings.whitening_step
        )
    # Bytes, because drawing floats would take a tenth of the whole attack's time.
    words = -(-settings.views * length // 4)
    octets = [rng.bit_generator.random_raw(words).view(np.uint8) for rng in problem.rngs]
    drawn["jitter"] = np.stack(octets)[:, : settings.views * length * 2].reshape(-1, length, 2)
    per_sample = 1 if settings.norm == "linf" else (2 * length) ** -0.5
    drawn["jitter_radius"] = settings.neighbourhood * per_sample * problem.radius
    return drawn


def apply_views(iq: tf.Tensor, drawn: Tensors) -> tf.Tensor:
    """`[batch, N, 2]` to `[batch * views, N, 2]`: whitened, through the channel, then jittered."""
    if "whitening" in drawn:
        iq = _filter(to_complex(iq), drawn["whitening"])
        iq /= frame_rms(iq)
    if "rotation" in drawn:
        sent = _repeat_like(iq, drawn["rotation"])
        heard = _filter(to_complex(sent) * drawn["rotation"], drawn["response"])
        iq = heard + to_real(drawn["noise"]) * tf.stop_gradient(frame_rms(sent))
    if "jitter" in drawn:
        radius = _repeat_like(drawn["jitter_radius"] / 127.5, drawn["jitter"])
        jitter = (tf.cast(drawn["jitter"], tf.float32) - 127.5) * radius
        iq = _repeat_like(iq, jitter) + jitter
    return iq


def _filter(samples: tf.Tensor, response: tf.Tensor) -> tf.Tensor:
    return to_real(tf.signal.ifft(tf.signal.fft(samples) * response))


def _repeat_like(rows: tf.Tensor, views: tf.Tensor) -> tf.Tensor:
    flat = tf.reshape(rows, (-1, 1, rows.shape[1] * rows.shape[2]))
    copies = tf.tile(flat, (1, tf.shape(views)[0] // tf.shape(rows)[0], 1))
    return tf.reshape(copies, (-1, *rows.shape[1:]))
