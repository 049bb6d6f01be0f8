import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
from keras import layers

import iqduel
from iqduel.frames import to_iq, unit_power
from iqduel_services.models.export import export
from iqduel_services.models.importers.adoption import Adoption, open_source
from iqduel_services.models.importers.keras_file import keras_source
from iqduel_services.models.inference import FastClassifier
from iqduel_services.serving.servable import Servable
from iqduel_services.steps import finish
from iqduel_services.training.diagnosis import Diagnosis
from networks import adopted

FRAMES = iqduel.simulate("fixed", 30, classes=["BPSK", "QPSK", "GFSK"])
CLASSES = ["BPSK", "QPSK", "GFSK"]
SCALED = {
    "none": 5 * FRAMES.samples,
    "rms": unit_power(FRAMES.samples),
    "sum": FRAMES.samples / np.abs(FRAMES.samples).sum(axis=1, keepdims=True),
    "std": FRAMES.samples / np.sqrt(np.mean(to_iq(FRAMES.samples) ** 2, axis=(1, 2)))[:, None],
    "l2": FRAMES.samples / np.linalg.norm(FRAMES.samples, axis=1, keepdims=True),
    "peak": FRAMES.samples / np.abs(FRAMES.samples).max(axis=1, keepdims=True),
}


def network(shape, *ending):
    ending = ending or [layers.Dense(3, activation="softmax")]
    return keras.Sequential(
        [keras.Input(shape), layers.Flatten(), layers.Dense(8, activation="relu"), *ending]
    )


@pytest.mark.parametrize(
    ("shape", "scale", "extension"),
    [
        ((2, 128, 1), "sum", "keras"),
        ((128, 2, 1), "rms", "h5"),
        ((1, 2, 128), "none", "keras"),
        ((2, 128), "std", "h5"),
        ((128, 2), "l2", "keras"),
        ((128, 2), "peak", "keras"),
    ],
)
def test_an_adopted_model_agrees_with_keras(tmp_path, shape, scale, extension):
    (original := network(shape)).save(path := tmp_path / f"m.{extension}")
    iq = to_iq(SCALED[scale])
    theirs = original((iq if shape[0] == 128 else iq.swapaxes(1, 2)).reshape(-1, *shape))
    logits = FastClassifier(adopted(path, CLASSES, scale)).logits(to_iq(5 * FRAMES.samples))
    assert np.asarray(keras.ops.softmax(logits)) == pytest.approx(np.asarray(theirs), abs=1e-4)


def test_a_softmax_layer_is_removed():
    original = network((128, 2), layers.Dense(3), layers.Softmax())
    before_softmax = keras.Model(original.inputs[0], original.layers[-2].output)
    iq = to_iq(FRAMES.samples)
    assert FastClassifier(Adoption(keras_source(original), CLASSES).model("none")).logits(
        iq
    ) == pytest.approx(np.asarray(before_softmax(iq)), abs=1e-4)


@pytest.mark.parametrize("extension", ["keras", "h5"])
def test_a_file_that_holds_code_is_refused(tmp_path, extension):
    network((128, 2), layers.Lambda(lambda x: x + 1)).save(path := tmp_path / f"m.{extension}")
    with pytest.raises(iqduel.InvalidInput, match="would run code"):
        open_source(path)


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
        Adoption(keras_source(network(shape)), classes, feature_layer=layer).model("rms")


def test_a_dead_input_row_is_pointed_out():
    original = network((2, 128))
    kernel, *rest = original.get_weights()
    kernel[128:] = 0
    original.set_weights([kernel, *rest])
    found = list(Diagnosis(Adoption(keras_source(original), CLASSES), FRAMES).warnings("rms"))
    assert [text for text in found if " row " in text] == [
        "the Q row of the input has no effect on the model's output"
    ]


@pytest.mark.parametrize(
    "hidden",
    [
        {"activation": {"module": "keras.utils", "class_name": "function", "config": "get_file"}},
        {"activation": "get"},
        {"kernel_constraint": {"module": "keras.layers", "class_name": "StringLookup"}},
    ],
)
def test_only_what_is_known_is_allowed(tmp_path, hidden):
    network((128, 2)).save(tmp_path / "good.keras")
    with (
        zipfile.ZipFile(tmp_path / "good.keras") as good,
        zipfile.ZipFile(tmp_path / "m.keras", "w") as bad,
    ):
        config = json.loads(good.read("config.json"))
        config["config"]["layers"][-1]["config"] |= hidden
        for name in good.namelist():
            bad.writestr(name, json.dumps(config) if name == "config.json" else good.read(name))
    with pytest.raises(iqduel.InvalidInput, match="not among the allowed"):
        open_source(tmp_path / "m.keras")


def test_files_that_hold_no_whole_model_say_why(tmp_path):
    (original := network((128, 2))).save_weights(tmp_path / "m.weights.h5")
    original.save(tmp_path / "linked.h5")
    with h5py.File(tmp_path / "linked.h5", "a") as file:
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/")
    original.save(tmp_path / "cut.keras")
    (tmp_path / "cut.keras").write_bytes((tmp_path / "cut.keras").read_bytes()[:5000])
    (tmp_path / "m.pt").touch()
    with (tmp_path / "huge.h5").open("wb") as file:
        file.truncate(1 << 30)
    for name, cause in {
        "m.weights.h5": "weights alone, and no architecture.*model.save",
        "linked.h5": "other files",
        "cut.keras": "not a whole",
        "m.pt": "export the model as ONNX",
        "huge.h5": "the limit is 256 MiB",
    }.items():
        with pytest.raises(iqduel.InvalidInput, match=cause):
            open_source(tmp_path / name)


def test_amplitude_and_phase_go_to_two_inputs(tmp_path):
    inputs = [keras.Input((128, 1)), keras.Input((128,))]
    joined = layers.Concatenate()([layers.Flatten()(inputs[0]), inputs[1]])
    (original := keras.Model(inputs, layers.Dense(3)(joined))).save(path := tmp_path / "m.keras")
    model, scaled = adopted(path, CLASSES, "l2", input="amplitude-phase"), SCALED["l2"]
    theirs = original([np.abs(scaled)[..., None], np.angle(scaled) / np.pi])
    ours = FastClassifier(model).logits(to_iq(FRAMES.samples))
    assert ours == pytest.approx(np.asarray(theirs), abs=1e-4)


@pytest.mark.parametrize(
    "layer",
    [
        layers.Conv1D(4, 3, data_format="channels_first"),
        layers.Conv1D(4, 3, groups=2, strides=2, padding="same"),
        layers.Bidirectional(layers.LSTM(4)),
    ],
    ids=["channels first", "groups", "lstm"],
)
def test_the_export_needs_neither_xla_nor_a_gpu(tmp_path, layer):
    shape = (2, 128) if getattr(layer, "data_format", "") == "channels_first" else (128, 2)
    original = keras.Sequential([keras.Input(shape), layer, layers.Flatten(), layers.Dense(3)])
    original.save(path := tmp_path / "m.keras")
    export("m", model := adopted(path, CLASSES, "rms"), tmp_path / "1")
    graph, iq = (tmp_path / "1/saved_model.pb").read_bytes(), to_iq(FRAMES.samples)
    assert b"_XlaMustCompile" not in graph and b"CudnnRNN" not in graph
    served = finish(Servable(tmp_path / "1").run("serving_default", list(iq)))
    assert np.array(served)[:, 0] == pytest.approx(FastClassifier(model).logits(iq), abs=1e-4)


def test_auto_refuses_a_model_that_no_scaling_helps():
    frames = iqduel.simulate("fixed", 300, classes=CLASSES)
    keras.utils.set_random_seed(0)
    with pytest.raises(iqduel.InvalidInput, match="no scaling beats chance"):
        Diagnosis(Adoption(keras_source(network((128, 2))), CLASSES), frames).best_scale()
