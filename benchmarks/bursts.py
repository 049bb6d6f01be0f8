"""general-cnn and its guard on bursts: of real recordings, of GNU Radio, and of our simulator."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import iqduel
from common import SEED, parser, percent, table
from iqduel.bursts.judge import frame_options
from iqduel.bursts.recorded import DEFAULT_MODEL
from iqduel.files.writing import as_recording
from iqduel.frames import Array
from iqduel.signals.band import any_band
from iqduel.signals.general import CLASSES, UNKNOWN

PSR_DB = -10
ATTACKS: dict[str, dict[str, Any]] = {
    "noise": {"attack": "noise"},
    "awfgs-mifgsm": {},
    "pgd": {"attack": "pgd"},
    "pgd, aimed at the guard": {"attack": "pgd", "steps": 30, "against_guard": True},
}
FLAGGED = ("restored", "rejected")


class Capture:
    """`truth` gives the label that was sent at each position."""

    def __init__(
        self, samples: Array, rate_hz: float | None, truth: Sequence[tuple[int, str]]
    ) -> None:
        self.samples, self.rate_hz, self.truth = samples, rate_hz, truth

    def label_at(self, burst: iqduel.Burst) -> str:
        middle = burst.sample_start + burst.sample_count / 2
        return max((each for each in self.truth if each[0] <= middle), default=(0, ""))[1]

    def bursts(
        self, duel: iqduel.Duel, model: str, samples: Array | None = None
    ) -> list[iqduel.Burst]:
        samples = self.samples if samples is None else samples
        frames = iqduel.Frames(samples[None], sample_rate_hz=self.rate_hz)
        return list(iqduel.judge_bursts(duel, as_recording(frames), model))


def named(bursts: Iterable[iqduel.Burst]) -> str:
    """The label of most burst time. Carriers count only if there is nothing else."""
    times = Counter[str]()
    for burst in bursts:
        times[burst.label or burst.verdict] += burst.sample_count
    return max(times, key=lambda label: (label != "carrier", times[label]), default="none")


def share(bursts: Iterable[iqduel.Burst], *verdicts: str) -> str:
    return percent(np.array([burst.verdict in verdicts for burst in bursts]))


def unguarded_label(duel: iqduel.Duel, burst: iqduel.Burst, samples: Array) -> str:
    frames = [t.down(samples[t.box.start : t.box.end]) for t in burst.tuners]
    found = duel.classify(np.concatenate(frames), DEFAULT_MODEL)
    return found.classes[np.log(found.probabilities + 0.01).sum(axis=0).argmax()]


def attack_table(duel: iqduel.Duel, captures: Sequence[Capture]) -> str:
    """Each rightly named burst is tuned, attacked, put back, and then found and judged afresh."""
    victims = [
        [b for b in each.bursts(duel, DEFAULT_MODEL) if b.label == each.label_at(b)]
        for each in captures
    ]
    guard = frame_options(duel.card(DEFAULT_MODEL), {})
    rows = []
    for name, options in ATTACKS.items():
        outcomes, as_frames = [], []
        for capture, bursts in zip(captures, victims, strict=True):
            samples, tuners = capture.samples.copy(), [t for b in bursts for t in b.tuners]
            clean = [t.down(samples[t.box.start : t.box.end]) for t in tuners]
            if not clean:
                continue
            aimed: dict[str, Any] = {**guard} if "against_guard" in options else {}
            frames = np.concatenate(clean)
            sent = duel.perturb(frames, DEFAULT_MODEL, psr_db=PSR_DB, **options | aimed)
            as_frames += list(
                duel.screen(sent.samples, DEFAULT_MODEL, **guard).flagged[sent.succeeded]
            )
            changes = np.split(sent.samples - frames, np.cumsum(list(map(len, clean))))
            for tuner, change in zip(tuners, changes, strict=False):
                samples[tuner.box.start : tuner.box.end] += tuner.up(change)
            after = capture.bursts(duel, DEFAULT_MODEL, samples)
            for burst in bursts:
                found = max(after, key=lambda other: overlap(burst, other))
                fooled = unguarded_label(duel, found, samples) != burst.label
                is_wrong = found.label not in ("", burst.label)
                outcomes.append((fooled, found.verdict in FLAGGED, is_wrong))
        fooled, flagged, wrong = np.transpose(outcomes)
        figures = fooled, flagged[fooled], wrong, np.array(as_frames)
        rows.append([name, len(fooled), *map(percent, figures)])
    headings = "Successful", "Of those, flagged", "Accepted and wrong", "Frames flagged as sent"
    return table([f"At {PSR_DB} dB, %", "Bursts", *headings], rows)


def overlap(one: iqduel.Burst, other: iqduel.Burst) -> float:
    """In time, if `other` covers the centre of `one`."""
    if (
        abs(one.estimate.offset - other.estimate.offset)
        > other.estimate.bandwidth / 2 + one.estimate.bandwidth / 8
    ):
        return -np.inf
    end = min(each.sample_start + each.sample_count for each in (one, other))
    return end - max(one.sample_start, other.sample_start)


def real(duel: iqduel.Duel, folder: Path) -> None:
    """labels.json gives each file's `modulation`, and for a raw file perhaps `sample_rate_hz`."""
    rows, captures = [], []
    for name, facts in json.loads((folder / "labels.json").read_text()).items():
        recording = iqduel.open_recording(folder / name, sample_rate_hz=facts.get("sample_rate_hz"))
        bursts = list(iqduel.judge_bursts(duel, recording))
        counts = (sum(b.verdict in some for b in bursts) for some in (FLAGGED, ("unfamiliar",)))
        rows.append(
            [f"`{name.split('.')[0]}`", facts["modulation"], named(bursts), len(bursts), *counts]
        )
        with recording.open() as file:
            samples = recording.layout.read(file, 0, recording.sample_count)
        captures.append(Capture(samples, recording.sample_rate_hz, [(0, facts["modulation"])]))
    print(table(["Recording", "Sent", "Named", "Bursts", "Flagged", "Unfamiliar"], rows))
    print(attack_table(duel, captures))


def gnuradio(duel: iqduel.Duel, path: Path, model: str) -> None:
    found: dict[str, list[list[iqduel.Burst]]] = {}
    with np.load(path) as captures:
        for key, samples in captures.items():
            found.setdefault(key.split("|")[0], []).append(
                Capture(samples, 1e6, []).bursts(duel, model)
            )
    rows = []
    for label, answers in found.items():
        names, bursts = np.array(list(map(named, answers))), [b for each in answers for b in each]
        others = ", ".join(f"{n} {c}" for n, c in Counter(names[names != label]).most_common(2))
        rows.append(
            [
                label,
                percent(names == label),
                share(bursts, *FLAGGED),
                share(bursts, "unfamiliar"),
                others,
            ]
        )
    print(table(["%", "Named rightly", "Flagged", "Unfamiliar", "Taken for"], rows))


def simulated(duel: iqduel.Duel) -> None:
    rng = np.random.default_rng(SEED)

    def capture(labels: Sequence[str]) -> Capture:
        samples, sent = any_band(rng, labels, rng.uniform(10, 25, len(labels)))
        return Capture(samples, 1e6, [(burst.start, burst.label) for burst in sent])

    rows = []
    for name, labels, count in (
        ("15 classes", CLASSES, 200),
        ("no known class", [UNKNOWN] * 15, 20),
    ):
        captures = (capture(labels) for _ in range(count))
        found = [
            (b, each.label_at(b)) for each in captures for b in each.bursts(duel, DEFAULT_MODEL)
        ]
        for kind, some in (
            (name, found),
            ("- of one frame", [f for f in found if f[0].frames == 1]),
        ):
            right, bursts = np.array([b.label == sent for b, sent in some]), [b for b, _ in some]
            rows.append(
                [
                    kind,
                    len(some),
                    percent(right),
                    share(bursts, *FLAGGED),
                    share(bursts, "unfamiliar"),
                ]
            )
    print(table(["Clean, %", "Bursts", "Named rightly", "Flagged", "Unfamiliar"], rows))
    print(attack_table(duel, [capture(CLASSES) for _ in range(10)]))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--real", type=Path, help="a folder of recordings, with labels.json")
    options.add_argument("--gnuradio", type=Path, help="what gnuradio_bursts.py wrote")
    options.add_argument("--model", default=DEFAULT_MODEL, help="for --gnuradio")
    given = options.parse_args()
    with iqduel.local(given.store) as duel:
        if given.real:
            real(duel, given.real)
        elif given.gnuradio:
            gnuradio(duel, given.gnuradio, given.model)
        else:
            simulated(duel)


if __name__ == "__main__":
    main()
