"""What the witness makes of a frame, and what the small networks beside it read."""

from typing import NamedTuple

import keras
import tensorflow as tf

from iqduel_services.defences.restoration import Examination, detector_features
from iqduel_services.defences.scores import reconstruction_errors, spectrum_summary, top_gap
from iqduel_services.models.layers import frame_rms
from iqduel_services.nudge import nudged
from iqduel_services.target import Goal

_NUDGE_PSR_DB, _NUDGE_STEPS = -15.0, (0.5, 0.5, 0.4)


class Testimony(NamedTuple):
    logits: tf.Tensor
    features: tf.Tensor
    """The witness's own, its predictions, and the spectrum's."""
    noise_level: tf.Tensor

    def doubt(self, classes: tf.Tensor) -> tf.Tensor:
        """How far, in logits, the witness prefers another class."""
        return Goal(classes, False, None).margin(self.logits)


def testify(witness: keras.Model, iq: tf.Tensor) -> Testimony:
    """`witness` gives its features and its logits."""
    features, logits = witness(iq)
    spectrum = spectrum_summary(iq * tf.math.reciprocal(frame_rms(iq)))
    features = tf.concat([features, _spread(logits), spectrum.features], 1)
    return Testimony(logits, features, spectrum.noise_level)


def restore(restorer: keras.Model, iq: tf.Tensor, testimony: Testimony) -> Examination:
    iq = iq * tf.math.reciprocal(frame_rms(iq))
    restored, context, logits = restorer([iq, tf.nn.softmax(testimony.logits)])
    errors = reconstruction_errors(iq, restored)
    features = tf.concat([tf.math.log(errors + 1e-6), context, testimony.features], 1)
    return Examination(restored, logits, features, testimony.noise_level, errors[:, 1])


def finished(witness: keras.Model, examined: Examination) -> tf.Tensor:
    """The restorer's output, moved a little towards the class that the restorer chose.

    It follows the witness's gradient, since that of a robust network looks like the signal itself.
    """
    goal = Goal(tf.argmax(examined.restorer_logits, 1, tf.int32), True, None)

    def logits(iq: tf.Tensor, training: bool) -> tf.Tensor:
        return witness(iq, training=training)[1]

    return nudged(logits, examined.restored, goal, _NUDGE_PSR_DB, _NUDGE_STEPS)


def dispute_features(
    testimony: Testimony, examined: Examination, logits: tf.Tensor, classes: tf.Tensor
) -> tf.Tensor:
    """For the detector, about a frame that the classifier puts in `classes`."""
    second_doubt = Goal(classes, False, None).margin(examined.restorer_logits)
    columns = testimony.doubt(classes), second_doubt, tf.math.log(top_gap(logits) + 0.01)
    predictions = _spread(logits), _spread(examined.restorer_logits), logits
    label = tf.one_hot(classes, logits.shape[1])
    return tf.concat([examined.frame_features, tf.stack(columns, 1), *predictions, label], 1)


def appraisal_features(
    testimony: Testimony, examined: Examination, logits: tf.Tensor, restored_logits: tf.Tensor
) -> tf.Tensor:
    support = tf.nn.softmax(testimony.logits) * tf.nn.softmax(restored_logits)
    own = detector_features(examined, logits, restored_logits)
    return tf.concat([own, tf.reduce_sum(support, 1, keepdims=True)], 1)


def _spread(logits: tf.Tensor) -> tf.Tensor:
    return tf.asinh(tf.nn.log_softmax(logits))
