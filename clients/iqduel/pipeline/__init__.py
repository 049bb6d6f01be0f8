"""A file or a stream, through a service, to a file or a stream: all that the commands do."""

from iqduel.pipeline.files import classify, perturb, screen
from iqduel.pipeline.generating import generate, generate_pipe
from iqduel.pipeline.live import live_bursts
from iqduel.pipeline.outputs import Outputs
from iqduel.pipeline.pipes import perturb_pipe, screen_pipe
from iqduel.pipeline.reports import (
    BurstReport,
    ClassifyReport,
    FrameReport,
    GenerateReport,
    PerturbReport,
    PipeReport,
    ScreenReport,
)

__all__ = [
    "BurstReport",
    "ClassifyReport",
    "FrameReport",
    "GenerateReport",
    "Outputs",
    "PerturbReport",
    "PipeReport",
    "ScreenReport",
    "classify",
    "generate",
    "generate_pipe",
    "live_bursts",
    "perturb",
    "perturb_pipe",
    "screen",
    "screen_pipe",
]
