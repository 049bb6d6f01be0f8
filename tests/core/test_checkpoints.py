import errno
import os

import numpy as np
import pytest

import iqduel
from iqduel_services.training.fit import Run


def test_a_full_disk_keeps_the_last_checkpoint_and_says_so(tmp_path, monkeypatch):
    run = Run(0, tmp_path)
    run.save("stage", [np.arange(3)])

    def fill_the_disk(path, *_):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(iqduel.Error, match=r"checkpoint in .*: No space left on device"):
        run.save("stage", [np.arange(4)])
    assert [path.name for path in tmp_path.iterdir()] == ["stage.npz"]
    assert run.restore("stage")[0].tolist() == [0, 1, 2]
