"""One answer for each burst, from the answers for its frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from iqduel.bursts.front_end import Overrides, tuned_bursts
from iqduel.bursts.tune import Tuner
from iqduel.files.format import Copy
from iqduel.files.reading import open_recording
from iqduel.files.recording import Recording
from iqduel.frames import Array, join
from iqduel.results import Classified, Screened
from iqduel.rpc.duel import Duel

JUDGED_FRAMES = 256
_MIN_SURPLUS = 0.13
"""The share of a burst's frames that must be flagged, beyond the false-alarm rate.

Frames of one burst share a signal and a channel, so their false alarms come in clusters, and
the binomial bound alone would flag long clean bursts.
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
    """`unscreened` if the burst is shorter than a frame, or the model has no guard."""
    origin: str
    flagged_share: float | None
    tuner: Tuner = field(repr=False)

    def as_row(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in BURST_FIELDS}


BURST_FIELDS = [name for name in Burst.__annotations__ if name != "tuner"]


def judge_bursts(
    duel: Duel,
    recording: Recording | str | Path,
    model: str,
    overrides: Overrides | None = None,
    advance: Callable[[int], None] = lambda _samples: None,
    **screen: Any,
) -> Iterator[Burst]:
    """Finds, tunes and judges each burst. `screen` takes the options of `Duel.screen`."""
    if not isinstance(recording, Recording):
        recording = open_recording(recording)
    card, rate = duel.card(model), recording.sample_rate_hz

    def hz(cycles: float | None) -> float | None:
        return None if cycles is None or not rate else round(cycles * rate, 1)

    with recording.open() as file:
        for estimate, tuner in tuned_bursts(recording, card, overrides or Overrides(), advance):
            start, count = tuner.box.start, tuner.box.end - tuner.box.start
            answer: dict[str, Any] = {"frames": 0, "label": "", "confidence": None}
            answer |= {"verdict": "unscreened", "origin": "", "flagged_share": None}
            if pieces := tuner.pieces(JUDGED_FRAMES):
                samples = join(tuner.read(recording.layout, file, pieces)).samples
                if (heard := samples.any(axis=1)).any():
                    answer |= _judge(duel, samples[heard], model, bool(card.thresholds), screen)
            yield Burst(
                start,
                count,
                start / rate if rate else None,
                count / rate if rate else None,
                hz(estimate.offset),
                hz(estimate.bandwidth),
                hz(estimate.symbol_rate),
                round(1 / estimate.symbol_rate, 2) if estimate.symbol_rate else None,
                tuner=tuner,
                **answer,
            )


def repair(duel: Duel, burst: Burst, copy: Copy, model: str, **screen: Any) -> None:
    """Restores a flagged burst in `copy`, or takes a rejected one out. Other bands are kept."""
    if burst.verdict not in ("restored", "rejected"):
        return
    for piece in burst.tuner.pieces():
        samples = copy.layout.read(copy.file, piece.start, len(piece))
        frames = burst.tuner.down(samples, piece)
        kept = (
            0
            if burst.verdict == "rejected"
            else duel.screen(frames, model, strict=False, **screen).samples
        )
        copy.layout.write(copy.file, piece.start, samples + burst.tuner.up(kept - frames, piece))


def is_attacked(flagged: Array, false_alarm: float) -> bool:
    by_chance = scipy.stats.binom.sf(flagged.sum() - 1, len(flagged), false_alarm)
    return bool(by_chance <= false_alarm * 1.001 and flagged.mean() >= false_alarm + _MIN_SURPLUS)


def _judge(
    duel: Duel, samples: Array, model: str, guarded: bool, screen: dict[str, Any]
) -> dict[str, Any]:
    answer: dict[str, Any] = {"frames": len(samples)}
    if guarded:
        screened = duel.screen(samples, model, **screen)
        answer |= _verdict(screened, screen.get("false_alarm") or 0.05)
        if answer["verdict"] in ("rejected", "unfamiliar"):
            return answer
        if answer["verdict"] == "restored":
            samples = screened.samples[screened.verdicts != "rejected"]
    return answer | _label(duel.classify(samples, model))


def _verdict(screened: Screened, false_alarm: float) -> dict[str, Any]:
    flagged = screened.flagged
    verdict, origin = "clean", ""
    if np.mean(screened.verdicts == "unfamiliar") > 0.5:
        verdict = "unfamiliar"
    elif is_attacked(flagged, false_alarm):
        lost = np.mean(screened.verdicts[flagged] == "rejected")
        verdict = "rejected" if lost > 0.5 else "restored"
        origin = (
            "gradient"
            if np.mean(screened.origins[flagged] == "gradient") >= 0.5
            else "optimization"
        )
    return {"verdict": verdict, "origin": origin, "flagged_share": round(float(flagged.mean()), 3)}


def _label(classified: Classified) -> dict[str, Any]:
    # The floor keeps one odd frame, such as a preamble, from vetoing a class.
    best = np.log(classified.probabilities + 0.01).sum(axis=0).argmax()
    confidence = round(float(classified.probabilities[:, best].mean()), 3)
    return {"label": classified.classes[best], "confidence": confidence}
