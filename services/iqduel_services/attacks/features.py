"""AWFGS-MIFGSM's losses on the neighbourhood mean of a hidden layer. None reads a label."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import tensorflow as tf

from iqduel_services.attacks.objectives import Objective, Tensors, at_scale, margin
from iqduel_services.attacks.views import apply_views
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.model import Model


@lru_cache(maxsize=32)
def compiled_references(models: tuple[Model, ...]) -> Compiled:
    """What the losses compare with: the clean frame's mean features, and their importance.

    A feature's importance is how much it lifts the model's own prediction over its rivals.
    """

    def references(iq: tf.Tensor, **drawn: tf.Tensor) -> dict[str, tf.Tensor]:
        frames, views = tf.shape(iq)[0], at_scale(apply_views(iq, drawn), drawn)
        found = {}
        for index, model in enumerate(models):
            predicted = tf.argmax(model.network(at_scale(iq, drawn)), 1, tf.int32)
            with tf.GradientTape() as tape:
                tape.watch(views)
                features, logits = model.features(views)
                own = tf.repeat(predicted, tf.shape(views)[0] // frames)
                lead = margin(logits, own, targeted=True, smooth=True)
            importance = _mean(tape.gradient(lead, features), frames)
            found[f"importance_{index}"] = tf.math.l2_normalize(importance, axis=1)
            found[f"features_{index}"] = _mean(features, frames)
        return found

    return Compiled(references)


def _mean(features: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
    width = int(np.prod(features.shape[1:]))
    return tf.reduce_mean(tf.reshape(features, (frames, -1, width)), axis=1)


def _p_norm(vectors: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
    size = tf.stop_gradient(tf.reduce_max(tf.abs(vectors), axis=1)) + 1e-12
    return size * tf.reduce_sum((tf.abs(vectors) / size[:, None] + 1e-2) ** p, axis=1) ** (1 / p)


def _objective(loss: Callable[..., tf.Tensor]) -> Objective:
    def objective(models: tuple[Model, ...], views: tf.Tensor, given: Tensors) -> tf.Tensor:
        total = 0.0
        for index, model in enumerate(models):
            clean = given[f"features_{index}"]
            mean = _mean(model.features(at_scale(views, given))[0], tf.shape(clean)[0])
            value = loss(mean, clean, given[f"importance_{index}"], given["p_norm"])
            total += value / (tf.norm(clean, axis=1) + 1e-12)
        return total

    return objective


def _importance(mean: tf.Tensor, _: tf.Tensor, importance: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
    """Raise the features that speak against the prediction, and lower those that speak for it."""
    support = importance * mean
    return _p_norm(tf.nn.relu(-support), p) - _p_norm(tf.nn.relu(support), p)


FEATURE_LOSSES = {
    "importance": _objective(_importance),
    "distance": _objective(lambda mean, clean, _, p: _p_norm(mean - clean, p)),
    "norm": _objective(lambda mean, _clean, _, p: _p_norm(mean, p)),
}
