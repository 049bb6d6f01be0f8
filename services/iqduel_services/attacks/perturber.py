"""Runs any attack on a batch of frames, from the caller's samples back to the caller's scale."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array, from_iq, psr_db, rms, to_iq, unit_power
from iqduel.link.analysis import analyse
from iqduel.link.constellations import constellation_named
from iqduel.link.cost import LinkCost
from iqduel_services.attacks.air import BehindChannel
from iqduel_services.attacks.attack import Attack
from iqduel_services.attacks.budget import add_within_budget, budget_psr_db, unit_power_radius
from iqduel_services.attacks.link_limits import solve_within_limits
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.shaping import stated_band
from iqduel_services.steps import Stepwise, finish
from iqduel_services.target import Goal, Target

_VIEWS_AT_ONCE = 192


class Job(NamedTuple):
    """One frame to attack."""

    samples: Array
    id: int
    """With the seed, this decides the frame's random draws."""
    label: int
    """Its class index, or -1 to take the model's own prediction."""
    psr_db: float


class Outcome(NamedTuple):
    samples: Array
    psr_db: float
    label: str
    """What the target makes of `samples`."""
    succeeded: bool
    link_cost: LinkCost | None


class Perturber:
    """One attack on one target. Making it raises `InvalidInput` if the two do not fit."""

    def __init__(self, attack: Attack, target: Target, sample_rate_hz: float | None = None) -> None:
        self._attack, self._sample_rate_hz = attack, sample_rate_hz
        self._card = card = target.classifiers[0].card
        for name, other in zip(attack.ensemble, target.classifiers[1:], strict=True):
            if (other.card.classes, other.card.frame_length) != (card.classes, card.frame_length):
                raise InvalidInput(
                    f"{name} has other classes or another frame length than the model"
                )
            other.card.check_sample_rate(sample_rate_hz)
        for role, named in (("target", attack.target), ("label", attack.label)):
            if named is not None:
                self._class_index(role, named)
        if attack.band_hz:
            stated_band(attack.band_hz, card.frame_length, sample_rate_hz)
        if attack.over_the_air:
            target = BehindChannel(target, attack.channel, attack.views, sample_rate_hz)
        self._target = target

    @property
    def batch_frames(self) -> int:
        """The frames to run at once: this bounds memory, and keeps the work in cache."""
        views, most = self._attack.views, self._attack.frames_at_once
        return most if views == 1 else max(1, min(most, _VIEWS_AT_ONCE // views))

    def job(self, samples: Array, id: int, label: str = "", snr_db: float | None = None) -> Job:
        """Raises `InvalidInput` if this one frame cannot be attacked."""
        limit = self._attack.peak_limit
        if limit and (peak := np.abs(to_iq(samples)).max()) > np.float32(limit):
            raise InvalidInput(f"its own peak, {peak:g}, is over peak_limit {limit:g}")
        label = self._attack.label or label
        is_known = self._card.class_named(label) or not self._attack.target
        index = self._class_index("label", label) if label and is_known else -1
        return Job(samples, id, index, budget_psr_db(self._attack, samples, snr_db))

    def run(self, jobs: Sequence[Job]) -> Stepwise[list[Outcome]]:
        samples = np.stack([job.samples for job in jobs])
        budgets = np.array([job.psr_db for job in jobs])
        problem = self._problem(jobs, samples, budgets)
        sent, answers = samples.copy(), np.zeros(len(jobs), int)
        succeeded = np.zeros(len(jobs), bool)
        for restart, route in product(
            range(self._attack.restarts), self._attack.routes(self._target)
        ):
            rows = np.flatnonzero(~succeeded)
            if not rows.size:
                break
            remaining = replace(problem.only(rows), target=route, is_restart=restart > 0)
            solve = (
                partial(solve_within_limits, self._attack) if problem.link else self._attack.solve
            )
            delta = from_iq((yield from solve(remaining))) * rms(samples[rows]).astype(np.float32)
            sent[rows] = add_within_budget(samples[rows], delta, budgets[rows], self._attack)
            answers[rows] = self._target.answer(sent[rows])
            succeeded = _is_success(problem.goal, answers)
        if not (self._attack.is_baseline or self._attack.over_the_air or succeeded.all()):
            # A frame goes back as it came if the attack has only brought it nearer the truth.
            rows, goal = np.flatnonzero(~succeeded), problem.goal.only(~succeeded)
            before = self._target.answer(samples[rows])
            is_revealed = (answers[rows] == goal.suspected) & (before != goal.suspected)
            is_revealed &= not goal.targeted
            rows, before = rows[is_revealed], before[is_revealed]
            sent[rows], answers[rows] = samples[rows], before
            succeeded = _is_success(problem.goal, answers)
        labels = np.array([*self._card.classes, ""])[answers].tolist()
        costs: Sequence[LinkCost | None] = [None] * len(jobs)
        if problem.link:
            costs = problem.link.costs((sent - samples) / rms(samples).astype(np.float32))
        spent = psr_db(samples, sent).tolist()
        return list(map(Outcome, sent, spent, labels, succeeded.tolist(), costs))

    def run_all(self, samples: Array, labels: Array | None = None) -> list[Outcome]:
        """Any number of frames, to the end, for callers that share their thread with no one."""
        names = [""] * len(samples) if labels is None else labels.tolist()
        jobs, size = list(map(self.job, samples, range(len(samples)), names)), self.batch_frames
        return [o for i in range(0, len(jobs), size) for o in finish(self.run(jobs[i : i + size]))]

    def _problem(self, jobs: Sequence[Job], samples: Array, budgets: Array) -> Problem:
        attack, classifiers = self._attack, self._target.classifiers
        classes = np.array([job.label for job in jobs])
        suspected, link, unit = classes.copy(), None, unit_power(samples)
        unlabelled = (classes < 0) & (attack.over_the_air or attack.target is None)
        if unlabelled.any():
            classes[unlabelled], suspected[unlabelled] = self._likely_classes(samples[unlabelled])
        if attack.over_the_air:
            names = [self._card.classes[index] for index in classes]
            link = analyse(unit, names, self._card.symbol_samples)
            own = {constellation_named(name): i for i, name in enumerate(self._card.classes)}
            for row in np.flatnonzero(unlabelled & (link.modulations != "")):  # Its symbols tell.
                if (index := own.get(constellation_named(link.modulations[row]))) is not None:
                    classes[row] = suspected[row] = index
        if attack.target is not None:
            classes[:] = suspected[:] = self._class_index("target", attack.target)
        amplitude = rms(samples)[..., None]
        matters = any(classifier.card.scale == "none" for classifier in classifiers)
        gain = amplitude.astype(np.float32) if matters else None
        return Problem(
            self._target,
            Goal(classes, attack.target is not None, gain, suspected),
            iq=to_iq(unit),
            radius=unit_power_radius(budgets, samples.shape[1], attack.norm),
            peak=np.minimum((attack.peak_limit or np.inf) / amplitude, 1e9),
            rngs=[np.random.default_rng([attack.seed, job.id]) for job in jobs],
            sample_rate_hz=self._sample_rate_hz,
            link=link,
        )

    def _likely_classes(self, samples: Array) -> tuple[Array, Array]:
        """An attack that only left the model's own answer would correct its mistakes."""
        classifier = self._target.classifiers[0]
        predicted = classifier.predict(samples)
        second = classifier.second_opinion(samples) if len(self._card.classes) > 2 else None
        return predicted, predicted if second is None else second

    def _class_index(self, role: str, name: str) -> int:
        if (own := self._card.class_named(name)) is None:
            known = ", ".join(self._card.classes)
            raise InvalidInput(f"{role} {name[:80]!r} is not one of the model's classes: {known}")
        return self._card.classes.index(own)


def _is_success(goal: Goal, answers: Array) -> Array:
    is_chosen = (answers == goal.classes) | (answers == goal.suspected)
    return np.asarray((is_chosen == goal.targeted) & (answers >= 0))
