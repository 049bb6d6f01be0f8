"""What each pipeline returns. Arrays have one entry a frame, in the order of the file."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from iqduel.bursts.judge import Burst
from iqduel.frames import Array
from iqduel.link.listener import Heard
from iqduel.results import Sent

Progress = Callable[[int, int], None]
"""Told how much is done, and how much there is in all."""


def quietly(_done: int, _total: int) -> None:
    pass


@dataclass(frozen=True, eq=False)
class FrameReport:
    sample_starts: Array
    labels: Array
    """The model's, and `""` where it gave none."""
    silent_frames: int
    leftover_samples: int
    """Those that make no whole frame."""
    accuracy: float | None
    """Over the frames that the file labels. None if it labels none."""


@dataclass(frozen=True, eq=False)
class ClassifyReport(FrameReport):
    confidences: Array


@dataclass(frozen=True, eq=False)
class PerturbReport(FrameReport, Sent):
    psr_db: Array
    """Of the samples as they were stored. NaN for a silent frame."""
    succeeded: Array
    dropped_samples: int
    """Leftover samples that an output of whole frames has no room for."""

    @property
    def success_rate(self) -> float | None:
        tried = ~np.isnan(self.psr_db)
        return float(self.succeeded[tried].mean()) if tried.any() else None


@dataclass(frozen=True, eq=False)
class GenerateReport(Sent):
    sample_count: int
    hiding: Heard
    """How often the generator's listeners still named the modulation, on its held-out samples."""


@dataclass(frozen=True, eq=False)
class ScreenReport(FrameReport):
    verdicts: Array
    """`unscreened` for a silent frame."""
    origins: Array


@dataclass(frozen=True, eq=False)
class BurstReport:
    bursts: list[Burst]
    sample_count: int
    sample_rate_hz: float | None


@dataclass(frozen=True)
class PipeReport(Sent):
    frames: int
    silent_frames: int
    leftover_samples: int
    verdict_counts: dict[str, int]
    """Empty unless the stream was screened."""
    success_rate: float | None = None
    """Of the frames that were attacked."""
