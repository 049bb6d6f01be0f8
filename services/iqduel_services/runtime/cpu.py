"""How many batches run at once."""

import os

_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
WORKERS = int(os.environ.get("IQDUEL_WORKERS") or min(max(_cores or 1, 2), 16))
