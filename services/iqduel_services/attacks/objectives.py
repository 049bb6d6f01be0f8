"""What attacks climb. Each objective gives one value a frame, higher for the attacker."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
import tensorflow as tf

from iqduel_services.defences.learned import MIN_TRUST, LearnedPolicy
from iqduel_services.models.model import Model

Tensors = Mapping[str, tf.Tensor]
Objective = Callable[[tuple[Model, ...], tf.Tensor, Tensors], tf.Tensor]
"""Takes the models, all views of the frames `[batch * views, N, 2]`, and the step's tensors."""


def at_scale(views: tf.Tensor, given: Tensors) -> tf.Tensor:
    """Views of unit-power frames as the classifiers must get them."""
    if "gain" not in given:
        return views
    return views * tf.repeat(given["gain"], tf.shape(views)[0] // tf.size(given["gain"]), axis=0)


def margin(
    logits: tf.Tensor, classes: tf.Tensor, targeted: tf.Tensor, *, smooth: bool = False
) -> tf.Tensor:
    """How far past the decision boundary each frame is, in logits: positive is a success.

    The smooth form has the gradient direction of cross-entropy, but never saturates, so it
    works on logits of any scale.
    """
    chosen = tf.one_hot(classes, logits.shape[1], on_value=True, off_value=False)
    pool = tf.reduce_logsumexp if smooth else tf.reduce_max
    rival = pool(tf.where(chosen, -1e30, logits), axis=1)
    lead = rival - tf.reduce_sum(tf.where(chosen, logits, 0.0), axis=1)
    return tf.where(targeted, -lead, lead)


def misclassify(models: tuple[Model, ...], views: tf.Tensor, given: Tensors) -> tf.Tensor:
    """The margin, weighted towards whichever view and model is least fooled."""
    frames = tf.size(given["classes"])
    classes = tf.repeat(given["classes"], tf.shape(views)[0] // frames)
    views = at_scale(views, given)
    margins = [margin(m.network(views), classes, given["targeted"], smooth=True) for m in models]
    per_view = tf.reshape(tf.stack(margins, axis=1), (frames, -1, len(models)))
    return tf.reduce_mean(-tf.reduce_logsumexp(-per_view, axis=2), axis=1)


@lru_cache(maxsize=16)
def guard_of(model: Model) -> LearnedPolicy:
    return LearnedPolicy(model)


def evade_detector(models: tuple[Model, ...], views: tf.Tensor, given: Tensors) -> tf.Tensor:
    """Be misclassified without being flagged."""
    fooled, familiar, unflagged, _, _ = _guard_margins(models[0], views, given)
    return _all_of(fooled, familiar, unflagged)


def mislead_restorer(models: tuple[Model, ...], views: tf.Tensor, given: Tensors) -> tf.Tensor:
    """Be restored to a wrong class and trusted, or else be wrong already if not flagged."""
    fooled, familiar, unflagged, restored_fooled, trusted = _guard_margins(models[0], views, given)
    return _all_of(tf.maximum(fooled, -unflagged), familiar, restored_fooled, trusted)


def _guard_margins(model: Model, iq: tf.Tensor, given: Tensors) -> tuple[tf.Tensor, ...]:
    judged, logits, restored = guard_of(model).assess(
        iq, lambda frames: model.network(at_scale(frames, given)), given["thresholds"]
    )
    before, after = (margin(z, given["classes"], given["targeted"]) for z in (logits, restored))
    trusted = judged.trust - np.log(MIN_TRUST / (1 - MIN_TRUST))
    return before, -judged.novelty, -judged.excess, after, trusted


def _all_of(*margins: tf.Tensor) -> tf.Tensor:
    """A smooth minimum: where it is positive, every margin is."""
    return -tf.reduce_logsumexp(-tf.stack(margins), axis=0)
