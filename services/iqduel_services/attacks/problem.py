"""What an attack is asked to solve, in the units that all attacks work in."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from iqduel.frames import Array
from iqduel.link.analysis import Link
from iqduel.signals.baseband import Rng
from iqduel_services.target import Goal, Target

CLEARANCE = 1e-4
"""How far past the boundary a result must be, as a share of the clean frame's spread of logits.

Any nearer, and rounding in another batch shape could put it back.
"""
_PASSES_BETWEEN_YIELDS = 512


@dataclass(frozen=True)
class Problem:
    """A batch of frames scaled to unit power. Every array has one row a frame."""

    target: Target
    goal: Goal
    iq: Array
    radius: Array
    """`[n, 1, 1]`: the budget, in the attack's norm."""
    peak: Array
    """`[n, 1, 1]`: the largest I or Q that a perturbed frame may have."""
    rngs: list[Rng]
    sample_rate_hz: float | None
    link: Link | None = None
    """The sender's own, if the frames will go over the air."""
    is_restart: bool = False
    """An earlier try failed on these frames, so this one should start elsewhere."""

    def __len__(self) -> int:
        return len(self.iq)

    def only(self, rows: Array) -> Problem:
        return replace(
            self,
            goal=self.goal.only(rows),
            iq=self.iq[rows],
            radius=self.radius[rows],
            peak=self.peak[rows],
            rngs=[self.rngs[row] for row in rows],
            link=self.link and self.link.only(rows),
        )

    def rivals(self, leanings: Array) -> Array:
        """`[n, classes - 1]`: the classes that would be a success, the likeliest first."""
        is_own = np.asarray(self.goal.chosen(leanings.shape[1]))
        order = np.argsort(-np.where(is_own, -np.inf, leanings), axis=1)[:, :-1]
        return np.where(np.take_along_axis(is_own, order, axis=1), order[:, :1], order)

    def in_turns(self, schedule: Array) -> list[Array]:
        """Splits one value a step into runs that are short enough to yield between."""
        steps = max(1, _PASSES_BETWEEN_YIELDS // len(self) // self.target.cost)
        return np.split(schedule, range(steps, len(schedule), steps))
