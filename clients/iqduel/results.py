"""What the services answer. Arrays have one entry a frame, in input order.

`errors` gives the reason for each frame that could not be processed, by position. It is empty
unless the call had `strict=False`.
"""

from dataclasses import dataclass

import numpy as np

from iqduel.frames import Array, Frames
from iqduel.link.cost import LinkCost
from iqduel.link.listener import Heard


@dataclass(frozen=True, eq=False)
class Classified:
    """A bad frame has the label `""` and NaN probabilities."""

    labels: Array
    probabilities: Array
    """`[n, classes]`."""
    logits: Array
    classes: tuple[str, ...]
    errors: dict[int, str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Sent:
    """Whatever a transmitter gets back."""

    link_cost: LinkCost | None = None
    """Of all the samples together, or of a generator's stream so far. None unless they are for the
    air, and enough to measure."""

    @property
    def link_loss_db(self) -> float | None:
        return self.link_cost.loss_db if self.link_cost else None


@dataclass(frozen=True, eq=False)
class Perturbed(Sent):
    """A bad frame comes back unchanged, with a NaN PSR."""

    frames: Frames
    """The perturbed samples, with the input's true labels, SNRs and sample rate."""
    psr_db: Array
    labels: Array
    """What the attacked model, or with `against_guard` its guard, makes of each frame."""
    succeeded: Array
    errors: dict[int, str]

    @property
    def samples(self) -> Array:
        return self.frames.samples


@dataclass(frozen=True, eq=False)
class Generated(Sent):
    """What a generator makes of a block. A bad frame comes back unchanged."""

    samples: Array
    """In the shape of the block, and aligned with it."""
    frames: Frames
    """The same samples, with the block's labels and sample rate. A single run is one frame."""
    psr_db: Array
    hiding: Heard
    """How often its listeners still named the modulation, on samples held out from training."""
    errors: dict[int, str]


@dataclass(frozen=True, eq=False)
class Screened:
    """A bad frame is rejected."""

    frames: Frames
    """Restored frames repaired, rejected ones as zeros, and all others bit for bit."""
    verdicts: Array
    """`clean`, `restored`, `rejected` or `unfamiliar`."""
    origins: Array
    """`gradient` or `optimization` where an attack is flagged, and otherwise `""`."""
    labels: Array
    """`""` for a rejected or unfamiliar frame."""
    best_guesses: Array
    """The labels if nothing were withheld. For diagnosis only."""
    scores: dict[str, Array]
    """Described in docs/guard.md. NaN where the policy has no such score."""
    errors: dict[int, str]

    @property
    def samples(self) -> Array:
        return self.frames.samples

    @property
    def flagged(self) -> Array:
        return np.isin(self.verdicts, ("restored", "rejected"))
