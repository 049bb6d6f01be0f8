"""A classifier as a Keras network that loads without iqduel."""

from typing import Any

import keras
from keras import layers

from iqduel_services.models.model import Model, copy_of


def plain_keras(model: Model) -> keras.Model:
    """Frames of any amplitude to logits. An adopted network of one input takes its own layout."""

    def call(operation: keras.Operation, *arguments: Any, **keywords: Any) -> Any:
        is_ours = type(operation).__module__.startswith("iqduel_services.")
        return (operation.call if is_ours else operation)(*arguments, **keywords)

    # Keras would give the spelt-out operations names that a loaded network already has.
    classifier = copy_of(model.classifier)
    for operation in classifier.operations:
        if not getattr(operation, "weights", None) and operation.name not in (
            "iq",
            model.card.feature_layer,
        ):
            operation.name = f"stored_{operation.name}"
    plain = keras.models.clone_model(classifier, clone_function=lambda old: old, call_function=call)
    reshapes = [layer for layer in classifier.layers if isinstance(layer, layers.Reshape)]
    if "adopted" not in model.card.recipe or len(reshapes) > 2:  # The last one is of the logits.
        return plain
    arranged = reshapes[0]
    frames = keras.Input(arranged.output.shape[1:])
    iq = layers.Reshape(arranged.input.shape[1:])(frames)
    if any(isinstance(layer, layers.Permute) for layer in classifier.layers):
        iq = layers.Permute((2, 1))(iq)
    return keras.Model(frames, plain(iq))
