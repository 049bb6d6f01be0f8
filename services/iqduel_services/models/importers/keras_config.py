"""Reads a Keras file's architecture, and allows only what is known to run no code of its own."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import keras

from iqduel.errors import InvalidInput
from iqduel_services.models.importers.source import check_size
from iqduel_services.models.programs.tensorflow_operations import PLAIN

_LAYERS = re.compile(
    r"""Model|Functional|Sequential|InputLayer|Dense|EinsumDense|Embedding|Identity|Activation
    |(Separable|Depthwise)?Conv[12]D(Transpose)?|LocallyConnected[12]D|ConvLSTM[12]D
    |(Global)?(Max|Average)Pooling[12]D|(ZeroPadding|Cropping|UpSampling|SpatialDropout)[12]D
    |(Batch|Layer|Group|Unit|RMS)?Normalization|BatchNormalizationV[12]|Rescaling|Masking
    |(Alpha|Gaussian)?Dropout|GaussianNoise|ActivityRegularization
    |(P|Leaky|Thresholded)?ReLU|ELU|Softmax|Flatten|Reshape|Permute|RepeatVector
    |Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate|Dot
    |(CuDNN)?(LSTM|GRU)|SimpleRNN|(LSTM|GRU|SimpleRNN)Cell|StackedRNNCells|RNN|Bidirectional
    |TimeDistributed|(Additive|MultiHead|GroupedQuery)?Attention
    |TFOpLambda|SlicingOpLambda|TensorFlowOpLayer
    |__keras_tensor__|__tuple__|__slice__|__ellipsis__|__numpy__|__tensor__|TensorShape
    |(Float)?DTypePolicy|Policy""",
    re.VERBOSE,
)
_FUNCTIONS = re.compile(
    r"""(compat\.v1\.)?((math|linalg|nn|signal|__operators__)\.[a-z0-9_]+
    |cast|clip_by_value|concat|convert_to_tensor|dtypes\.complex|einsum|expand_dims|gather|identity
    |ones_like|pad|repeat|reshape|reverse|roll|shape|slice|split|squeeze|stack|stop_gradient
    |strided_slice|tensordot|tile|transpose|unstack|where|zeros_like)""",
    re.VERBOSE,
)
_SETTINGS = keras.initializers, keras.regularizers, keras.constraints


def checked_config(path: Path) -> dict[str, Any]:
    """With `keras_version`, if the file states one."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, (each.file_size for each in archive.infolist()))
            config = json.loads(archive.read("config.json"))
            version = json.loads(archive.read("metadata.json")).get("keras_version", "")
    else:
        with h5py.File(path) as file:
            _check_datasets(path, file)
            if "model_config" not in file.attrs:
                raise InvalidInput(
                    f"{path} holds weights alone, and no architecture; build the model in Keras, "
                    'load these weights, and call model.save("model.h5")'
                )
            config, version = (
                json.loads(file.attrs["model_config"]),
                file.attrs.get("keras_version"),
            )
    for part in parts({**config, "compile_config": None}):  # That part is never loaded.
        if (name := _refused(part)) is not None:
            raise InvalidInput(
                f"{path} holds {name[:80]!r}, which is not among the allowed layers, "
                "and would run code from outside Keras; export the model as a SavedModel or as ONNX"
            )
    return config | {"keras_version": version.decode() if isinstance(version, bytes) else version}


def parts(config: Any) -> Iterator[dict[str, Any]]:
    """Every dictionary in it."""
    if isinstance(config, dict):
        yield config
        config = list(config.values())
    for item in config if isinstance(config, list) else ():
        yield from parts(item)


def _refused(part: dict[str, Any]) -> str | None:
    if "class_name" not in part:
        named = (v for k, v in part.items() if k.endswith("activation") and isinstance(v, str))
        return next((name for name in named if not _is_activation(name)), None)
    name, config, module = (
        str(part["class_name"]),
        part.get("config", {}),
        part.get("module") or "keras",
    )
    if name == "function":
        return None if _is_activation(str(config)) else str(config)
    if name in ("TFOpLambda", "SlicingOpLambda"):
        return None if _FUNCTIONS.fullmatch(function := config["function"]) else function
    if name == "TensorFlowOpLayer":
        return None if (operation := config["node_def"]["op"]) in PLAIN else operation
    if str(part.get("registered_name")).startswith("iqduel>") or name.startswith("iqduel>"):
        return None
    is_setting = any(isinstance(getattr(each, name, None), type) for each in _SETTINGS)
    is_operation = module in ("keras.src.ops.numpy", "keras.src.ops.nn", "keras.src.ops.math")
    is_keras = module.partition(".")[0] in ("keras", "tf_keras")
    return None if is_keras and (_LAYERS.fullmatch(name) or is_setting or is_operation) else name


def _is_activation(name: str) -> bool:
    is_helper = name in ("get", "serialize", "deserialize") or name.startswith("_")
    return (
        (hasattr(keras.activations, name) and not is_helper)
        or bool(_LAYERS.fullmatch(name))
        or name == "softmax_v2"
    )


def _check_datasets(path: Path, file: h5py.File) -> None:
    """HDF5 can point at other files, and can hold far more than its size."""
    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda *named: links.append(named))
    is_linked = any(not isinstance(link, h5py.HardLink) for _, link in links)
    arrays = (
        [] if is_linked else [x for name, _ in links if isinstance(x := file[name], h5py.Dataset)]
    )
    if is_linked or any(each.external or each.is_virtual for each in arrays):
        raise InvalidInput(f"{path} points to data in other files")
    check_size(path, (each.nbytes for each in arrays))
