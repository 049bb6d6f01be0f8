"""Modulation classifiers. Each maps frames of any amplitude to logits."""

from collections.abc import Callable

import keras
from keras import KerasTensor, layers

from iqduel.errors import InvalidInput
from iqduel_services.models.blind import BlindFeatures
from iqduel_services.models.dehop import Dehop
from iqduel_services.models.layers import Magnitudes, Patches, UnitPower

FEATURE_LAYER = "features"
MIN_DEHOP_LENGTH = 512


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


def conv(steps: KerasTensor, filters: int, width: int, *, relu: bool = True) -> KerasTensor:
    steps = layers.Conv1D(filters, width, padding="same", use_bias=False)(steps)
    steps = layers.BatchNormalization(momentum=0.9)(steps)
    return layers.ReLU()(steps) if relu else steps


def _patches(iq: KerasTensor) -> KerasTensor:
    """Cuts any frame into about 100 steps, so that depth costs the same at every length."""
    return Patches(max(2, round(iq.shape[1] / 100)))(iq)


def _pooled(steps: KerasTensor, units: int = 64) -> KerasTensor:
    return layers.Dense(units)(layers.GlobalAveragePooling1D()(steps))


def _products(steps: KerasTensor, filters: int, width: int) -> KerasTensor:
    """Of pairs of linear filters. A product of two symbols does not turn with the carrier."""
    return layers.Multiply()([conv(steps, filters, width, relu=False) for _ in range(2)])


def _convolutions_and_lstm(steps: KerasTensor) -> KerasTensor:
    steps = conv(layers.AveragePooling1D(2)(steps), 48, 3)
    return _pooled(lstm(48, sequences=True)(layers.AveragePooling1D(5, padding="same")(steps)))


def _residual_blocks(steps: KerasTensor) -> KerasTensor:
    for _ in range(3):
        residual = conv(conv(steps, 32, 3), 32, 3, relu=False)
        steps = layers.AveragePooling1D(2)(layers.ReLU()(steps + residual))
    return _pooled(steps)


def _two_lstms(steps: KerasTensor) -> KerasTensor:
    return _pooled(lstm(48, sequences=True)(lstm(48, sequences=True)(steps)))


def _cldnn(iq: KerasTensor) -> KerasTensor:
    return _convolutions_and_lstm(conv(conv(_patches(iq), 32, 3), 48, 5))


def _resnet(iq: KerasTensor) -> KerasTensor:
    return _residual_blocks(conv(_patches(iq), 32, 3))


def _lstm(iq: KerasTensor) -> KerasTensor:
    steps = layers.Dense(16)(_patches(iq))
    return _two_lstms(layers.Dense(64, activation="relu")(Patches(5)(steps)))


def _hop_cldnn(iq: KerasTensor) -> KerasTensor:
    """A hopper may be anywhere in the band, so each hop network starts with many filters."""
    envelopes = Magnitudes()(conv(_patches(iq), 80, 3, relu=False))
    return _convolutions_and_lstm(conv(envelopes, 48, 3))


def _hop_resnet(iq: KerasTensor) -> KerasTensor:
    return _residual_blocks(conv(conv(_patches(iq), 64, 3), 32, 1))


def _hop_lstm(iq: KerasTensor) -> KerasTensor:
    return _two_lstms(conv(Patches(5)(conv(conv(_patches(iq), 96, 1), 32, 1)), 64, 1))


def _dehop(iq: KerasTensor) -> KerasTensor:
    if iq.shape[1] < MIN_DEHOP_LENGTH:
        raise InvalidInput(f"dehop needs frames of {MIN_DEHOP_LENGTH} samples or more")
    return _pooled(conv(conv(conv(Dehop()(iq), 64, 1), 64, 3), 64, 3))


def _deepconvnet(iq: KerasTensor) -> KerasTensor:
    steps = layers.MaxPooling1D(2)(conv(iq, 32, 3))
    steps = layers.MaxPooling1D(4)(conv(steps, 64, 3))
    steps = conv(conv(steps, 128, 3), 256, 3)
    return layers.Dropout(0.5)(layers.Dense(512)(layers.Flatten()(steps)))


def _cnn(iq: KerasTensor) -> KerasTensor:
    steps = conv(_patches(iq), 32, 5)
    steps = conv(conv(Patches(2)(steps), 48, 1), 48, 3)
    steps = conv(conv(Patches(2)(steps), 64, 1), 64, 3)
    steps = conv(conv(Patches(2)(steps), 96, 1), 96, 3)
    return _pooled(steps, 96)


def _product_cnn(iq: KerasTensor) -> KerasTensor:
    short = _patches(iq)
    branches = [Patches(2)(conv(short, 32, 5)), _products(Patches(2)(short), 32, 5)]
    steps = conv(conv(layers.Concatenate()(branches), 48, 1), 48, 3)
    steps = conv(Patches(2)(steps), 64, 1)
    steps = steps + _products(steps, 64, 3)
    return _pooled(conv(conv(Patches(2)(steps), 96, 1), 96, 3), 96)


def _general_cnn(iq: KerasTensor) -> KerasTensor:
    """One tower reads time, at three scales, and the other looks for lines in spectra."""
    in_time, in_frequency = BlindFeatures()(iq)
    symbols = conv(conv(Patches(4)(in_time), 48, 2), 48, 1)
    phrases = conv(conv(Patches(2)(symbols), 48, 1), 48, 3)
    passages = conv(conv(layers.AveragePooling1D(4)(phrases), 48, 3), 48, 3)
    lines = conv(conv(Patches(2)(conv(in_frequency, 32, 3)), 48, 1), 48, 3)
    pooled = [layers.GlobalAveragePooling1D()(each) for each in (symbols, phrases, passages, lines)]
    pooled = layers.Concatenate()([*pooled, layers.GlobalMaxPooling1D()(lines)])
    hidden = layers.Dense(160, activation="relu")(layers.BatchNormalization(momentum=0.9)(pooled))
    return layers.Dense(128)(hidden)


ARCHITECTURES: dict[str, Callable[[KerasTensor], KerasTensor]] = {
    "cnn": _cnn,
    "product-cnn": _product_cnn,
    "cldnn": _cldnn,
    "resnet": _resnet,
    "lstm": _lstm,
    "deepconvnet": _deepconvnet,
    "hop-cldnn": _hop_cldnn,
    "hop-resnet": _hop_resnet,
    "hop-lstm": _hop_lstm,
    "dehop": _dehop,
    "general-cnn": _general_cnn,
}
