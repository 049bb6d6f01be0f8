"""Both papers' experiments, through the services, with their figures beside ours in brackets."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import iqduel
from common import SEED, parser, percent, right, table
from iqduel.frames import unit_power
from iqduel.signals.fixed import CLASSES
from iqduel.signals.simulate import SNR_GRID_DB

Tables = Iterator[tuple[str, str]]
PRINTED: dict[str, Any] = {
    "neighbours": 30,
    "neighbourhood": 11,
    "momentum": 0.7,
    "step_size": 0.1,
    "feature_loss": "norm",
}
HOP_ATTACKS: dict[str, dict[str, Any]] = {
    **{name: {"attack": name} for name in ("noise", "fgsm", "i-fgsm", "mi-fgsm", "pgd")},
    "awfgs, as printed": PRINTED,
    "awfgs, our defaults": {},
}
# Clean, then each attack from fgsm on.
PAPER_ACCURACY = {
    "hop-resnet": (82.1, 39.8, 34.4, 33.6, 28.7, 23.7),
    "hop-cldnn": (84.2, 42.7, 31.6, 34.7, 26.5, 27.8),
    "hop-lstm": (77.2, 35.3, 28.6, 29.2, 28.2, 28.3),
}
PAPER_MINUTES = {
    "hop-resnet": (1.21, 2.79, 2.85, 3.19, 15.26),
    "hop-cldnn": (1.05, 7.13, 7.35, 8.08, 9.23),
    "hop-lstm": (0.91, 7.31, 7.47, 7.44, 48.09),
}
PAPER_DROP = {
    "fgsm": (31, 13),
    "i-fgsm": (31, 13),
    "mi-fgsm": (31, 13),
    "pgd": (36, None),
    "awfgs, as printed": (51, 37),
}
# Our settings; the paper's three errors over the clean frames', detection, and accuracy restored.
DEFENCE: dict[str, tuple[dict[str, Any], tuple[float | None, ...]]] = {
    "noise, ε 0.15": ({"attack": "noise", "norm": "linf", "epsilon": 0.15}, (None,) * 5),
    "fgsm, ε 0.15": ({"attack": "fgsm", "epsilon": 0.15}, (0.68, 0.57, 0.70, 80.4, None)),
    "bim, ε 0.15": ({"attack": "bim", "epsilon": 0.15}, (0.84, 0.76, 0.85, 65.1, None)),
    "pgd, ε 0.15": ({"attack": "pgd", "epsilon": 0.15}, (0.80, 0.71, 0.81, 73.0, None)),
    "fgsm, ε 0.2": ({"attack": "fgsm", "epsilon": 0.2}, (None, None, None, 91.5, None)),
    "bim, ε 0.2": ({"attack": "bim", "epsilon": 0.2}, (None, None, None, 71.0, None)),
    "pgd, ε 0.2": ({"attack": "pgd", "epsilon": 0.2}, (None, None, None, 81.0, None)),
    "cw": ({"attack": "cw", "steps": 20, "search_steps": 4}, (1.0, 1.05, 1.0, 99.1, 60.1)),
    "deepfool": ({"attack": "deepfool", "overshoot": 0.005}, (0.98, 1.0, 0.98, 99.9, 36.3)),
}
PAPER_THRESHOLDS = {
    0.7064: (90.4, 85.0, 68.7),
    0.3845: (80.4, 73.0, 47.1),
    0.1773: (55.7, 44.1, 17.3),
    0.0727: (34.5, 21.9, 7.0),
}


def beside(ours: str, theirs: float | None) -> str:
    return ours if theirs is None else f"{ours} [{theirs:g}]"


def attack_paper(duel: iqduel.Duel) -> Tables:
    mixed, accuracy, times = iqduel.simulate("hop", 240, SNR_GRID_DB, SEED), [], []
    for model, theirs in PAPER_ACCURACY.items():
        left, took = [percent(right(duel, mixed, model))], []
        for options in HOP_ATTACKS.values():
            duel.perturb(mixed[:1], model, **options)
            started = time.perf_counter()
            left.append(percent(~duel.perturb(mixed, model, psr_db=-10, **options).succeeded))
            took.append(f"{1000 * (time.perf_counter() - started) / len(mixed):.1f}")
        accuracy.append([model, *map(beside, left, (theirs[0], None, *theirs[1:], None))])
        times.append([model, *map(beside, took[1:], (*PAPER_MINUTES[model], None))])
    yield "time", table(["ms a frame [minutes in all]", *list(HOP_ATTACKS)[1:]], times)
    yield "accuracy", table(["Accuracy, %", "clean", *HOP_ATTACKS], accuracy)

    frames, rows = iqduel.simulate("hop", 160, 10, SEED), []
    for name, options in HOP_ATTACKS.items():
        sent, row = duel.perturb(frames, "hop-cldnn", psr_db=-5, **options), [name]
        for target, drop in zip(
            ("hop-resnet", "hop-lstm"), PAPER_DROP.get(name, (None, None)), strict=True
        ):
            after = right(duel, sent.frames, target)
            row += [
                beside(f"{100 * (right(duel, frames, target).mean() - after.mean()):.0f}", drop),
                percent(~after[sent.succeeded]),
            ]
        rows.append(row)
    yield (
        "black-box",
        table(
            ["Attack", "ResNet: points lost", "mobility, %", "LSTM: points lost", "mobility, %"],
            rows,
        ),
    )

    for name, key, values in (
        ("β", "neighbourhood", (0, 1, 2, 5, 11, 15)),
        ("N", "neighbours", (1, 3, 8, 30)),
    ):
        rows = []
        for label in ("as printed", "our defaults"):
            base = HOP_ATTACKS[f"awfgs, {label}"]
            results = (
                duel.perturb(frames[:80], "hop-cldnn", **{**base, key: value}) for value in values
            )
            rows.append([label, *(percent(~result.succeeded) for result in results)])
        yield key, table([f"Accuracy, %, by {name}", *values], rows)


def defence_paper(duel: iqduel.Duel, frames: iqduel.Frames) -> Tables:
    def screen(samples: Any, **options: Any) -> iqduel.Screened:
        return duel.screen(samples, "deepconvnet", **{"policy": "paper", **options})

    def errors(samples: Any, norm: str = "linf") -> Any:
        return screen(samples, norm=norm).scores["reconstruction_error"]

    sent = {
        name: duel.perturb(frames[:400], "deepconvnet", **options)
        for name, (options, _) in DEFENCE.items()
    }
    rows = []
    for name, (_, theirs) in DEFENCE.items():
        ratios = (
            errors(sent[name].samples, n).mean() / errors(frames[:400], n).mean()
            for n in ("l1", "l2", "linf")
        )
        rows += (
            [[name, *map(beside, (f"{r:.2f}" for r in ratios), theirs)]]
            if "0.2" not in name
            else []
        )
    yield "errors", table(["Error over the clean frames'", "L1", "L2", "L∞"], rows)

    attacked = [errors(sent[name].samples) for name in ("fgsm, ε 0.15", "pgd, ε 0.15", "cw")]
    rows = [
        [
            f"{100 * rate:.1f}",
            *map(
                beside,
                (percent(e > np.quantile(errors(frames), 1 - rate)) for e in attacked),
                theirs,
            ),
        ]
        for rate, theirs in PAPER_THRESHOLDS.items()
    ]
    yield "thresholds", table(["Clean frames flagged, %", "fgsm", "pgd", "cw"], rows)

    detection, restoration = [], []
    everything = {"clean": (frames, (None, None, None, 38.5, 85.6))} | {
        n: (sent[n].frames, DEFENCE[n][1]) for n in sent
    }
    for name, (signal, theirs) in everything.items():
        loose, usual, learned = (
            screen(signal, false_alarm=0.38),
            screen(signal),
            screen(signal, policy="learned"),
        )
        detection.append(
            [
                name,
                beside(percent(loose.flagged), theirs[3]),
                percent(usual.flagged),
                percent(learned.flagged),
            ]
        )
        after = [percent(screened.labels == signal.labels) for screened in (loose, usual, learned)]
        restoration.append(
            [
                name,
                percent(right(duel, signal, "deepconvnet")),
                beside(after[0], theirs[4]),
                *after[1:],
            ]
        )
    policies = ["paper, at 0.38", "paper, at 0.05", "learned, at 0.05"]
    yield "detection", table(["Flagged, %", *policies], detection)
    yield "restoration", table(["Accuracy, %", "no guard", *policies], restoration)

    aimed = duel.perturb(
        frames[:50], "deepconvnet", attack="pgd", against_guard=True, norm="linf", epsilon=0.15
    )
    yield (
        "aimed",
        table(
            ["Aimed at the learned guard", "Accepted and wrong, %"],
            [["pgd, ε 0.15", percent(aimed.succeeded)]],
        ),
    )


def run_command(store: Path, command: str, frames: iqduel.Frames, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        iqduel.write(path := Path(folder, "frames.npz"), frames)
        arguments = [command, "deepconvnet", f"--data={path}", f"--store={store}", *options]
        subprocess.run([sys.executable, "-m", "iqduel", *arguments], check=True)


def train_deepconvnet(data: Path | None, store: Path) -> iqduel.Frames:
    """Returns unit-power test frames from 0 dB up, which training and calibration never saw."""
    frames = (
        iqduel.read(data)
        if data
        else iqduel.simulate("fixed", 220_000, SNR_GRID_DB, SEED, CLASSES[:-1])
    )
    order = np.random.default_rng(SEED).permutation(len(frames))
    unseen, training = frames[order[: len(order) // 10]], frames[np.sort(order[len(order) // 10 :])]
    assert unseen.snr_db is not None
    unseen = unseen[unseen.snr_db >= 0]
    test, calibration = unseen[::2], unseen[1::2]
    if not (store / "deepconvnet/1").exists():
        recipe = "--architecture=deepconvnet", "--epochs=3", "--guard-steps=1000"
        run_command(store, "train", training, *recipe)
    if not (store / "deepconvnet/2").exists():
        run_command(store, "calibrate", calibration)
    return test.with_samples(unit_power(test.samples))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--data", type=Path, help="RML2016.10a, for the defence paper")
    options.add_argument("--update", type=Path, help="a page whose marked tables to replace")
    given = options.parse_args()
    store = given.store or Path("build/papers", given.data.stem if given.data else "simulated")
    test = train_deepconvnet(given.data, store)
    with iqduel.local(store) as duel:
        for tables in (attack_paper(duel), defence_paper(duel, test)):
            for name, text in tables:
                print(text, flush=True)
                if given.update:
                    page = given.update.read_text(encoding="utf-8")
                    marker = f"<!-- {name} -->\n"
                    given.update.write_text(
                        re.sub(rf"{marker}(\|.*\n)*", marker + text, page), encoding="utf-8"
                    )


if __name__ == "__main__":
    main()
