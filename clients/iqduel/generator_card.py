"""What a generator says about itself."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from iqduel.card import FORMAT_VERSION, rates_differ, stated_fields
from iqduel.errors import InvalidInput
from iqduel.link.waveform import Waveform

_MARGIN_DB, _MAX_MARGIN = 0.04, 0.08
"""Another stretch of the same waveform loses a little more or less."""


class Setting(NamedTuple):
    """A gain on the generator's output, and what it gave on samples held out from training."""

    gain: float
    link_loss_db: float
    named_frames: float
    """The share of frames in which the best of its listeners still named the modulation."""
    named_votes: float


@dataclass(frozen=True)
class GeneratorCard:
    """Stored beside a generator's network.

    Attributes:
        label: the class that it hides.
        sample_rate_hz: its waveform's, unless any rate will do.
        listeners: the models that it was trained against, each as `NAME@VERSION`.
        max_link_loss_db: what it was trained for, and the most that it costs.
        settings: from no perturbation to the whole of it.
        recipe: how it was trained, a hopper's frequencies and dwell included.
    """

    label: str
    waveform: Waveform
    sample_rate_hz: float | None
    listeners: tuple[str, ...]
    max_link_loss_db: float
    settings: tuple[Setting, ...] = ()
    recipe: dict[str, Any] = field(default_factory=dict)

    def setting(self, max_link_loss_db: float | None = None) -> Setting:
        """The strongest within that limit and its own."""
        asked = np.inf if max_link_loss_db is None else max_link_loss_db
        if not asked >= 0.01:
            raise InvalidInput(f"max_link_loss_db must be 0.01 or more; got {asked:g}")
        gains, losses, frames, votes = np.transpose(self.settings)
        # A weak perturbation may even help the link, so only the last crossing counts.
        losses = np.minimum.accumulate(losses[::-1])[::-1] + 1e-9 * gains
        limit = min(asked, self.max_link_loss_db)
        gain = np.interp(limit - min(_MARGIN_DB, _MAX_MARGIN * limit), losses, gains)
        return Setting(*(float(np.interp(gain, gains, y)) for y in (gains, losses, frames, votes)))

    def check_sample_rate(self, sample_rate_hz: float | None) -> None:
        if rates_differ(sample_rate_hz, self.sample_rate_hz):
            raise InvalidInput(
                f"the input's sample rate is {sample_rate_hz:.10g} S/s, and the generator is for "
                f"{self.sample_rate_hz:.10g} S/s; train one for this rate"
            )

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> GeneratorCard:
        known = stated_fields(cls, text)
        known["waveform"] = Waveform(**known["waveform"])
        known["settings"] = tuple(Setting(*each) for each in known["settings"])
        return cls(**{**known, "listeners": tuple(known["listeners"])})
