"""One answer for each burst, from the answers for its frames."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from iqduel.bursts.front_end import Estimate, Tuned
from iqduel.bursts.tune import Tuner
from iqduel.card import Card
from iqduel.errors import InvalidInput
from iqduel.frames import Array, power
from iqduel.rpc.duel import Duel
from iqduel.signals.general import WITHOUT_SYMBOL_RATE
from iqduel.v1.options import ScreenOptions

DEFAULT_FALSE_ALARM = 0.01
_NEARLY_UNFAMILIAR = -2.5
"""A flagged frame whose novelty is over this is more likely an unknown signal than an attack."""
_ATTACKED_SHARE = 0.5
"""A burst is flagged if this share of its frames is.

Its frames share a signal and a channel, so their false alarms come together. So they are screened
at this share of the burst's rate, which by Markov's inequality then holds at any length.
"""


@dataclass(frozen=True)
class Burst:
    """Seconds and hertz are None without a sample rate. Offsets are from the capture's centre."""

    sample_start: int
    sample_count: int
    start_s: float | None
    duration_s: float | None
    offset_hz: float | None
    bandwidth_hz: float | None
    symbol_rate_hz: float | None
    symbol_samples: float | None
    """In the recording. None if no symbol rate was found."""
    frames: int
    label: str
    confidence: float | None
    """The classifier's mean probability for the label."""
    verdict: str
    """`unscreened` if the model has no guard."""
    origin: str
    flagged_share: float | None
    ongoing: bool
    """In a live stream: the signal goes on, and a later record tells of its next stretch."""
    estimate: Estimate = field(repr=False)
    tuners: tuple[Tuner, ...] = field(repr=False)
    """One for each part of it, in order."""

    def as_row(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in BURST_FIELDS}


BURST_FIELDS = [name for name in Burst.__annotations__ if name not in ("estimate", "tuners")]


@dataclass
class _Votes:
    """Sums over frames. Each counts by its power, since some fall in pauses."""

    frames: int = 0
    weight: float = 0
    unfamiliar: float = 0
    flagged: float = 0
    rejected: float = 0
    by_gradient: float = 0
    evidence: Array | float = 0
    probability: Array | float = 0
    labelled: float = 0

    def __add__(self, other: _Votes) -> _Votes:
        return _Votes(*(mine + vars(other)[name] for name, mine in vars(self).items()))


@dataclass
class _Tally:
    votes: _Votes = field(default_factory=_Votes)
    parts: list[tuple[Estimate, Tuner]] = field(default_factory=list)


class Judge:
    """Takes the parts of bursts as they come, and asks the services about many at once."""

    def __init__(
        self, duel: Duel, model: str, sample_rate_hz: float | None, options: ScreenOptions
    ) -> None:
        self.card = duel.card(model)
        self._duel, self._model, self._rate = duel, model, sample_rate_hz
        self._options = frame_options(self.card, options)
        self._tallies: dict[tuple[int, int], _Tally] = {}

    def warm_up(self) -> None:
        """The first call makes the services load the model, which takes seconds."""
        tone = np.ones((1, self.card.frame_length), np.complex64)
        self._duel.screen(tone, self._model, **self._options | ScreenOptions(all_scores=True))
        self._duel.classify(tone, self._model)

    def judge(self, parts: Sequence[Tuned], max_samples: float = np.inf) -> Iterator[Burst]:
        """Each burst that these parts end, or take past `max_samples` since it was last given."""
        for part, votes in zip(parts, self._votes([part.frames for part in parts]), strict=True):
            tally = self._tallies.setdefault(part.burst, _Tally())
            if part.estimate and part.tuner and votes.frames:
                tally.votes += votes
                tally.parts.append((part.estimate, part.tuner))
            is_due = tally.parts and part.box.end - tally.parts[0][1].box.start >= max_samples
            if (part.is_last or is_due) and self._tallies.pop(part.burst).parts:
                yield self._burst(tally, ongoing=not part.is_last)

    def _votes(self, parts: Sequence[Array]) -> Iterable[_Votes]:
        if not (heard := [frames for frames in parts if len(frames)]):
            return (_Votes() for _ in parts)
        samples = np.concatenate(heard)
        verdicts = origins = np.full(len(samples), "")
        if self.card.thresholds:
            screened = self._duel.screen(samples, self._model, **self._options)
            verdicts, origins = screened.verdicts, screened.origins
            is_doubtful = screened.flagged & (screened.scores["novelty"] > _NEARLY_UNFAMILIAR)
            is_doubtful &= bool(self.card.lobe_share)  # Other guards' novelty has another scale.
            verdicts = np.where(is_doubtful, "unfamiliar", verdicts)
            origins = np.where(is_doubtful, "", origins)
            samples = np.where((verdicts == "restored")[:, None], screened.samples, samples)
        probabilities = self._duel.classify(samples, self._model).probabilities
        is_rejected = verdicts == "rejected"
        # The floor keeps one odd frame, such as a preamble, from vetoing a class.
        evidence = np.log(probabilities + 0.01)
        marks = np.stack(
            [verdicts == "unfamiliar", origins != "", is_rejected, origins == "gradient"], 1
        )

        def votes(frames: Array, stop: int) -> _Votes:
            if not len(frames):
                return _Votes()
            rows, weights = slice(stop - len(frames), stop), power(frames)
            weights = np.minimum(2 * weights / weights.max(), 1)
            kept = weights * np.where(is_rejected[rows], 1e-3, 1)
            unfamiliar, flagged, rejected, by_gradient = weights @ marks[rows]
            counts = len(frames), weights.sum(), unfamiliar, flagged, rejected, by_gradient
            return _Votes(*counts, kept @ evidence[rows], kept @ probabilities[rows], kept.sum())

        return map(votes, parts, np.cumsum(list(map(len, parts))))

    def _burst(self, tally: _Tally, *, ongoing: bool) -> Burst:
        votes, rate, tuners = tally.votes, self._rate, tuple(tuner for _, tuner in tally.parts)
        start, count = tuners[0].box.start, tuners[-1].box.end - tuners[0].box.start
        verdict, best = self._verdict(votes), int(np.argmax(votes.evidence))
        is_named, is_attacked = (
            verdict not in ("rejected", "unfamiliar"),
            verdict in ("rejected", "restored"),
        )
        label = self.card.classes[best] if is_named else ""
        estimate = _typical([estimate for estimate, _ in tally.parts])
        symbol_rate = None if label in WITHOUT_SYMBOL_RATE else estimate.symbol_rate
        origin = "gradient" if votes.by_gradient >= votes.flagged / 2 else "optimization"

        def hz(cycles: float | None) -> float | None:
            return None if cycles is None or not rate else round(float(cycles * rate), 1)

        return Burst(
            start,
            count,
            start / rate if rate else None,
            count / rate if rate else None,
            hz(estimate.offset),
            hz(estimate.bandwidth),
            hz(symbol_rate),
            round(1 / symbol_rate, 2) if symbol_rate else None,
            votes.frames,
            label,
            round(float(np.take(votes.probability, best) / votes.labelled), 3)
            if is_named
            else None,
            verdict,
            origin if is_attacked else "",
            round(float(votes.flagged / votes.weight), 3) if self.card.thresholds else None,
            ongoing,
            estimate,
            tuners,
        )

    def _verdict(self, votes: _Votes) -> str:
        if not self.card.thresholds:
            return "unscreened"
        if votes.unfamiliar > votes.weight / 2:
            return "unfamiliar"
        if votes.flagged < _ATTACKED_SHARE * votes.weight:
            return "clean"
        return "rejected" if votes.rejected > votes.flagged / 2 else "restored"


def frame_options(card: Card, options: ScreenOptions) -> ScreenOptions:
    """For a burst's frames. If the guard cannot give the default rate, it gives its lowest."""
    if not card.thresholds:
        return options
    least, asked = card.min_false_alarm(options.get("policy")), options.get("false_alarm")
    if asked is not None and not least <= _ATTACKED_SHARE * asked <= 0.5:
        raise InvalidInput(
            f"for bursts, this guard is calibrated for false_alarm {least / _ATTACKED_SHARE:g} "
            f"to 1; got {asked:g}"
        )
    return {**options, "false_alarm": max(_ATTACKED_SHARE * (asked or DEFAULT_FALSE_ALARM), least)}


def _typical(estimates: Sequence[Estimate]) -> Estimate:
    offsets, bandwidths, rates = zip(*estimates, strict=True)
    found = [rate for rate in rates if rate]
    rate = statistics.median_high(found) if 2 * len(found) >= len(rates) else None
    return Estimate(statistics.median(offsets), statistics.median(bandwidths), rate)
