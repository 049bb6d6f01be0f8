"""Runs a generator on a piece of a stream, and measures what that costs the sender's link."""

from typing import NamedTuple

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq, rms, to_iq
from iqduel.generator_card import GeneratorCard
from iqduel.link.cost import LinkCost
from iqduel.link.waveform import WINDOW_STEPS, is_steady
from iqduel_services.models.compiled import Compiled
from iqduel_services.models.generator import CONTEXT_STEPS, Generator

_CLOSELY_MEASURED_STEPS = 1 << 14
"""All of a stream's start is measured, so that a short one gets a fair figure too."""
_WINDOWS_A_PIECE = 2


class Piece(NamedTuple):
    samples: Array
    """With its lead and trail."""
    lead: int
    trail: int
    position: int
    gain: float


class Passed(NamedTuple):
    samples: Array
    link_cost: LinkCost | None
    misfit: str


def context_samples(card: GeneratorCard) -> tuple[int, int]:
    """What a piece needs before it, and after it."""
    step = card.waveform.step
    return (WINDOW_STEPS + CONTEXT_STEPS + 1) * step, (CONTEXT_STEPS + 1) * step


class OnePass:
    """Safe across threads."""

    def __init__(self, generator: Generator) -> None:
        self.card = generator.card
        # Only a leading axis is left open, so the steps go along that one.
        self._generate = Compiled(lambda steps, gain: generator(steps[None], gain).sent[0])

    def run(self, piece: Piece) -> Passed:
        step, given = self.card.waveform.step, to_iq(piece.samples)
        origin, stop = piece.position - piece.lead, len(given) - piece.trail
        peak = np.maximum(given.max(), -given.min())
        if not np.isfinite(peak):
            position = origin + int(np.isfinite(piece.samples).argmin())
            raise InvalidInput(f"sample {position:,} is NaN or infinity")

        # Steps are counted from the start of the stream, and a short piece is measured on its lead.
        start = min(piece.lead, max(stop - WINDOW_STEPS * step, min(origin, CONTEXT_STEPS * step)))
        first, last = start - (origin + start) % step, stop + -(origin + stop) % step
        low, high = first - CONTEXT_STEPS * step, last + CONTEXT_STEPS * step
        steps = np.zeros((high - low, 2), np.float32)
        steps[max(-low, 0) : len(given) - low] = given[max(low, 0) : high]
        exponent = 0 if 1e-6 < peak < 1e6 else int(np.frexp(peak)[1])  # Powers would overflow.
        steps = np.ldexp(steps, -exponent) if exponent else steps
        sent = self._generate(steps.reshape(-1, 2 * step), piece.gain)[start - first : stop - first]
        clean = from_iq(steps[start - low : stop - low])
        measured = self._measured(clean, from_iq(sent), piece.position)
        sent = sent[piece.lead - start :]
        return Passed(from_iq(np.ldexp(sent, exponent) if exponent else sent), *measured)

    def _measured(self, clean: Array, sent: Array, position: int) -> tuple[LinkCost | None, str]:
        waveform = self.card.waveform
        length = WINDOW_STEPS * waveform.step
        most = max((_CLOSELY_MEASURED_STEPS - position // waveform.step) // WINDOW_STEPS, 0)
        count = min(len(clean) // length, most + _WINDOWS_A_PIECE)
        starts = np.linspace(len(clean) - length, 0, count, endpoint=count == len(clean) // length)
        windows = starts.astype(int)[:, None] + np.arange(length)
        if not count or not len(windows := windows[is_steady(clean[windows])]):
            return None, ""
        scale = (1 / rms(clean[windows])).astype(np.float32)
        clean, sent = clean[windows] * scale, sent[windows] * scale
        link, is_own = waveform.link(clean)
        misfit = waveform.difference(clean[~is_own][:8]) if is_own.mean() < 0.5 else ""
        return link.cost(sent - clean), misfit
