"""Turns a user's classifier, in any format, into a model for all three services."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers
from scipy import special

from iqduel.card import Card
from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel_services.models.classifiers import FEATURE_LAYER
from iqduel_services.models.importers.keras_file import open_keras
from iqduel_services.models.importers.saved_model import GRAPH_FILE, open_saved_model
from iqduel_services.models.importers.source import Shape, Source, check_size, require_adopt_extra
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.layers import AmplitudeAndPhase
from iqduel_services.models.model import Model
from iqduel_services.models.programs.program import LastOf, Program
from iqduel_services.models.scalings import SCALINGS

INPUTS = ("iq", "amplitude-phase")
_PROBES = 16
_TOLERANCE = 2e-3


def open_source(path: Path) -> Source:
    """Refuses, before anything is built, a file that would run code of its own."""
    if path.is_dir() or path.name == GRAPH_FILE:
        return open_saved_model(path if path.is_dir() else path.parent)
    path.open("rb").close()
    if path.suffix.lower() in (".pt", ".pth", ".ckpt", ".pkl", ".safetensors", ".mat"):
        raise InvalidInput(f"{path} cannot be read without its own code; export the model as ONNX")
    check_size(path, [path.stat().st_size])
    if path.suffix.lower() != ".onnx":
        return open_keras(path)
    require_adopt_extra("ONNX", "onnx", "onnxruntime")
    from iqduel_services.models.importers.onnx_file import open_onnx

    return open_onnx(path)


class Adoption:
    """`model` gives it with any scaling in front."""

    def __init__(
        self,
        source: Source,
        classes: Sequence[str],
        input: str = "iq",
        frame_length: int | None = None,
        feature_layer: str | None = None,
    ) -> None:
        if "" in classes or len({name.casefold() for name in classes}) < len(classes):
            raise InvalidInput("class names must be distinct and not empty")
        if input not in INPUTS:
            raise InvalidInput(f"unknown input {input!r}; choose from {', '.join(INPUTS)}")
        self._source, self._classes, self._input = source, tuple(classes), input
        self.frame_length = _frame_length(source.shapes, frame_length)
        self._shapes = [tuple(n or self.frame_length for n in shape) for shape in source.shapes]
        self._core = source.core(self._shapes, feature_layer)

    def model(self, scale: str) -> Model:
        if scale not in SCALINGS:
            raise InvalidInput(f"unknown scale {scale!r}; choose from auto, {', '.join(SCALINGS)}")
        iq = keras.Input((self.frame_length, 2), name="iq")
        features, logits = self._core(self._arranged(SCALINGS[scale]()(iq)))
        if isinstance(self._core, Program):
            logits = LastOf()([layers.Identity(name=FEATURE_LAYER)(features), logits])
        if (outputs := logits.shape[1]) != len(self._classes) or outputs < 2:
            raise InvalidInput(
                f"the model has {outputs} outputs, and {len(self._classes)} class names were given"
            )
        return Model(Card(self._classes, self.frame_length, scale=scale), keras.Model(iq, logits))

    def check(self, model: Model, iq: Array | None = None) -> None:
        """Raises `InvalidInput` unless `model` gives what the source gives in its own framework."""
        noise = np.random.default_rng(0).standard_normal(
            (_PROBES, self.frame_length, 2), np.float32
        )
        probes = noise if iq is None else np.concatenate([noise, iq[:: len(iq) // _PROBES + 1]])
        given = [np.asarray(x) for x in self._arranged(SCALINGS[model.card.scale]()(probes))]
        try:
            theirs = self._source.original(given).reshape(len(probes), -1).astype(float)
        except Exception as error:  # Each framework has errors of its own.
            reason = str(error).strip().partition("\n")[0][:300]
            raise InvalidInput(f"the model does not run in its own framework: {reason}") from None
        logits = FastClassifier(model).logits(probes).astype(float)
        if _are_probabilities(logits):
            raise InvalidInput(
                "the model's softmax cannot be removed, so its logits cannot be reached"
            )
        logs, counted = special.log_softmax(logits, axis=1), np.ones(logits.shape, bool)
        if _are_probabilities(theirs):
            theirs, counted = np.log(np.maximum(theirs, 1e-30)), theirs > 1e-6
        gaps = [np.abs(ours - theirs)[counted].max() for ours in (logits, logs)]
        if not min(gaps) <= _TOLERANCE * max(np.ptp(logits), 0.05):
            raise InvalidInput(
                f"the adopted model's logits differ from the original's by {min(gaps):.2g}"
            )

    def _arranged(self, iq: KerasTensor) -> list[KerasTensor]:
        """An input with an axis of 2 takes the pair, and the others take its parts in turn."""
        pair, parts, arranged = AmplitudeAndPhase()(iq) if self._input != "iq" else iq, 0, []
        for shape in self._shapes:
            if 2 not in shape:
                own, parts = pair[:, :, parts], parts + 1
            else:
                is_pair_first = shape.index(2) < shape.index(self.frame_length)
                own = layers.Permute((2, 1))(pair) if is_pair_first else pair
            arranged.append(layers.Reshape(shape)(own))
        return arranged


def _frame_length(shapes: Sequence[Shape], stated: int | None) -> int:
    times = [[size for size in shape if size not in (1, 2)] for shape in shapes]
    singles = sum(2 not in shape for shape in shapes)
    lengths = {size for axes in times for size in axes} - {None}
    is_odd = any(len(axes) != 1 for axes in times) or any(shape.count(2) > 1 for shape in shapes)
    if is_odd or singles not in (0, 2) or len(lengths) > 1:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise InvalidInput(
            f"the model's input, {listed}, is an ambiguous layout: each needs one axis for time, "
            "and either one axis of 2 for I and Q, or a twin that takes the other"
        )
    if not (length := next(iter(lengths), stated)):
        raise InvalidInput("the model takes frames of any length; say which with --frame-length")
    if stated not in (None, length):
        raise InvalidInput(f"the model takes frames of {length} samples, and not {stated}")
    return length


def _are_probabilities(outputs: Array) -> bool:
    return bool((outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=2e-3))
