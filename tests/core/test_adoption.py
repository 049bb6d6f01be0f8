import keras
import numpy as np
import pytest
from keras import layers

import iqduel
from iqduel.frames import to_iq, unit_power
from iqduel_services.models.importers.keras_file import adopt, load_keras
from iqduel_services.models.inference import FastClassifier
from iqduel_services.training.diagnosis import diagnose

FRAMES = iqduel.simulate("fixed", 30, classes=["BPSK", "QPSK", "GFSK"])
CLASSES = ["BPSK", "QPSK", "GFSK"]
SCALED = {
    "none": 5 * FRAMES.samples,
    "rms": unit_power(FRAMES.samples),
    "sum": FRAMES.samples / np.abs(FRAMES.samples).sum(axis=1, keepdims=True),
}


def network(shape, *ending):
    ending = ending or [layers.Dense(3, activation="softmax")]
    return keras.Sequential(
        [keras.Input(shape), layers.Flatten(), layers.Dense(8, activation="relu"), *ending]
    )


@pytest.mark.parametrize(
    ("shape", "scale", "extension"),
    [((2, 128, 1), "sum", "keras"), ((128, 2, 1), "rms", "h5"), ((1, 2, 128), "none", "keras")],
)
def test_an_adopted_model_agrees_with_keras(tmp_path, shape, scale, extension):
    (original := network(shape)).save(path := tmp_path / f"m.{extension}")
    iq = to_iq(SCALED[scale])
    theirs = original((iq if shape[0] == 128 else iq.swapaxes(1, 2)).reshape(-1, *shape))
    logits = FastClassifier(adopt(load_keras(path), CLASSES, scale, None)).logits(
        to_iq(5 * FRAMES.samples)
    )
    assert np.asarray(keras.ops.softmax(logits)) == pytest.approx(np.asarray(theirs), abs=1e-4)


def test_a_softmax_layer_is_removed():
    original = network((128, 2), layers.Dense(3), layers.Softmax())
    before_softmax = keras.Model(original.inputs[0], original.layers[-2].output)
    iq = to_iq(FRAMES.samples)
    assert FastClassifier(adopt(original, CLASSES, "none", None)).logits(iq) == pytest.approx(
        np.asarray(before_softmax(iq)), abs=1e-4
    )


@pytest.mark.parametrize("extension", ["keras", "h5"])
def test_a_file_that_holds_code_is_refused(tmp_path, extension):
    network((128, 2), layers.Lambda(lambda x: x + 1)).save(path := tmp_path / f"m.{extension}")
    with pytest.raises(iqduel.InvalidInput, match="would run code"):
        load_keras(path)


@pytest.mark.parametrize(
    ("shape", "classes", "layer", "cause"),
    [
        ((128, 2), CLASSES[:2], None, "3 outputs, and 2 class names"),
        ((256,), CLASSES, None, "ambiguous layout"),
        ((128, 2), CLASSES, "absent", "no layer 'absent'"),
    ],
)
def test_refusals_name_their_cause(shape, classes, layer, cause):
    with pytest.raises(iqduel.InvalidInput, match=cause):
        adopt(network(shape), classes, "rms", layer)


def test_a_dead_input_row_is_pointed_out():
    original = network((2, 128))
    kernel, *rest = original.get_weights()
    kernel[128:] = 0
    original.set_weights([kernel, *rest])
    found = list(diagnose(original, adopt(original, CLASSES, "rms", None), FRAMES, None))
    assert [text for text in found if " row " in text] == [
        "the Q row of the input has no effect on the model's output"
    ]
