"""The guard's networks. All take frames of unit power."""

import keras
from keras import KerasTensor, layers

from iqduel_services.models.classifiers import lstm
from iqduel_services.models.layers import Patches

_CONTEXT = 96


def build_restorer(frame_length: int, classes: int) -> keras.Model:
    """A residual autoencoder that undoes attacks.

    Outputs the restored frame, a summary of the whole frame that steers every step of the
    decoder, and its own logits: a second guess that attacks on the classifier do not aim at.
    The summary's first entry is trained to say whether the frame was attacked.
    """
    iq = keras.Input((frame_length, 2))
    size = _patch_size(frame_length)
    if short := size <= 4:
        fine = _conv(Patches(size)(iq), 64, 3)
        coarse = _conv(_conv(fine, 64, 1), 64, 1)
        coarse = _conv(_conv(Patches(2)(coarse), 80, 1), 80, 3)
        coarse = _conv(_conv(Patches(2)(coarse), 112, 1), 112, 1)
    else:
        fine = _conv(Patches(size)(iq), 24, 3)
        coarse = _conv(Patches(2)(fine), 40, 3)
        coarse = _conv(Patches(2)(coarse), 64, 1)
    summary = layers.Dense(_CONTEXT, activation="relu")(layers.GlobalAveragePooling1D()(coarse))
    context = layers.Concatenate()([layers.Dense(1)(summary), summary])
    logits = layers.Dense(classes)(summary)
    width = fine.shape[2]

    steer = layers.Reshape((1, width))(layers.Dense(width)(summary))
    gate = _unpatch(layers.Dense(4 * width)(coarse), 4, fine.shape[1]) + steer
    # The gate picks, moment by moment, which linear filters of the input to add back.
    filtered = layers.Conv1D(width, 3 if short else 1, padding="same")(Patches(size)(iq))
    change = layers.Dense(2 * size, kernel_initializer="zeros")(
        (filtered + fine) * layers.Activation("tanh")(gate)
    )
    return keras.Model(iq, [iq + _unpatch(change, size, frame_length), context, logits])


def build_detector(features: int) -> keras.Model:
    """Features to four logits: attacked, by optimisation, restored rightly, and unfamiliar."""
    return keras.Sequential(
        [
            keras.Input((features,)),
            layers.BatchNormalization(),
            layers.Dense(128, activation="silu"),
            layers.Dropout(0.1),
            layers.Dense(64, activation="silu"),
            layers.Dense(4),
        ]
    )


def build_hybrid_autoencoder(frame_length: int) -> keras.Model:
    """The defence paper's detection autoencoder: a CNN and an LSTM side by side."""
    iq = keras.Input((frame_length, 2))
    size = _patch_size(frame_length)
    local = _conv(Patches(size)(iq), 32, 3)
    sequence = lstm(16, sequences=True)(Patches(8 * size)(iq))
    sequence = layers.UpSampling1D(8)(sequence)
    sequence = layers.Cropping1D((0, sequence.shape[1] - local.shape[1]))(sequence)
    latent = layers.Dense(size)(layers.Concatenate()([local, sequence]))
    return keras.Model(iq, _decode(latent, size, frame_length))


def build_encoder(frame_length: int) -> keras.Model:
    """The first half of the defence paper's restoration autoencoder."""
    iq = keras.Input((frame_length, 2))
    size = _patch_size(frame_length)
    steps = layers.Dropout(0.05)(_conv(Patches(size)(iq), 48, 3))
    return keras.Model(iq, layers.Dense(size)(steps))


def build_decoder(frame_length: int) -> keras.Model:
    size = _patch_size(frame_length)
    latent = keras.Input((-(-frame_length // size), size))
    return keras.Model(latent, _decode(latent, size, frame_length))


def _patch_size(frame_length: int) -> int:
    return max(4, round(frame_length / 100))


def _conv(steps: KerasTensor, filters: int, width: int) -> KerasTensor:
    steps = layers.Conv1D(filters, width, padding="same", use_bias=False)(steps)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(steps))


def _decode(latent: KerasTensor, size: int, frame_length: int) -> KerasTensor:
    return _unpatch(layers.Dense(2 * size)(_conv(latent, 48, 3)), size, frame_length)


def _unpatch(steps: KerasTensor, size: int, length: int) -> KerasTensor:
    """Undoes `Patches`. After a dense layer, this is a transposed convolution of stride `size`."""
    steps = layers.Reshape((steps.shape[1] * size, steps.shape[2] // size))(steps)
    return layers.Cropping1D((0, steps.shape[1] - length))(steps)
