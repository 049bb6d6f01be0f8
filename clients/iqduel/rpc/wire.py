"""Frames and options as protobuf messages."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import Message

from iqduel.errors import InvalidInput
from iqduel.frames import Array, Frames
from iqduel.signals.channel import Channel
from iqduel.v1.frame_pb2 import IqFrame
from iqduel.v1.perturbation_pb2 import Band

M = TypeVar("M", bound=Message)

SAMPLE = np.dtype("<c8")
MAX_MESSAGE_BYTES = 32 << 20
MAX_FRAMES = 1024
"""In one request to the perturbation service or the guard."""


def to_bytes(samples: Array) -> bytes:
    return samples.astype(SAMPLE, copy=False).tobytes()


def from_bytes(payload: bytes) -> Array:
    return np.frombuffer(payload, SAMPLE)


def to_messages(frames: Frames, ids: Sequence[int]) -> list[IqFrame]:
    messages = [
        IqFrame(samples=to_bytes(samples), id=id, sample_rate_hz=frames.sample_rate_hz)
        for samples, id in zip(frames.samples, ids, strict=True)
    ]
    if frames.labels is not None:
        for message, label in zip(messages, frames.labels.tolist(), strict=True):
            message.label = label
    if frames.snr_db is not None:
        for message, snr_db in zip(messages, frames.snr_db.tolist(), strict=True):
            if math.isfinite(snr_db):
                message.snr_db = snr_db
    return messages


def with_options(message: M, options: Mapping[str, Any], known: type) -> M:
    """Sets the fields of `message` that `options` names. `known` is their `TypedDict`."""
    for name, value in options.items():
        if name not in known.__annotations__:
            choices = ", ".join(known.__annotations__)
            raise InvalidInput(f"unknown option {name!r}; choose from {choices}")
        try:
            field = _to_field(message.DESCRIPTOR.fields_by_name[name], value)
            message.MergeFrom(type(message)(**{name: field}))
        except (TypeError, ValueError):
            raise InvalidInput(f"{name} cannot be {value!r}") from None
    return message


def _to_field(field: Any, value: Any) -> Any:
    if isinstance(value, Channel) and field.message_type:
        parts = field.message_type.fields_by_name
        return {key: _to_field(parts[key], item) for key, item in asdict(value).items()}
    if field.message_type is Band.DESCRIPTOR and value is not None:
        low, high = (-float(value) / 2, float(value) / 2) if isinstance(value, Real) else value
        return Band(low_hz=low, high_hz=high)
    return [value] if field.is_repeated and isinstance(value, str) else value
