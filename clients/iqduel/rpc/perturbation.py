"""Requests to the perturbation service, and its responses as arrays."""

from collections.abc import Sequence
from dataclasses import asdict
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Frames
from iqduel.results import Perturbed
from iqduel.rpc.wire import from_bytes
from iqduel.signals.channel import Band, Channel
from iqduel.v1 import perturbation_pb2 as pb

_PASSES_A_CALL = 20_000


class AttackOptions(TypedDict, total=False):
    """docs/attacks.md describes each. None is the same as leaving it out."""

    attack: str | None
    psr_db: float | None
    pnr_db: float | None
    epsilon: float | None
    snr_db: float | None
    noise_free: bool | None
    norm: str | None
    seed: int | None
    target: str | None
    ensemble: Sequence[str] | None
    steps: int | None
    step_size: float | None
    momentum: float | None
    restarts: int | None
    neighbours: int | None
    neighbourhood: float | None
    feature_loss: str | None
    p_norm: float | None
    whitening_taps: int | None
    whitening_step: float | None
    confidence: float | None
    search_steps: int | None
    overshoot: float | None
    candidates: int | None
    over_the_air: bool | None
    channel: Channel | None
    channel_draws: int | None
    link_protection_db: float | None
    band_hz: Band | float | None
    peak_limit: float | None
    against_guard: bool | None
    false_alarm: float | None


def to_settings(options: AttackOptions) -> pb.AttackSettings:
    settings = pb.AttackSettings()
    for name, value in options.items():
        if name not in AttackOptions.__annotations__:
            known = ", ".join(AttackOptions.__annotations__)
            raise InvalidInput(f"unknown option {name!r}; choose from {known}")
        try:
            settings.MergeFrom(pb.AttackSettings(**{name: _to_field(name, value)}))
        except (TypeError, ValueError):
            raise InvalidInput(f"{name} cannot be {value!r}") from None
    return settings


def _to_field(name: str, value: Any) -> Any:
    if isinstance(value, Channel):
        return {key: _to_field(key, item) for key, item in asdict(value).items()}
    if name in ("band_hz", "filter_hz") and value is not None:
        low, high = (-float(value) / 2, float(value) / 2) if isinstance(value, Real) else value
        return pb.Band(low_hz=low, high_hz=high)
    return [value] if name == "ensemble" and isinstance(value, str) else value


def frames_per_call(settings: pb.AttackSettings) -> int:
    """Few enough for a call to take seconds, not minutes. The cost is a rough one."""
    steps = settings.steps or (600 if settings.against_guard else 10)
    views = settings.neighbours or (
        10 if settings.attack in ("", "awfgs-mifgsm", "deepfool") else 1
    )
    views *= 8 if settings.over_the_air else 1
    rounds = settings.search_steps or (20 if settings.attack == "cw" else settings.restarts or 1)
    return max(1, _PASSES_A_CALL // max(1, steps * views * rounds * (1 + len(settings.ensemble))))


def to_perturbed(frames: Frames, results: Sequence[pb.PerturbResult]) -> Perturbed:
    samples = frames.samples.copy()
    for row, result in enumerate(results):
        if not result.error:
            samples[row] = from_bytes(result.frame.samples)
    return Perturbed(
        frames=frames.with_samples(samples),
        psr_db=np.array([np.nan if r.error else r.psr_db for r in results]),
        labels=np.array([r.label for r in results], np.str_),
        succeeded=np.array([r.succeeded for r in results], bool),
        errors={row: r.error for row, r in enumerate(results) if r.error},
    )
