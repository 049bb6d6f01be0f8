"""Signs that an adopted model is being fed wrongly, or is faulty itself."""

from collections.abc import Iterator

import keras
import numpy as np

from iqduel.frames import Frames, to_iq
from iqduel_services.models.importers.keras_file import SCALES, adopt
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model

_MUCH_BETTER = 0.05
_PROBED_FRAMES = 1000


def diagnose(
    network: keras.Model, model: Model, frames: Frames, feature_layer: str | None
) -> Iterator[str]:
    frames, classifier = frames[:: len(frames) // _PROBED_FRAMES + 1], FastClassifier(model)
    own = classifier.accuracy(frames.samples, frames.labels)
    for scale in sorted(SCALES.keys() - {model.card.scale}):
        other = FastClassifier(adopt(network, model.card.classes, scale, feature_layer))
        if (accuracy := other.accuracy(frames.samples, frames.labels)) > own + _MUCH_BETTER:
            yield f"--scale {scale} scores much better: {accuracy:.0%} against {own:.0%}"

    # Negating a row leaves every scaling as it was.
    samples = frames.samples[:64]
    for row, flipped in (("I", -samples.conj()), ("Q", samples.conj())):
        before, after = (classifier.logits(to_iq(x)) for x in (samples, flipped))
        if np.abs(after - before).max() <= 1e-3 * np.ptp(before):
            yield f"the {row} row of the input has no effect on the model's output"
