"""The guard's false alarms, detection, and restoration, under attacks that do not know it."""

from typing import Any

import numpy as np
import scipy

import iqduel
from common import SEED, parser, percent, right, table, test_frames
from iqduel.frames import Array

AVERAGED = [(a, psr) for a in ("fgsm", "bim", "pgd") for psr in (-20, -10)] + [
    ("cw", -10),
    ("deepfool", -10),
]
AWFGS = ("awfgs-mifgsm", -10)


def filtered(frames: iqduel.Frames) -> iqduel.Frames:
    """Through an anti-alias filter that passes 85% of the band."""
    taps = scipy.signal.firwin(31, 0.85)[None]
    return frames.with_samples(scipy.signal.oaconvolve(frames.samples, taps, "same", axes=1))


def measure(duel: iqduel.Duel, model: str, frames: iqduel.Frames) -> dict[str, str]:
    assert frames.snr_db is not None
    strong, correct = frames.snr_db >= 0, right(duel, frames, model)
    clean = duel.screen(frames, model)
    found = {
        "False alarms": percent(clean.flagged),
        "- at the worst SNR": max(
            (percent(clean.flagged[frames.snr_db == s]) for s in np.unique(frames.snr_db)),
            key=float,
        ),
        "- with `false_alarm=0.01`": percent(duel.screen(frames, model, false_alarm=0.01).flagged),
        "- behind a receiver's filter, with `unfamiliar`": percent(
            duel.screen(filtered(frames), model).verdicts != "clean"
        ),
        "- paper policy": percent(duel.screen(frames, model, policy="paper").flagged),
        "Clean accuracy, without and with the guard": ", ".join(
            percent(hits[strong]) for hits in (correct, clean.labels == frames.labels)
        ),
    }
    victims = frames[
        np.random.default_rng(SEED).permutation(np.flatnonzero(strong & correct))[:400]
    ]
    noisy = duel.perturb(victims, model, attack="noise", psr_db=-15).frames
    found["Noise at -15 dB: flagged"] = percent(duel.screen(noisy, model).flagged)

    sent = {
        key: duel.perturb(victims, model, attack=key[0], psr_db=key[1])
        for key in (*AVERAGED, AWFGS)
    }
    seen = {key: duel.screen(made.samples, model) for key, made in sent.items()}

    def mean_flagged(from_snr_db: float = 0, **options: Any) -> str:
        flags = (
            duel.screen(sent[key].samples, model, **options).flagged[
                sent[key].succeeded & (np.asarray(victims.snr_db) >= from_snr_db)
            ]
            for key in AVERAGED
        )
        return percent(np.array([flagged.mean() for flagged in flags]))

    found["Successful attacks flagged, mean of eight"] = mean_flagged()
    found["- at an SNR of 10 dB or more"] = mean_flagged(from_snr_db=10)
    found["- with `false_alarm=0.01` "] = mean_flagged(false_alarm=0.01)
    found["- paper policy "] = mean_flagged(policy="paper")
    for key in (("pgd", -20), ("pgd", -10), ("deepfool", -10), ("cw", -10), AWFGS):
        figures = (
            sent[key].succeeded,
            seen[key].flagged[sent[key].succeeded],
            seen[key].labels == victims.labels,
        )
        found[f"{key[0]} at {key[1]} dB: succeeds, flagged, accuracy after"] = ", ".join(
            map(percent, figures)
        )

    heard = filtered(sent["pgd", -10].frames)
    fooled = ~right(duel, heard, model)
    found["pgd at -10 dB behind the filter: succeeds, flagged"] = ", ".join(
        map(percent, (fooled, duel.screen(heard, model).flagged[fooled]))
    )

    def pooled(hits: Any, among: Any) -> Array:
        return np.concatenate([hits(key)[among(key) & sent[key].succeeded] for key in seen])

    origin = {key: "optimization" if key[0] in ("cw", "deepfool") else "gradient" for key in seen}
    found["Origin right"] = percent(
        pooled(lambda k: seen[k].origins == origin[k], lambda k: seen[k].flagged)
    )
    for verdict in ("restored", "rejected"):
        guesses = pooled(
            lambda k: seen[k].best_guesses == victims.labels,
            lambda k, v=verdict: seen[k].verdicts == v,
        )
        found[f"Best guess right, if {verdict}"] = percent(guesses)
    return found


def main() -> None:
    options = parser(__doc__)
    options.add_argument("models", nargs="+", help="bundled names, or NAME=FILE for test frames")
    given, columns = options.parse_args(), {}
    with iqduel.local(given.store) as duel:
        for model, frames in map(test_frames, given.models):
            columns[model] = measure(duel, model, frames)
    names = next(iter(columns.values()))
    print(
        table(
            ["%", *columns],
            ([name.strip(), *(c[name] for c in columns.values())] for name in names),
        )
    )


if __name__ == "__main__":
    main()
