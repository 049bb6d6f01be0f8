"""`auto` through gRPC beside the strongest L2 attacks of Foolbox and ART, which run in process.

Needs: pip install adversarial-robustness-toolbox==1.20.1 foolbox==3.3.4
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

import iqduel
from common import SEED, parser, percent, table, test_frames
from iqduel.cli.options import store_path
from iqduel.frames import Array, from_iq, psr_db, to_iq, unit_power
from rivals import Libraries

STEPS = (10, 30, 100, 300)


def timed(call: Callable[[], Array]) -> tuple[Array, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def compare(
    duel: iqduel.Duel, model: str, frames: iqduel.Frames, theirs: Libraries, budget_db: float
) -> list[list[str]]:
    import foolbox
    from art.attacks.evasion import AutoProjectedGradientDescent

    iq, radius = to_iq(frames.samples), (frames.frame_length * 10 ** (budget_db / 10)) ** 0.5
    classes = np.array([duel.card(model).classes.index(name) for name in np.asarray(frames.labels)])

    def apgd(steps: int) -> AutoProjectedGradientDescent:
        return AutoProjectedGradientDescent(
            theirs.estimator,
            2,
            radius,
            radius / 2,
            steps,
            nb_random_init=1,
            batch_size=len(iq),
            verbose=False,
        )

    def survive(sent: Array) -> Array:
        over_budget = psr_db(frames.samples, sent) > budget_db + 1e-3
        heard = np.where(over_budget[:, None], frames.samples, sent)
        return duel.classify(heard, model).labels == frames.labels

    ours = partial(duel.perturb, model=model, attack="auto", psr_db=budget_db)
    ours(frames[:8])
    sent, our_seconds = timed(lambda: ours(frames).samples)
    rows, combined = (
        [[f"{model}: `auto`", percent(survive(sent)), f"{our_seconds:.1f}"]],
        survive(frames.samples),
    )
    for name, make in {
        "Foolbox FMN": lambda steps: theirs.foolbox(
            foolbox.attacks.L2FMNAttack(steps=steps), radius
        ),
        "Foolbox DDN": lambda steps: theirs.foolbox(
            foolbox.attacks.DDNAttack(init_epsilon=radius, steps=steps), radius
        ),
        "ART APGD": lambda steps: theirs.art(apgd(steps)),
    }.items():
        make(2)(iq, classes)  # type: ignore[no-untyped-call]
        accuracies, times = [], []
        for steps in STEPS:
            found, seconds = timed(partial(make(steps), iq, classes))  # type: ignore[no-untyped-call]
            combined &= (left := survive(from_iq(found)))
            accuracies.append(percent(left))
            times.append(f"{seconds:.1f}")
        rows.append([f"- {name}", ", ".join(accuracies), ", ".join(times)])
    return [*rows, ["- all of those, frame by frame", percent(combined), ""]]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("models", nargs="+", help="bundled names, or NAME=FILE for test frames")
    options.add_argument("--psr-db", type=float, default=-23)
    given, rows = options.parse_args(), []
    with iqduel.local(given.store) as duel:
        for model, frames in map(test_frames, given.models):
            strong = np.flatnonzero(np.asarray(frames.snr_db) >= 0)
            some = frames[np.random.default_rng(SEED).permutation(strong)[:256]]
            theirs = Libraries(store_path(given.store), model)
            rows += compare(
                duel, model, some.with_samples(unit_power(some.samples)), theirs, given.psr_db
            )
    print(table([f"At {', '.join(map(str, STEPS))} steps", "Accuracy left, %", "Seconds"], rows))


if __name__ == "__main__":
    main()
