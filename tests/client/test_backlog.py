import io
import time

import pytest

from iqduel.bursts.ahead import batches_ahead
from iqduel.pipeline.backlog import Backlog


class Paced(io.BytesIO):
    def read(self, size):
        time.sleep(0.002)
        return super().read(size)


def stalled(reader):
    """Takes one block, and the rest only once the reader has had time to run out."""
    blocks = iter(Backlog(reader, block_bytes=10, block_s=0.002, capacity=4))
    first, deadline = next(blocks), time.monotonic() + 0.5
    while reader.tell() < 205 and time.monotonic() < deadline:
        time.sleep(0.01)
    return [first, *blocks]


def test_a_sender_that_is_always_ready_loses_nothing():
    assert b"".join(block.data for block in stalled(io.BytesIO(bytes(range(205))))) == bytes(
        range(205)
    )


def test_a_live_sender_is_not_held_back_and_each_block_keeps_its_position():
    blocks = stalled(Paced(bytes(range(205))))
    assert len(blocks) < 10 and blocks[-1].position == 200
    assert all(block.data[0] == block.position for block in blocks)


def test_what_came_before_an_error_is_still_given():
    def blocks():
        yield from ([1, 2], [], [3])
        raise OSError("the disk is gone")

    found = []
    with pytest.raises(OSError, match="disk"):
        for batch in batches_ahead(blocks()):
            found += batch
    assert found == [1, 2, 3]
