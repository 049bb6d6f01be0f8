"""A target as it is reached through a channel."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from iqduel.signals.baseband import Rng
from iqduel.signals.channel import Channel
from iqduel.signals.realisation import ArrayOps, Realisation
from iqduel_services.models.layers import frame_rms, to_complex, to_real
from iqduel_services.norms import repeat_like
from iqduel_services.target import Goal, Target

TENSORFLOW = ArrayOps(
    tf.signal.fft,
    tf.signal.ifft,
    tf.math.conj,
    to_real,
    to_complex,
    clip=lambda iq, low, high: tf.maximum(tf.minimum(iq, high), low),
    round=lambda iq: iq + tf.stop_gradient(tf.round(iq) - iq),  # So that gradients pass an ADC.
    real=tf.math.real,
    complex=lambda values: tf.cast(values, tf.complex64),
    sum=tf.reduce_sum,
    erfc=tf.math.erfc,
    erfcinv=tf.math.erfcinv,
    columns=lambda rows, positions: tf.gather(rows, positions, axis=1),
    take=lambda rows, positions: tf.gather(rows, positions, batch_dims=1),
)


class BehindChannel(Target):
    """The mean margin of bare classifiers over `draws` random channels a frame.

    `answer` is still for the frame before any channel.
    """

    structure = "behind a channel"
    is_random = True

    def __init__(
        self, listener: Target, channel: Channel, draws: int, sample_rate_hz: float | None
    ) -> None:
        self.classifiers, self.graphs = listener.classifiers, listener.graphs
        self._listener, self._channel = listener, channel
        self._draws, self._sample_rate_hz = draws, sample_rate_hz
        self.conditions([np.random.default_rng(0)])  # Drawing checks the channel's settings.

    def conditions(self, rngs: Sequence[Rng]) -> Realisation:
        length = self.classifiers[0].card.frame_length
        drawn = [self._channel.draw(rng, self._draws, length, self._sample_rate_hz) for rng in rngs]
        return Realisation.join(drawn)

    def heard(self, iq: tf.Tensor, conditions: Realisation) -> tf.Tensor:
        sent = repeat_like(iq, conditions.rotation)
        amplitude = tf.cast(tf.stop_gradient(frame_rms(sent))[:, 0], tf.complex64)
        return to_real(conditions.apply(to_complex(sent), amplitude, TENSORFLOW))

    def margin(
        self, iq: tf.Tensor, goal: Goal, conditions: Realisation, *, smooth: bool
    ) -> tf.Tensor:
        frames, heard = tf.shape(iq)[0], self.heard(iq, conditions)
        goal = goal.repeated(tf.shape(heard)[0] // frames)
        margins = self._listener.margin(heard, goal, None, smooth=smooth)
        return tf.reduce_mean(tf.reshape(margins, (frames, -1)), axis=1)
