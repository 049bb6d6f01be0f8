"""What a restorer makes of a frame, as features for the network that judges the result."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import tensorflow as tf

from iqduel_services.defences.scores import (
    kl_divergence,
    reconstruction_errors,
    spectrum_summary,
    top_gap,
)

MIN_TRUST = 0.2
"""A flagged frame is rejected when its restored class is less likely than this to be right."""


class Examination(NamedTuple):
    """What the samples alone show, before the classifier is asked."""

    restored: tf.Tensor
    restorer_logits: tf.Tensor
    """The restorer's own guess at the class."""
    frame_features: tf.Tensor
    noise_level: tf.Tensor
    error: tf.Tensor


def examine(iq: tf.Tensor, restorer_outputs: Sequence[tf.Tensor]) -> Examination:
    """For frames of unit power."""
    restored, context, restorer_logits = restorer_outputs
    errors, spectrum = reconstruction_errors(iq, restored), spectrum_summary(iq)
    features = tf.concat([tf.math.log(errors + 1e-6), spectrum.features, context], 1)
    return Examination(restored, restorer_logits, features, spectrum.noise_level, errors[:, 1])


def detector_features(
    examined: Examination, logits: tf.Tensor, restored_logits: tf.Tensor
) -> tf.Tensor:
    """The frame's own features, three predictions, and how far they agree."""
    views = logits, restored_logits, examined.restorer_logits
    pairs = list(combinations(views, 2))
    columns = [tf.math.log(kl_divergence(a, b) + 1e-4) for a, b in pairs]
    columns += [tf.reduce_sum(tf.nn.softmax(a) * tf.nn.softmax(b), 1) for a, b in pairs]
    columns += [tf.math.log(top_gap(z) + 0.01) for z in views]
    predictions = [tf.asinh(tf.nn.log_softmax(z)) for z in views]
    return tf.concat([examined.frame_features, tf.stack(columns, 1), *predictions, logits], 1)
