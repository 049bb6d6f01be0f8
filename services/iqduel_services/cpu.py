"""How the services use this machine."""

import ctypes
import os
import platform
import sys
from importlib import import_module

_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
WORKERS = int(os.environ.get("IQDUEL_WORKERS") or min(max(_cores or 1, 2), 16))

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Stops glibc handing each batch's buffers back, only to fault them in again for the next.

    With few arenas, what it keeps is shared between threads and stops growing early.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_ARENA_MAX, WORKERS)


def run_ops_in_the_calling_thread() -> None:
    """The work queue gives every core a batch of its own, so TensorFlow's pools only add hand-offs.

    Call it before TensorFlow runs anything.
    """
    threading = import_module("tensorflow").config.threading
    threading.set_intra_op_parallelism_threads(1)
    threading.set_inter_op_parallelism_threads(-1)


def lower_thread_priority() -> None:
    if sys.platform == "linux":  # Elsewhere this would lower the whole process.
        os.nice(3)
