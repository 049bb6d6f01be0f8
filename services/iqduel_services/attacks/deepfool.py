"""DeepFool: step to the nearest decision boundary of the linearised classifier, and repeat."""

from functools import lru_cache

import numpy as np
import tensorflow as tf

from iqduel.frames import Array
from iqduel_services.attacks.norms import length, project, within_peak
from iqduel_services.attacks.objectives import at_scale
from iqduel_services.attacks.problem import Problem
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.model import Model
from iqduel_services.steps import Stepwise

CLEARANCE = 1e-4
"""How far past the boundary a result must be, as a share of the clean frame's spread of logits.

Any nearer, and rounding in another batch shape could put it back.
"""


def deepfool(problem: Problem) -> Stepwise[Array]:
    model, settings = problem.models[0], problem.settings
    logits = model.logits(iq=problem.iq * problem.gain.get("gain", 1))
    clearance = CLEARANCE * np.ptp(logits, axis=1)
    others = np.where(np.arange(logits.shape[1]) == problem.classes[:, None], -np.inf, logits)
    rivals = np.argsort(-others, axis=1)[:, : min(settings.candidates, logits.shape[1]) - 1]

    delta = np.zeros_like(problem.iq)
    active = np.flatnonzero(logits.argmax(1) == problem.classes)
    for _ in range(settings.steps):
        if not active.size:
            break
        delta[active], logits = _compiled_step(model)(
            iq=problem.iq[active],
            delta=delta[active],
            classes=problem.classes[active],
            rivals=rivals[active].ravel(),
            clearance=clearance[active],
            overshoot=settings.overshoot,
            radius=problem.radius[active],
            peak=problem.peak[active],
            **{name: gain[active] for name, gain in problem.gain.items()},
        )
        lead = logits.max(1) - logits[np.arange(len(active)), problem.classes[active]]
        active = active[lead <= clearance[active]]
        yield
    return delta


@lru_cache(maxsize=16)
def _compiled_step(model: Model) -> Compiled:
    def step(iq: tf.Tensor, delta: tf.Tensor, **given: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        frames = tf.shape(iq)[0]
        count = tf.size(given["rivals"]) // frames
        copies = tf.repeat(iq + delta, count, axis=0)
        with tf.GradientTape() as tape:
            tape.watch(copies)
            logits = model.network(at_scale(copies, given))
            own = tf.gather(logits, tf.repeat(given["classes"], count), batch_dims=1)
            behind = own - tf.gather(logits, given["rivals"], batch_dims=1)
        gradient = tape.gradient(behind, copies)

        slope = length(gradient)[:, 0, 0] + 1e-20
        distance = (behind + 2 * tf.repeat(given["clearance"], count)) / slope
        nearest = tf.argmin(tf.reshape(distance, (frames, count)), 1, tf.int32)
        move = -gradient / slope[:, None, None] * distance[:, None, None]
        move = tf.gather(move, nearest + count * tf.range(frames))
        delta = project(delta + (1 + given["overshoot"]) * move, given["radius"], "l2")
        delta = within_peak(iq, delta, given["peak"])
        return delta, model.network(at_scale(iq + delta, given))

    return Compiled(step)
