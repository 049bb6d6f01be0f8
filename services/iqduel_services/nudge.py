"""A few L2 gradient steps towards a goal, inside the caller's graph.

Training uses them as a quick attack, and a guard as the last part of a repair.
"""

from collections.abc import Sequence

import keras
import tensorflow as tf

from iqduel_services.norms import length, project, unit_length
from iqduel_services.target import Goal


def nudged(
    network: keras.Model, iq: tf.Tensor, goal: Goal, psr_db: tf.Tensor, step_sizes: Sequence[float]
) -> tf.Tensor:
    """`psr_db` is one budget, or one for each frame. Gradients treat the change as a constant."""
    start = tf.stop_gradient(iq)
    radius, delta = length(start) * 10 ** (tf.reshape(psr_db, (-1, 1, 1)) / 20), tf.zeros_like(iq)
    for step_size in step_sizes:
        with tf.GradientTape() as tape:
            tape.watch(delta)
            margin = goal.margin(network(start + delta, training=False), smooth=True)
        step = step_size * radius * unit_length(tape.gradient(margin, delta))
        delta = tf.stop_gradient(project(delta + step, radius, "l2"))
    return iq + delta
