"""A model as a folder: its card, its Keras files and its training fingerprints."""

from pathlib import Path

import keras
import numpy as np

from iqduel.card import Card
from iqduel_services.models import blind, dehop, scalings  # noqa: F401 - They register layers.
from iqduel_services.models.model import Model
from iqduel_services.models.programs import onnx_graph, tensorflow_graph  # noqa: F401
from iqduel_services.models.version import CARD_FILE, CLASSIFIER_FILE

_FINGERPRINTS_FILE = "seen.npy"
_GUARD_FOLDER = "guard"


def save_model(model: Model, folder: Path) -> None:
    (folder / _GUARD_FOLDER).mkdir(parents=True)
    (folder / CARD_FILE).write_text(model.card.to_json(), encoding="utf-8")
    model.classifier.save(folder / CLASSIFIER_FILE)
    if model.training_fingerprints.size:
        np.save(folder / _FINGERPRINTS_FILE, model.training_fingerprints)
    for name, network in model.guard_networks.items():
        network.save(folder / _GUARD_FOLDER / f"{name}.keras")


def load_model(folder: Path) -> Model:
    guard_files, fingerprints = (
        (folder / _GUARD_FOLDER).glob("*.keras"),
        folder / _FINGERPRINTS_FILE,
    )
    return Model(
        Card.from_json((folder / CARD_FILE).read_bytes()),
        keras.saving.load_model(folder / CLASSIFIER_FILE, compile=False),
        {path.stem: keras.saving.load_model(path, compile=False) for path in guard_files},
        np.load(fingerprints) if fingerprints.exists() else np.zeros(0, np.int64),
    )
