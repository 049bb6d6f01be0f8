"""Frames as protobuf messages."""

import math
from collections.abc import Sequence

import numpy as np

from iqduel.frames import Array, Frames
from iqduel.v1.frame_pb2 import IqFrame

SAMPLE = np.dtype("<c8")
MAX_MESSAGE_BYTES = 32 << 20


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
