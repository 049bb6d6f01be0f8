"""What each pipeline returns. Arrays have one entry a frame, in the order of the file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from iqduel.bursts.judge import Burst
from iqduel.files.findings import FindingsTable
from iqduel.frames import Array
from iqduel.link.listener import Heard
from iqduel.results import Sent

Progress = Callable[[int, int], None]
"""Told how much is done, and how much there is in all."""


def quietly(_done: int, _total: int) -> None:
    pass


@dataclass(frozen=True, eq=False)
class FrameReport:
    """Its arrays are made when first asked for, since a file may have millions of frames."""

    findings: FindingsTable
    silent_frames: int
    leftover_samples: int
    """Those that make no whole frame."""
    accuracy: float | None
    """Over the frames that the file labels. None if it labels none."""

    @cached_property
    def sample_starts(self) -> Array:
        return self.findings["sample_start"]

    @cached_property
    def labels(self) -> Array:
        """The model's, and `""` where it gave none."""
        return self.findings["label"]


class ClassifyReport(FrameReport):
    @cached_property
    def confidences(self) -> Array:
        return self.findings["confidence"]


@dataclass(frozen=True, eq=False)
class PerturbReport(FrameReport, Sent):
    dropped_samples: int
    """Leftover samples that an output of whole frames has no room for."""

    @cached_property
    def psr_db(self) -> Array:
        """Of the samples as they were stored. NaN for a silent frame."""
        return self.findings["psr_db"]

    @cached_property
    def succeeded(self) -> Array:
        return self.findings["succeeded"]

    @property
    def success_rate(self) -> float | None:
        tried = ~np.isnan(self.psr_db)
        return float(self.succeeded[tried].mean()) if tried.any() else None


@dataclass(frozen=True, eq=False)
class GenerateReport(Sent):
    sample_count: int
    hiding: Heard
    """How often the generator's listeners still named the modulation, on its held-out samples."""


class ScreenReport(FrameReport):
    @cached_property
    def verdicts(self) -> Array:
        """`unscreened` for a silent frame."""
        return self.findings["verdict"]

    @cached_property
    def origins(self) -> Array:
        return self.findings["origin"]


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
