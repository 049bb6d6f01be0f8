"""The commands of the server extra. They import it only when they run, so the CLI stays quick."""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from iqduel.cli.options import store_path
from iqduel.cli.printing import note
from iqduel.errors import Error
from iqduel_services.models.store import Store


def require_server_extra() -> None:
    if not (find_spec("tensorflow") and find_spec("tensorflow_serving")):
        raise Error('this needs the server extra: pip install "iqduel[server]"')


def load_tensorflow() -> None:
    """Imports TensorFlow without the notices that it prints before its log level applies."""
    require_server_extra()
    warnings.filterwarnings("ignore", module="keras")  # Advice for the authors of a model.
    stderr = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        tensorflow = import_module("tensorflow")
        tensorflow.config.list_physical_devices()
        tensorflow.get_logger().setLevel("ERROR")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def open_store(given: Path | None) -> Store:
    return Store(store_path(given), lambda folder, why: note(f"passing over {folder}: {why}"))
