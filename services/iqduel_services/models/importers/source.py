"""A classifier in someone else's format, as every importer gives it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from keras import KerasTensor

from iqduel.errors import Error, InvalidInput
from iqduel.frames import Array

MAX_BYTES = 256 << 20
"""Of a model's files together, once they are unpacked."""

Shape = tuple[int | None, ...]
Core = Callable[[list[KerasTensor]], tuple[KerasTensor, KerasTensor]]
"""From a network's own inputs to its hidden features and its logits."""


class Source(NamedTuple):
    shapes: Sequence[Shape]
    """Of its inputs, without the batch. None marks an open axis."""
    core: Callable[[Sequence[tuple[int, ...]], str | None], Core]
    """For inputs of those shapes, with the features of that layer."""
    original: Callable[[list[Array]], Array]
    """Runs it in its own framework."""


def check_size(path: Path, sizes: Iterable[int]) -> None:
    if (total := sum(sizes)) > MAX_BYTES:
        raise InvalidInput(
            f"{path} holds {total / 2**20:,.0f} MiB, and the limit is {MAX_BYTES >> 20} MiB"
        )


def require_adopt_extra(what: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise Error(f'{what} needs the adopt extra: pip install "iqduel[server,adopt]"')


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Each framework has errors of its own for a damaged file."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InvalidInput(f"{path} is not a whole {kind}: {reason}") from None


def on_any_cpu(function: Callable[[], tf.Tensor]) -> Array:
    """Only XLA runs a convolution with its channels first, or in groups, on a CPU."""
    try:
        return np.asarray(function())
    except (tf.errors.UnimplementedError, tf.errors.InvalidArgumentError):
        return np.asarray(tf.function(function, jit_compile=True, autograph=False)())
