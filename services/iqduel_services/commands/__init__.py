"""The commands that need TensorFlow. They import it only when they run, so the CLI stays quick."""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec

from iqduel.errors import Error


def load_tensorflow() -> None:
    """Imports TensorFlow without the notices that it prints before its log level applies."""
    if not (find_spec("tensorflow") and find_spec("tensorflow_serving")):
        raise Error('this needs the server extra: pip install "iqduel[server]"')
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
