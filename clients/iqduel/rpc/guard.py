"""Requests to the guard service, and its responses as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iqduel.frames import Frames
from iqduel.results import Screened
from iqduel.rpc.wire import from_bytes, with_options
from iqduel.v1 import guard_pb2 as pb
from iqduel.v1.options import ScreenOptions

_VERDICTS = {value: name.removeprefix("VERDICT_").lower() for name, value in pb.Verdict.items()}
_ORIGINS = {pb.ORIGIN_GRADIENT: "gradient", pb.ORIGIN_OPTIMIZATION: "optimization"}
_SCORES: tuple[Any, ...] = ("suspicion", "reconstruction_error", "kl", "trust", "novelty")


def screen_request(model: str, options: ScreenOptions) -> pb.ScreenRequest:
    request = pb.ScreenRequest(model=model, omit_clean_samples=True)
    return with_options(request, options, ScreenOptions)


def to_screened(frames: Frames, results: Sequence[pb.ScreenResult]) -> Screened:
    """For requests with `omit_clean_samples`."""
    samples = frames.samples.copy()
    for row, result in enumerate(results):
        if result.verdict == pb.VERDICT_RESTORED:
            samples[row] = from_bytes(result.frame.samples)
        elif result.verdict == pb.VERDICT_REJECTED:
            samples[row] = 0
    return Screened(
        frames=frames.with_samples(samples),
        verdicts=np.array([_VERDICTS[r.verdict] for r in results], np.str_),
        origins=np.array([_ORIGINS.get(r.origin, "") for r in results], np.str_),
        labels=np.array([r.label for r in results], np.str_),
        best_guesses=np.array([r.best_guess for r in results], np.str_),
        scores={
            name: np.array([getattr(r, name) if r.HasField(name) else np.nan for r in results])
            for name in _SCORES
        },
        errors={row: r.error for row, r in enumerate(results) if r.error},
    )
