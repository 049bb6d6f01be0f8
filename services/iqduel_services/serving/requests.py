"""Unpacks the frames of a request, keeping bad ones from their neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iqduel.card import Card
from iqduel.errors import InvalidInput, TooLarge
from iqduel.frames import Array, faults
from iqduel.rpc.wire import MAX_FRAMES, SAMPLE
from iqduel.v1.frame_pb2 import IqFrame


class Unpacked(NamedTuple):
    ids: list[int]
    samples: dict[int, Array]
    """Of the usable frames, by position."""
    errors: dict[int, str]
    """Why each other frame is unusable, by position."""


def unpack(frames: Sequence[IqFrame], first_id: int, card: Card) -> Unpacked:
    if not frames:
        raise InvalidInput("the request holds no frames")
    if len(frames) > MAX_FRAMES:
        raise TooLarge(f"a request holds at most {MAX_FRAMES} frames; this one has {len(frames)}")
    ids = [f.id if f.HasField("id") else first_id + row for row, f in enumerate(frames)]
    payloads, errors = {}, {}
    for row, frame in enumerate(frames):
        payload, rate = frame.samples, frame.sample_rate_hz
        if why := card.misfit(len(payload) / SAMPLE.itemsize, rate):
            errors[row] = why
        else:
            payloads[row] = payload
    rows = list(payloads)
    samples = np.frombuffer(b"".join(payloads.values()), SAMPLE).reshape(-1, card.frame_length)
    errors |= {rows[index]: reason for index, reason in faults(samples).items()}
    usable = {row: frame for row, frame in zip(rows, samples, strict=True) if row not in errors}
    return Unpacked(ids, usable, errors)
