"""Classify, perturb and guard radio IQ frames. Importing this does not import TensorFlow."""

from iqduel import pipeline
from iqduel.bursts.front_end import Overrides
from iqduel.bursts.judge import Burst
from iqduel.bursts.recorded import judge_bursts
from iqduel.card import Card
from iqduel.errors import (
    BadFrame,
    DeadlineExceeded,
    Error,
    FileWarning,
    InvalidInput,
    NotFound,
    Overloaded,
    TooLarge,
    Unavailable,
)
from iqduel.evaluation.result import Evaluation
from iqduel.evaluation.run import evaluate
from iqduel.files.reading import open_file, open_recording, read
from iqduel.files.writing import write
from iqduel.frames import Frames
from iqduel.link.cost import LinkCost
from iqduel.results import Classified, Generated, Perturbed, Screened
from iqduel.rpc.connection import Tls
from iqduel.rpc.duel import Duel, connect
from iqduel.rpc.local import local
from iqduel.signals.channel import Channel
from iqduel.signals.link import QpskLink
from iqduel.signals.simulate import simulate

__all__ = [
    "BadFrame",
    "Burst",
    "Card",
    "Channel",
    "Classified",
    "DeadlineExceeded",
    "Duel",
    "Error",
    "Evaluation",
    "FileWarning",
    "Frames",
    "Generated",
    "InvalidInput",
    "LinkCost",
    "NotFound",
    "Overloaded",
    "Overrides",
    "Perturbed",
    "QpskLink",
    "Screened",
    "Tls",
    "TooLarge",
    "Unavailable",
    "connect",
    "evaluate",
    "judge_bursts",
    "local",
    "open_file",
    "open_recording",
    "pipeline",
    "read",
    "simulate",
    "write",
]
