"""Requests to the perturbation service, and its responses as arrays."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from iqduel.frames import Frames
from iqduel.link.cost import LinkCost
from iqduel.results import Perturbed
from iqduel.rpc.wire import from_bytes, with_options
from iqduel.v1 import perturbation_pb2 as pb
from iqduel.v1.options import AttackOptions

_PASSES_A_CALL = 20_000


def to_settings(options: AttackOptions) -> pb.AttackSettings:
    return with_options(pb.AttackSettings(), options, AttackOptions)


def frames_per_call(settings: pb.AttackSettings) -> int:
    """Few enough for a call to take seconds, not minutes. The cost is a rough one."""
    if settings.attack == "auto" or (settings.against_guard and not settings.attack):
        passes = (settings.steps or 60) * (settings.restarts or 1) * (1 + len(settings.ensemble))
        return max(
            1,
            _PASSES_A_CALL
            // passes
            // (4 if settings.against_guard or settings.over_the_air else 1),
        )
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
    costs = [to_link_cost(r.link_cost) for r in results if r.HasField("link_cost")]
    return Perturbed(
        frames=frames.with_samples(samples),
        psr_db=np.array([np.nan if r.error else r.psr_db for r in results]),
        labels=np.array([r.label for r in results], np.str_),
        succeeded=np.array([r.succeeded for r in results], bool),
        errors={row: r.error for row, r in enumerate(results) if r.error},
        link_cost=LinkCost.overall(costs) if costs else None,
    )


def to_link_cost(message: pb.LinkCost) -> LinkCost:
    return LinkCost(**{field.name: getattr(message, field.name) for field in fields(LinkCost)})
