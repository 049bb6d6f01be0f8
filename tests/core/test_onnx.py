import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

import iqduel
from iqduel_services.models.folder import load_model, save_model
from iqduel_services.models.importers.adoption import open_source
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.programs import onnx_recurrent
from networks import adopted, input_gradient
from support import ROOT

CLASSES = ["A", "B", "C"]
IQ = np.random.default_rng(1).standard_normal((5, 32, 2), np.float32)
HEAD = """f = Flatten(h) g = Slice(f, zero, six, one) logits = Gemm<transB=1>(g, w3_6, w3)
    y = Softmax(logits)"""
INTEGERS = {"zero": [0], "one": [1], "two": [2], "six": [6], "back": [-1], "far": [-999]}
INTEGERS |= {"pads": [0, 0, 2, 0, 0, -1], "same": [0, -1, 8]}
BODIES = {
    "conv": "h = Conv<pads=[1,2], dilations=[2]>(x, w4_2_3, w4)",
    "strided": 'h = Conv<strides=[3], auto_pad="SAME_LOWER">(x, w4_2_4)',
    "grouped": """a = Conv(x, w4_2_1) b = Conv<group=2>(a, w4_2_3)
        h = Conv<group=4, strides=[2]>(b, w8_1_3)""",
    "2d": "a = Unsqueeze(x, one) b = Conv<pads=[1,0,0,1]>(a, w3_1_2_3) h = PRelu(b, w3_1_1)",
    "max": "h = MaxPool<kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1>(x)",
    "mean": """a = AveragePool<kernel_shape=[4], strides=[3], pads=[1,1], ceil_mode=1>(x)
        h = Slice(a, back, far, two, back)""",
    "norms": """v = Abs(w2) a = BatchNormalization(x, w2, w2, w2, v)
        b = InstanceNormalization(a, w2, w2) h = LayerNormalization(b, w32, w32)""",
    "transposed": "h = ConvTranspose<strides=[2], pads=[1,0], output_padding=[1]>(x, w2_3_4, w3)",
    "scatter": """i = Constant<value=int64[1,1,2] {0, 5}>() u = GatherElements<axis=2>(x, i)
        n = Neg(u) h = ScatterElements<axis=2>(x, i, n)""",
    "pad": 'a = Pad<mode="reflect">(x, pads) b = Pad(a, pads) h = Elu(b)',
    "attention": """a = Reshape(x, same) b = Transpose<perm=[0,2,1]>(a) c = MatMul(a, b)
        d = Softmax<axis=1>(c) e = MatMul(d, w8_8) h = Erf(e)""",
    "shapes": """s = Shape(x) a, b = Split<axis=1>(x) c = Mul(a, b) d = Expand(c, s)
        e = Concat<axis=2>(d, x) m = ReduceMax<axes=[1]>(e) h = Sub(e, m)""",
    "lstm": """t = Transpose<perm=[2,0,1]>(x)
        o, l = LSTM<hidden_size=3, direction="bidirectional">(t, w2_12_2, w2_12_3, w2_24)
        h = Transpose<perm=[1,0,2]>(l)""",
    "odd lstm": """t = Transpose<perm=[2,0,1]>(x)
        o = LSTM<hidden_size=3, activations=["Sigmoid","Relu","Tanh"]>(t, w1_12_2, w1_12_3)
        h = Transpose<perm=[2,0,1,3]>(o)""",
    "gru": """t = Transpose<perm=[2,0,1]>(x)
        o = GRU<hidden_size=3, direction="reverse">(t, w1_9_2, w1_9_3, w1_18)
        h = Transpose<perm=[2,0,1,3]>(o)""",
    "torch's gru": """t = Transpose<perm=[2,0,1]>(x)
        o, l = GRU<hidden_size=6, linear_before_reset=1>(t, w1_18_2, w1_18_6, w1_36)
        h = Squeeze(l, zero)""",
}


def written(path, body, batch="n", opset=17, head=HEAD, **saving):
    """A name such as w4_2 is a random weight of that shape."""
    opening = f'<ir_version: 8, opset_import: ["": {opset}]>'
    text = f"{opening} m (float[{batch},2,32] x) => (float[{batch},3] y) {{{body} {head}}}"
    model, rng = parser.parse_model(text), np.random.default_rng(0)
    for name in sorted({name for node in model.graph.node for name in node.input}):
        if name in INTEGERS:
            model.graph.initializer.append(numpy_helper.from_array(np.array(INTEGERS[name]), name))
        elif name[0] == "w":
            weight = rng.normal(0, 0.5, list(map(int, name[1:].split("_")))).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(weight, name))
    onnx.save(model, path, **saving)
    return path


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        *((name, "n") for name in BODIES if name != "scatter"),
        ("lstm", 3),
        ("attention", 1),
        ("scatter", 1),
    ],
)
def test_logits_and_gradients_are_onnxruntimes(tmp_path, name, batch):
    path = written(tmp_path / "m.onnx", BODIES[name], batch)
    classifier, theirs = FastClassifier(adopted(path, CLASSES)), open_source(path).original

    def lead(iq):
        return np.log(theirs([iq.transpose(0, 2, 1)])) @ [1, -1, 0]

    step = 1e-3 * np.random.default_rng(2).standard_normal(IQ.shape, np.float32)
    slopes = np.sum(input_gradient(classifier.network, IQ) * step, axis=(1, 2))
    assert slopes == pytest.approx((lead(IQ + step) - lead(IQ - step)) / 2, rel=0.03, abs=2e-5)


@pytest.mark.parametrize("name", ["gru", "odd lstm"])
def test_a_long_recurrence_runs_as_a_loop(tmp_path, name, monkeypatch):
    monkeypatch.setattr(onnx_recurrent, "_MAX_UNROLLED_STEPS", 0)
    test_logits_and_gradients_are_onnxruntimes(tmp_path, name, "n")


def test_an_old_file_that_lists_its_weights_as_inputs_is_stored_whole(tmp_path):
    head = "g = Slice<starts=[0], ends=[6], axes=[1]>(f) y = Gemm<transB=1>(g, w3_6, w3)"
    model = onnx.load(path := written(tmp_path / "m.onnx", "f = Flatten(x)", 1, 7, head))
    model.ir_version = 3
    model.graph.input.extend(
        helper.make_tensor_value_info(x.name, 1, x.dims) for x in model.graph.initializer
    )
    onnx.save(model, path)
    save_model(own := adopted(path, CLASSES, "std"), tmp_path / "stored")
    loaded = load_model(tmp_path / "stored")
    assert np.array_equal(FastClassifier(loaded).logits(IQ), FastClassifier(own).logits(IQ))
    assert len(loaded.classifier.trainable_weights) == 2


def test_refusals_name_their_cause(tmp_path):
    (folder := tmp_path / "inner").mkdir()
    outside = {"save_as_external_data": True, "location": "w.data", "size_threshold": 0}
    adopted(
        path := written(
            folder / "m.onnx", "h = Relu(x)", head="f = Flatten(h) y = MatMul(f, w64_3)", **outside
        ),
        CLASSES,
    )
    (folder / "w.data").rename(tmp_path / "w.data")
    with pytest.raises(iqduel.InvalidInput, match="not beside it"):
        open_source(path)
    (folder / "w.data").symlink_to(tmp_path / "w.data")
    with pytest.raises(iqduel.InvalidInput, match="outside its own folder"):
        open_source(path)
    path.write_bytes(written(tmp_path / "m.onnx", BODIES["conv"]).read_bytes()[:300])
    with pytest.raises(iqduel.InvalidInput, match="not a whole ONNX model"):
        open_source(path)
    with pytest.raises(iqduel.InvalidInput, match="the operator Hardmax"):
        open_source(written(path, "h = Hardmax(x)"))
    bomb = "r = Constant<value_ints=[1, 99999, 99999]>() h = Tile(x, r)"
    with pytest.raises(iqduel.InvalidInput, match=r"the Tile .* the limit is"):
        adopted(written(path, bomb), CLASSES)


def test_third_parties_files(data):
    with pytest.raises(iqduel.InvalidInput, match="the operator Quant"):
        open_source(data / "model/vgg10_quantised.onnx")
    with pytest.raises(iqduel.InvalidInput, match="--frame-length"):
        adopted(data / "model/augmod128.onnx", list("ABCDEFG"))
    assert (
        adopted(data / "model/augmod128.onnx", list("ABCDEFG"), frame_length=128).card.frame_length
        == 128
    )


@pytest.fixture(scope="module")
def exported(torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    subprocess.run(
        [torch_python, ROOT / "tests/torch_models.py", folder], check=True, capture_output=True
    )
    return folder


@pytest.mark.parametrize("batch", ["one", "four", "open"])
@pytest.mark.parametrize("exporter", ["script", "dynamo"])
@pytest.mark.parametrize("name", ["resnet", "gru", "lstm", "transformer"])
def test_gradients_are_pytorchs(exported, name, exporter, batch):
    classifier = FastClassifier(adopted(exported / f"{name}-{exporter}-{batch}.onnx", CLASSES))
    with np.load(exported / f"{name}.npz") as theirs:
        iq, gradient = (theirs[key].transpose(0, 2, 1) for key in ("x", "gradient"))
        assert np.diff(classifier.logits(iq)) == pytest.approx(np.diff(theirs["y"]), abs=1e-4)
    error = input_gradient(classifier.network, iq) - gradient
    assert np.linalg.norm(error) < 1e-3 * np.linalg.norm(gradient)
