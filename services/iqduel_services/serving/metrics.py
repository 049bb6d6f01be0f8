"""Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

CALLS = Counter("iqduel_calls", "Calls ended.", ["service", "method", "status"])
CALL_SECONDS = Histogram(
    "iqduel_call_seconds",
    "Time from a call's arrival to its end.",
    ["service", "method"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
)
BATCH_FRAMES = Histogram(
    "iqduel_batch_frames",
    "Frames in each batch that was started.",
    ["service"],
    buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256),
)
QUEUE_FILL = Gauge("iqduel_queue_fill", "Admitted work, as a share of the limit.", ["service"])
QUEUE_CALLS = Gauge("iqduel_queue_calls", "Requests admitted and not yet answered.", ["service"])
VERDICTS = Counter("iqduel_verdicts", "Frames screened.", ["model", "verdict"])
