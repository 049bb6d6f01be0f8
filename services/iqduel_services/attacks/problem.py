"""What an attack is asked to solve, in the units that all attacks work in."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from iqduel.frames import Array
from iqduel.signals.baseband import Rng
from iqduel_services.attacks.settings import Settings
from iqduel_services.models.model import Model

_PASSES_BETWEEN_YIELDS = 512


@dataclass(frozen=True)
class Problem:
    """A batch of frames scaled to unit power. Every array has one row a frame."""

    models: tuple[Model, ...]
    settings: Settings
    sample_rate_hz: float | None
    iq: Array
    classes: Array
    """The class to leave or, in a targeted attack, to reach."""
    radius: Array
    """`[n, 1, 1]`: the budget, in the norm of the settings."""
    peak: Array
    """`[n, 1, 1]`: the largest I or Q that a perturbed frame may have."""
    rms: Array
    """`[n, 1, 1]`: the caller's scale."""
    rngs: list[Rng]

    def __len__(self) -> int:
        return len(self.iq)

    def only(self, rows: Array) -> Problem:
        return replace(
            self,
            iq=self.iq[rows],
            classes=self.classes[rows],
            radius=self.radius[rows],
            peak=self.peak[rows],
            rms=self.rms[rows],
            rngs=[self.rngs[row] for row in rows],
        )

    @property
    def targeted(self) -> bool:
        return self.settings.target is not None

    @property
    def gain(self) -> dict[str, Array]:
        """For `at_scale`. Empty unless some model's answer depends on the amplitude."""
        return {"gain": self.rms} if any(m.card.scale == "none" for m in self.models) else {}

    def in_turns(self, schedule: Array) -> list[Array]:
        """Splits one value a step into runs that are short enough to yield between."""
        steps = max(
            1, _PASSES_BETWEEN_YIELDS // len(self) // (4 if self.settings.against_guard else 1)
        )
        return np.split(schedule, range(steps, len(schedule), steps))
