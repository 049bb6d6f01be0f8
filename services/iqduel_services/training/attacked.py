"""The frames that a guard learns from: clean, harmlessly noisy, and attacked."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from iqduel.bursts.waterfall import Excerpt
from iqduel.frames import Array, rms, to_iq, unit_power
from iqduel.signals.baseband import Rng
from iqduel_services.attacks.perturber import Job, Perturber
from iqduel_services.attacks.table import make_attack
from iqduel_services.cpu import WORKERS
from iqduel_services.models.inference import FastClassifier
from iqduel_services.steps import finish
from iqduel_services.target import Ensemble, Target
from iqduel_services.training.fit import Run
from iqduel_services.training.sources import FrameSource

HARMLESS, GRADIENT, OPTIMIZATION = range(3)
_BLOCK_FRAMES = 128
_RETUNED_SHARE = 0.7
_RETUNED_PSR_DB = (-18, -8)
"""Weaker attacks seldom survive the front end."""


class Examples(NamedTuple):
    """In random order. Frames are float16 `[n, N, 2]` near unit power, to halve their memory."""

    clean: Array
    changed: Array
    classes: Array
    kinds: Array
    fooled: Array
    """The clean frame was classified rightly, and the changed one is not."""
    rms: Array
    """`[n, 1, 1]`: the clean frame's amplitude."""

    def only(self, rows: slice) -> "Examples":
        return Examples(*(column[rows] for column in self))


def make_examples(
    run: Run, classifier: FastClassifier, source: FrameSource, count: int
) -> Examples:
    if saved := run.restore("examples"):
        return Examples(*saved)
    target = Ensemble(classifier)

    def block(index: int) -> Examples:
        return _attack_block(run.rng("examples", index), target, source)

    indices = range(-(-count // _BLOCK_FRAMES))
    with ThreadPoolExecutor(WORKERS) as pool:
        blocks = list(
            run.progress.track(pool.map(block, indices), len(indices), description="attacks")
        )
    order = run.rng("shuffle").permutation(len(indices) * _BLOCK_FRAMES)
    examples = Examples(*(np.concatenate(parts)[order] for parts in zip(*blocks, strict=True)))
    run.save("examples", list(examples))
    return examples


def _choose_attack(rng: Rng) -> tuple[int, dict[str, Any], tuple[float, float]]:
    """A kind, its settings and a range of PSR.

    AWFGS-MIFGSM and C&W are left out on purpose: they test how the guard meets the unknown.
    """
    steps = int(rng.choice([3, 5, 10]))
    overshoot = float(rng.choice([0.005, 0.02, 0.02, 0.1]))
    choices: list[tuple[float, int, dict[str, Any], tuple[float, float]]] = [
        (0.10, HARMLESS, {"attack": "noise"}, (-25, -10)),
        (0.22, GRADIENT, {"attack": "fgsm"}, (-24, -6)),
        (0.14, GRADIENT, {"attack": "i-fgsm", "steps": steps}, (-26, -8)),
        (0.18, GRADIENT, {"attack": "pgd", "steps": steps}, (-26, -8)),
        (0.06, GRADIENT, {"attack": "mi-fgsm", "steps": 4}, (-24, -6)),
        (0.10, GRADIENT, {"attack": "pgd", "steps": 4, "norm": "l2"}, (-26, -8)),
        (
            0.20,
            OPTIMIZATION,
            {"attack": "deepfool", "steps": 12, "candidates": 3, "overshoot": overshoot},
            (-5, -5),
        ),
    ]
    return choices[rng.choice(len(choices), p=[choice[0] for choice in choices])][1:]


def retuned(rng: Rng, clean: Array, changed: Array) -> tuple[Array, Array]:
    """Most pairs as the front end gives them once the attack is on the air: never quite aligned."""
    pairs = np.stack([clean, changed], axis=1)
    for pair in pairs:
        if rng.random() < _RETUNED_SHARE:
            centre, rate, start = (
                rng.normal(0, 0.01),
                np.exp(rng.normal(0.04, 0.12)),
                rng.integers(4),
            )
            count = None if rng.random() < 0.75 else rng.integers(len(pair[0]) // 8, len(pair[0]))
            for frame in pair:
                frame[:] = np.resize(
                    Excerpt(frame, 0).retuned(centre, rate)[start:count], len(frame)
                )
    return pairs[:, 0], pairs[:, 1]


def _attack_block(rng: Rng, target: Target, source: FrameSource) -> Examples:
    samples, classes = source.draw(rng, _BLOCK_FRAMES)
    kind, options, psr_range = _choose_attack(rng)
    attack = Perturber(make_attack(seed=int(rng.integers(2**32)), **options), target)
    predicted = target.answer(samples)
    budgets = rng.uniform(*psr_range, len(samples))
    if is_retuned := bool(target.classifiers[0].card.lobe_share):
        budgets = np.maximum(budgets, rng.uniform(*_RETUNED_PSR_DB, len(samples)))
    outcomes = finish(attack.run(list(map(Job, samples, range(len(samples)), predicted, budgets))))
    changed = np.stack([outcome.samples for outcome in outcomes])
    if is_retuned:
        samples, changed = retuned(rng, samples, changed)
        predicted = target.answer(samples)
    fooled = (predicted == classes) & (target.answer(changed) != classes)
    clean, changed = (to_iq(unit_power(x)).astype(np.float16) for x in (samples, changed))
    amplitude = rms(samples)[..., None].astype(np.float32)
    return Examples(clean, changed, classes, np.full(len(samples), kind), fooled, amplitude)
