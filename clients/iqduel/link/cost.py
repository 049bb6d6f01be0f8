"""What a perturbation costs the sender's own link."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

DEFAULT_MAX_LINK_LOSS_DB = 1.5
DEFAULT_MAX_PEAK_GROWTH_DB = 1.0


@dataclass(frozen=True)
class LinkCost:
    """Measured on the returned samples, against the clean ones.

    Attributes:
        loss_db: the extra total power that the sender's own receiver needs for a BER of 0.001.
        estimated_share: how much of the signal was not recognised as PSK or QAM with
            root-raised-cosine pulses. There, what overlaps the signal is counted as noise.
        evm: the RMS error of the received symbols, as a share of their RMS.
        peak_ratio_db: the peak power over the mean.
        clean_peak_ratio_db: the same, before the perturbation.
        out_of_channel_db: the perturbation's power outside the signal's own channel, over all
            that is sent.
    """

    loss_db: float
    estimated_share: float
    evm: float
    peak_ratio_db: float
    clean_peak_ratio_db: float
    out_of_channel_db: float

    @classmethod
    def overall(cls, parts: Sequence[LinkCost], sizes: Sequence[int] | None = None) -> LinkCost:
        """Of a signal made of these parts, which are equally long unless `sizes` says otherwise."""

        def mean_db(values: list[float]) -> float:
            with np.errstate(divide="ignore"):
                return float(10 * np.log10(np.average(10 ** (np.array(values) / 10), 0, sizes)))

        return cls(
            mean_db([part.loss_db for part in parts]),
            float(np.average([part.estimated_share for part in parts], 0, sizes)),
            float(np.sqrt(np.average([part.evm**2 for part in parts], 0, sizes))),
            max(part.peak_ratio_db for part in parts),
            max(part.clean_peak_ratio_db for part in parts),
            mean_db([part.out_of_channel_db for part in parts]),
        )


class CostTotal:
    """The cost of a stream so far, in constant memory. It is None until a part has been added."""

    def __init__(self) -> None:
        self.cost: LinkCost | None = None
        self._size = 0

    def add(self, part: LinkCost | None, size: int) -> None:
        if part and size:
            self.cost = LinkCost.overall([self.cost or part, part], [self._size, size])
            self._size += size
