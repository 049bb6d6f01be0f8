"""iqduel through gRPC beside ART and Foolbox in process, on one network and equal settings.

Needs: pip install adversarial-robustness-toolbox==1.20.1 foolbox==3.3.4
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import iqduel
from common import SEED, parser, percent, side_by_side, table
from iqduel.cli.options import store_path
from iqduel.frames import Array, from_iq, psr_db, to_iq, unit_power

EPSILON = (0.1 / 2) ** 0.5  # PSR -10 dB on frames of unit power.
BOUNDS = (-8.0, 8.0)
Rival = Callable[[Array, Array], Array]


class Libraries:
    """A stored classifier, as ART and Foolbox take it."""

    def __init__(self, store: Path, model: str) -> None:
        # Foolbox calls this, and NumPy 2 removed it.
        vars(np)["find_common_type"] = lambda arrays, scalars: np.result_type(*arrays, *scalars)
        import foolbox
        import keras
        import tensorflow as tf
        from art.estimators.classification import TensorFlowV2Classifier

        from iqduel_services.models.folder import load_model
        from iqduel_services.models.store import Store

        network = load_model(Store(store).find(model).extras).classifier
        loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        self._classes, self._tensor = network.output.shape[1], tf.constant
        estimator = partial(
            TensorFlowV2Classifier, network, self._classes, network.input.shape[1:], loss
        )
        self.estimator = estimator(clip_values=BOUNDS)
        # ART's DeepFool multiplies each step by the width of the bounds, so it gets none.
        self.unbounded = estimator()
        self._compiled = foolbox.TensorFlowModel(tf.function(lambda iq: network(iq)), BOUNDS)  # noqa: PLW0108

    def art(self, attack: Any) -> Rival:
        return lambda iq, labels: attack.generate(
            iq, np.eye(self._classes, dtype=np.float32)[labels]
        )

    def foolbox(self, attack: Any, epsilon: float | None = None) -> Rival:
        return lambda iq, labels: attack(
            self._compiled, self._tensor(iq), self._tensor(labels), epsilons=epsilon
        )[1].numpy()


def rivals(theirs: Libraries) -> dict[str, dict[str, Rival]]:
    """By attack and library: a function from frames and class numbers to attacked frames."""
    import foolbox
    from art.attacks import evasion

    art, fool, estimator = theirs.art, theirs.foolbox, theirs.estimator
    quiet = {"batch_size": 256, "verbose": False}
    return {
        "fgsm": {
            "ART": art(evasion.FastGradientMethod(estimator, eps=EPSILON, batch_size=256)),
            "Foolbox": fool(foolbox.attacks.FGSM(), EPSILON),
        },
        "pgd": {
            "ART": art(
                evasion.ProjectedGradientDescent(
                    estimator,
                    eps=EPSILON,
                    eps_step=EPSILON / 4,
                    max_iter=10,
                    num_random_init=1,
                    **quiet,
                )
            ),
            "Foolbox": fool(foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=10), EPSILON),
        },
        "deepfool": {
            "ART": art(evasion.DeepFool(theirs.unbounded, max_iter=50, epsilon=0.02, **quiet)),
            "Foolbox": fool(foolbox.attacks.L2DeepFoolAttack(steps=50, overshoot=0.02)),
        },
        "cw": {
            "ART": art(
                evasion.CarliniL2Method(
                    estimator, binary_search_steps=5, max_iter=40, initial_const=1.0, **quiet
                )
            ),
            "Foolbox": fool(
                foolbox.attacks.L2CarliniWagnerAttack(5, 40, stepsize=0.002, initial_const=1.0)
            ),
        },
    }


def strength(
    duel: iqduel.Duel, model: str, theirs: Libraries, frames: iqduel.Frames, labels: Array
) -> str:
    rows = []
    for attack, libraries in rivals(theirs).items():
        count = 48 if attack in ("cw", "deepfool") else len(frames)
        some, cap = frames[:count], 20 if attack in ("cw", "deepfool") else -10
        results = [duel.perturb(some, model, attack=attack, psr_db=cap).samples]
        results += [from_iq(run(to_iq(some.samples), labels[:count])) for run in libraries.values()]
        cells = []
        for sent in results:
            fooled = duel.classify(sent, model).labels != some.labels
            used = np.median(psr_db(some.samples, sent)[fooled]) if fooled.any() else np.nan
            cells.append(f"{percent(fooled)}% at {used:.1f} dB")
        rows.append([attack, *cells])
    return table(["Success, and its median PSR", "iqduel", "ART", "Foolbox"], rows)


def speed(
    duel: iqduel.Duel, model: str, theirs: Libraries, frames: iqduel.Frames, labels: Array
) -> list[list[object]]:
    rows: list[list[object]] = []
    art, foolbox = rivals(theirs)["pgd"].values()
    for batch in (1, 32, 256):
        some = frames[:batch]
        ours = partial(duel.perturb, some, model, attack="pgd")
        peers = (partial(run, to_iq(some.samples), labels[:batch]) for run in (art, foolbox))
        full, stopping, *rates = side_by_side(batch, [ours, partial(ours, confidence=0), *peers])
        cells = [f"{rate:,.0f} ({full / rate:.1f}×)" for rate in rates]
        early = f"{stopping:,.0f} ({stopping / rates[1]:.1f}× Foolbox)"
        rows.append([model, batch, f"{full:,.0f}", *cells, early])
    return rows


def main() -> None:
    options = parser(__doc__)
    options.add_argument("part", choices=["strength", "speed"])
    given, rows = options.parse_args(), []
    with iqduel.local(given.store) as duel:
        for model in ("fixed-cnn", "hop-cldnn") if given.part == "speed" else ("hop-cldnn",):
            frames = iqduel.simulate(model.split("-")[0], 256, 10, SEED)
            frames = frames.with_samples(unit_power(frames.samples))
            labels = np.arange(len(frames)) % len(duel.card(model).classes)
            theirs = Libraries(store_path(given.store), model)
            if given.part == "strength":
                print(strength(duel, model, theirs, frames, labels))
            else:
                rows += speed(duel, model, theirs, frames, labels)
    if rows:
        early = "iqduel with `confidence=0`"
        print(table(["PGD, frames/s", "Batch", "iqduel", "ART", "Foolbox, compiled", early], rows))


if __name__ == "__main__":
    main()
