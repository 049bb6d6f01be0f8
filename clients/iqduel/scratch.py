"""Temporary folders that go with their owner or, if its process is killed, on the next run."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

_LOCK = "in-use.lock"


class Scratch:
    """A folder that only this user can enter. By default it is in the system's temporary folder."""

    def __init__(self, parent: Path | None = None, prefix: str = "iqduel-") -> None:
        parent = parent or Path(tempfile.gettempdir())
        _clear_abandoned(parent, prefix)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        lock = FileLock(self.path / f"{_LOCK}.new", thread_local=False)
        self.close = weakref.finalize(self, _remove, self.path, lock)
        with suppress(OSError, NotImplementedError):  # Some network file systems have no locks.
            lock.acquire()
            Path(lock.lock_file).rename(self.path / _LOCK)  # So that nobody finds it unlocked.

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _remove(folder: Path, lock: FileLock) -> None:
    lock.release()
    shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(parent: Path, prefix: str) -> None:
    for marker in parent.glob(f"{prefix}*/{_LOCK}"):
        with suppress(Timeout, OSError):
            if os.name != "posix" or marker.parent.lstat().st_uid == os.getuid():
                (lock := FileLock(marker)).acquire(blocking=False)
                _remove(marker.parent, lock)
