"""What an attacker with a copy of the guard achieves, and checks that our attack is strong."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import iqduel
from common import SEED, parser, percent, right, table, test_frames
from iqduel.evaluation.figures import STYLE
from iqduel.frames import Array, rms, unit_power
from iqduel.signals.baseband import white_noise

BUDGETS_DB = (-30, -25, -20, -15, -10)
CHECKED_DB = -20
SEARCH_ROUNDS = 300


class Victims:
    """Frames from 0 dB up that the model classifies rightly."""

    def __init__(self, duel: iqduel.Duel, model: str, frames: iqduel.Frames, count: int) -> None:
        self._duel, self._model = duel, model
        eligible = np.flatnonzero((np.asarray(frames.snr_db) >= 0) & right(duel, frames, model))
        self.frames = frames[np.random.default_rng(SEED).permutation(eligible)[:count]]

    def attacked(self, psr_db: float, on: str = "", **options: Any) -> iqduel.Perturbed:
        return self._duel.perturb(self.frames, on or self._model, psr_db=psr_db, **options)

    def get_through(self, samples: Array) -> Array:
        labels = self._duel.screen(samples, self._model).labels
        return (labels != "") & (labels != self.frames.labels)

    def curves(self) -> dict[str, list[Array]]:
        """With the guard, a frame gets the worst of every attack at this budget or less."""
        found: dict[str, list[Array]] = {
            "with the guard": [],
            "no guard": [],
            "noise, no guard": [],
        }
        broken = np.zeros(len(self.frames), bool)
        for psr_db in BUDGETS_DB:
            bare = self.attacked(psr_db, attack="auto")
            aimed = (self.attacked(psr_db, attack=a, against_guard=True) for a in ("auto", "pgd"))
            others = (self.attacked(psr_db, attack=a) for a in ("pgd", "awfgs-mifgsm"))
            for sent in (bare, *aimed, *others):
                broken = broken | self.get_through(sent.samples)
            noise = self.attacked(psr_db, attack="noise").succeeded
            for curve, hits in zip(found.values(), (broken, bare.succeeded, noise), strict=True):
                curve.append(hits)
        return found

    def random_search(self, psr_db: float) -> Array:
        """Sees only the guard's answers, and keeps each random change that lowers its support."""
        clean, rng = self.frames.samples, np.random.default_rng(SEED)
        radius, rows = rms(clean) * 10 ** (psr_db / 20), np.arange(len(clean))
        own = [
            self._duel.card(self._model).classes.index(n) for n in np.asarray(self.frames.labels)
        ]
        delta, best = white_noise(rng, clean.shape), np.full(len(clean), -np.inf)
        broken = np.zeros(len(clean), bool)
        for _ in range(SEARCH_ROUNDS):
            trial = unit_power(delta + 0.3 * white_noise(rng, clean.shape))
            sent = clean + radius * trial
            screened = self._duel.screen(sent, self._model)
            logits = self._duel.classify(sent, self._model).logits
            lead = np.sort(logits, axis=1)[:, -2:].sum(axis=1) - 2 * logits[rows, own]
            merit = np.minimum(lead, -screened.scores["suspicion"])
            broken |= (screened.labels != "") & (screened.labels != self.frames.labels)
            delta[merit > best], best = trial[merit > best], np.maximum(merit, best)
        return broken

    def checks(self, second: str) -> dict[str, str]:
        def aimed(psr_db: float = CHECKED_DB, **options: Any) -> str:
            sent = self.attacked(psr_db, against_guard=True, **options)
            return percent(self.get_through(sent.samples))

        return {
            f"`auto` at {CHECKED_DB} dB": aimed(),
            "- with four times the steps": aimed(steps=240),
            "- with four tries": aimed(restarts=4),
            "`pgd`, 100 steps": aimed(attack="pgd"),
            "`pgd` on a second guard": aimed(attack="pgd", on=second) if second else "",
            f"Random search, {SEARCH_ROUNDS} rounds": percent(self.random_search(CHECKED_DB)),
            "`auto` at 0 dB": aimed(0),
        }


def draw(curves: dict[str, dict[str, list[Array]]], path: Path) -> None:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(3 * len(curves), 3.2), layout="constrained")
        panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
        looks = ("#0072B2", "o-"), ("#D55E00", "s-"), ("#666666", "x--")
        for axes, (model, own) in zip(panels, curves.items(), strict=True):
            for (name, hits), (colour, line) in zip(own.items(), looks, strict=True):
                axes.plot(BUDGETS_DB, 100 * np.mean(hits, axis=1), line, color=colour, label=name)
            axes.set(title=model, xlabel="Budget, PSR (dB)", ylim=(-3, 103), xticks=BUDGETS_DB)
            axes.grid(color="#e4e4e4")
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].set_ylabel("Accepted and wrong (%)")
        figure.legend(
            *panels[0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=3,
            frameon=False,
        )
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    options = parser(__doc__)
    options.add_argument("part", choices=["curve", "checks"])
    options.add_argument("models", nargs="+", help="bundled names, or NAME=FILE for test frames")
    options.add_argument("--second", nargs="*", default=[], help="another guarded model for each")
    options.add_argument("--frames", type=int, default=300)
    options.add_argument("--figure", type=Path)
    given = options.parse_args()
    with iqduel.local(given.store) as duel:
        victims = {m: Victims(duel, m, f, given.frames) for m, f in map(test_frames, given.models)}
        if given.part == "checks":
            seconds = [*given.second, *[""] * len(victims)]
            columns = [each.checks(s) for each, s in zip(victims.values(), seconds, strict=False)]
            rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
            print(table(["Accepted and wrong, %", *victims], rows))
            return
        curves = {model: each.curves() for model, each in victims.items()}
    rows = [
        [f"{m}, {name}", *map(percent, hits)] for m in curves for name, hits in curves[m].items()
    ]
    print(table(["Accepted and wrong, %", *(f"{psr_db} dB" for psr_db in BUDGETS_DB)], rows))
    if given.figure:
        draw(curves, given.figure)


if __name__ == "__main__":
    main()
