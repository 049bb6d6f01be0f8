"""Modulation classifiers. Each maps frames of any amplitude to logits."""

from collections.abc import Callable

import keras
from keras import KerasTensor, layers

from iqduel.errors import InvalidInput
from iqduel_services.models.layers import Patches, UnitPower

FEATURE_LAYER = "features"


def build_classifier(architecture: str, frame_length: int, classes: int) -> keras.Model:
    if architecture not in ARCHITECTURES:
        raise InvalidInput(
            f"unknown architecture {architecture!r}; choose from {', '.join(ARCHITECTURES)}"
        )
    iq = keras.Input((frame_length, 2), name="iq")
    hidden = ARCHITECTURES[architecture](UnitPower()(iq))
    features = layers.Activation("relu", name=FEATURE_LAYER)(hidden)
    return keras.Model(iq, layers.Dense(classes, name="logits")(features), name=architecture)


def lstm(units: int, *, sequences: bool) -> layers.LSTM:
    """An LSTM without cuDNN, whose operations a CPU server could not load."""
    return layers.LSTM(units, return_sequences=sequences, use_cudnn=False, unroll=True)


def _conv(steps: KerasTensor, filters: int, width: int, *, relu: bool = True) -> KerasTensor:
    steps = layers.Conv1D(filters, width, padding="same", use_bias=False)(steps)
    steps = layers.BatchNormalization(momentum=0.9)(steps)
    return layers.ReLU()(steps) if relu else steps


def _patches(iq: KerasTensor) -> KerasTensor:
    """Cuts any frame into about 100 steps, so that depth costs the same at every length."""
    return Patches(max(2, round(iq.shape[1] / 100)))(iq)


def _cldnn(iq: KerasTensor) -> KerasTensor:
    steps = _conv(_conv(_patches(iq), 32, 3), 48, 5)
    steps = _conv(layers.AveragePooling1D(2)(steps), 48, 3)
    steps = lstm(48, sequences=True)(layers.AveragePooling1D(5, padding="same")(steps))
    return layers.Dense(64)(layers.GlobalAveragePooling1D()(steps))


def _resnet(iq: KerasTensor) -> KerasTensor:
    steps = _conv(_patches(iq), 32, 3)
    for _ in range(3):
        residual = _conv(_conv(steps, 32, 3), 32, 3, relu=False)
        steps = layers.AveragePooling1D(2)(layers.ReLU()(steps + residual))
    return layers.Dense(64)(layers.GlobalAveragePooling1D()(steps))


def _lstm(iq: KerasTensor) -> KerasTensor:
    steps = layers.Dense(16)(_patches(iq))
    steps = layers.Dense(64, activation="relu")(Patches(5)(steps))
    steps = lstm(48, sequences=True)(lstm(48, sequences=True)(steps))
    return layers.Dense(64)(layers.GlobalAveragePooling1D()(steps))


def _deepconvnet(iq: KerasTensor) -> KerasTensor:
    steps = layers.MaxPooling1D(2)(_conv(iq, 32, 3))
    steps = layers.MaxPooling1D(4)(_conv(steps, 64, 3))
    steps = _conv(_conv(steps, 128, 3), 256, 3)
    return layers.Dropout(0.5)(layers.Dense(512)(layers.Flatten()(steps)))


def _cnn(iq: KerasTensor) -> KerasTensor:
    steps = _conv(_patches(iq), 32, 5)
    steps = _conv(_conv(Patches(2)(steps), 48, 1), 48, 3)
    steps = _conv(_conv(Patches(2)(steps), 64, 1), 64, 3)
    steps = _conv(_conv(Patches(2)(steps), 96, 1), 96, 3)
    return layers.Dense(96)(layers.GlobalAveragePooling1D()(steps))


ARCHITECTURES: dict[str, Callable[[KerasTensor], KerasTensor]] = {
    "cnn": _cnn,
    "cldnn": _cldnn,
    "resnet": _resnet,
    "lstm": _lstm,
    "deepconvnet": _deepconvnet,
}
