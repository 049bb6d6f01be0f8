"""The guard's networks. All take frames of unit power."""

import keras
from keras import KerasTensor, layers

from iqduel_services.models.classifiers import conv, lstm
from iqduel_services.models.layers import Magnitudes, Patches

_CONTEXT = 96


def build_restorer(frame_length: int, classes: int) -> keras.Model:
    """A residual autoencoder that undoes attacks.

    It takes a frame and the witness's probabilities for it.
    Outputs the restored frame, a summary of the whole frame that steers every step of the
    decoder, and its own logits: a second guess that attacks on the classifier do not aim at.
    The summary's first entry is trained to say whether the frame was attacked.
    """
    iq, testimony = keras.Input((frame_length, 2)), keras.Input((classes,))
    size = _patch_size(frame_length)
    parts = _short_restorer if size <= 4 else _long_restorer
    summary, change = parts(Patches(size)(iq), 4 * testimony)
    context = layers.Concatenate()([layers.Dense(1)(summary), summary])
    restored = iq + _unpatch(change, size, frame_length)
    return keras.Model([iq, testimony], [restored, context, layers.Dense(classes)(summary)])


def _short_restorer(
    patches: KerasTensor, testimony: KerasTensor
) -> tuple[KerasTensor, KerasTensor]:
    fine = conv(patches, 64, 3)
    coarse = conv(conv(fine, 64, 1), 64, 1)
    coarse = conv(conv(Patches(2)(coarse), 80, 1), 80, 3)
    coarse = conv(conv(Patches(2)(coarse), 112, 1), 112, 1)
    summary = _summary(coarse, testimony)
    # The gate picks, moment by moment, which linear filters of the input to add back.
    steer = _at_every_step(summary, 64)
    gate = _unpatch(layers.Dense(4 * 64)(coarse), 4, fine.shape[1]) + steer
    filtered = layers.Conv1D(64, 3, padding="same")(patches)
    change = layers.Dense(patches.shape[2], kernel_initializer="zeros")
    return summary, change((filtered + fine) * layers.Activation("tanh")(gate))


def _long_restorer(patches: KerasTensor, testimony: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
    """A bank of complex filters, and a gain for each at every moment, whatever the carrier."""
    bands = conv(patches, 80, 3, relu=False)
    steps = conv(Magnitudes()(bands), 48, 3, relu=False) + _at_every_step(testimony, 48)
    steps = conv(layers.ReLU()(steps), 48, 3)
    summary = _summary(steps, testimony)
    gains = layers.Dense(40, activation="tanh")(conv(steps + _at_every_step(summary, 48), 48, 1))
    change = layers.Conv1D(
        patches.shape[2], 3, padding="same", kernel_initializer="zeros", use_bias=False
    )
    return summary, change(bands * layers.Concatenate()([gains, gains]))


def _summary(steps: KerasTensor, testimony: KerasTensor) -> KerasTensor:
    both = layers.Concatenate()([layers.GlobalAveragePooling1D()(steps), testimony])
    return layers.Dense(_CONTEXT, activation="relu")(both)


def _at_every_step(vector: KerasTensor, width: int) -> KerasTensor:
    return layers.Reshape((1, width))(layers.Dense(width)(vector))


def build_judge(features: int, answers: int) -> keras.Model:
    """Features to a logit for each of a few yes-or-no questions."""
    return keras.Sequential(
        [
            keras.Input((features,)),
            layers.BatchNormalization(),
            layers.Dense(128, activation="silu"),
            layers.Dropout(0.1),
            layers.Dense(64, activation="silu"),
            layers.Dense(answers),
        ]
    )


def build_hybrid_autoencoder(frame_length: int) -> keras.Model:
    """The defence paper's detection autoencoder: a CNN and an LSTM side by side."""
    iq = keras.Input((frame_length, 2))
    size = _patch_size(frame_length)
    local = conv(Patches(size)(iq), 32, 3)
    sequence = lstm(16, sequences=True)(Patches(8 * size)(iq))
    sequence = layers.UpSampling1D(8)(sequence)
    sequence = layers.Cropping1D((0, sequence.shape[1] - local.shape[1]))(sequence)
    latent = layers.Dense(size)(layers.Concatenate()([local, sequence]))
    return keras.Model(iq, _decode(latent, size, frame_length))


def build_encoder(frame_length: int) -> keras.Model:
    """The first half of the defence paper's restoration autoencoder."""
    iq = keras.Input((frame_length, 2))
    size = _patch_size(frame_length)
    steps = layers.Dropout(0.05)(conv(Patches(size)(iq), 48, 3))
    return keras.Model(iq, layers.Dense(size)(steps))


def build_decoder(frame_length: int) -> keras.Model:
    size = _patch_size(frame_length)
    latent = keras.Input((-(-frame_length // size), size))
    return keras.Model(latent, _decode(latent, size, frame_length))


def _patch_size(frame_length: int) -> int:
    return max(4, round(frame_length / 100))


def _decode(latent: KerasTensor, size: int, frame_length: int) -> KerasTensor:
    return _unpatch(layers.Dense(2 * size)(conv(latent, 48, 3)), size, frame_length)


def _unpatch(steps: KerasTensor, size: int, length: int) -> KerasTensor:
    """Undoes `Patches`. After a dense layer, this is a transposed convolution of stride `size`."""
    steps = layers.Reshape((steps.shape[1] * size, steps.shape[2] // size))(steps)
    return layers.Cropping1D((0, steps.shape[1] - length))(steps)
