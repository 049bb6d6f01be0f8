"""Runs any attack on a batch of frames, from the caller's samples back to the caller's scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from iqduel.errors import InvalidInput, NotFound
from iqduel.frames import Array, from_iq, psr_db, rms, to_iq, unit_power
from iqduel_services.attacks import objectives
from iqduel_services.attacks.budget import add_within_budget, budget_psr_db, unit_power_radius
from iqduel_services.attacks.carlini_wagner import carlini_wagner
from iqduel_services.attacks.deepfool import deepfool
from iqduel_services.attacks.descent import descend, noise
from iqduel_services.attacks.features import FEATURE_LOSSES
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.settings import AWFGS, Settings
from iqduel_services.attacks.shaping import design_band
from iqduel_services.defences.screening import Options
from iqduel_services.models.model import Model
from iqduel_services.steps import Stepwise

_FRAMES_AT_ONCE = 64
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
    """What the first model, or its guard if that is the aim, makes of `samples`."""
    succeeded: bool


@dataclass(frozen=True)
class Attack:
    """An attack on `models` together, judged by the first. Equal attacks can share a batch."""

    models: tuple[Model, ...]
    settings: Settings
    sample_rate_hz: float | None = None

    def __post_init__(self) -> None:
        card, settings = self.models[0].card, self.settings
        for name, other in zip(settings.ensemble, self.models[1:], strict=False):
            if (other.card.classes, other.card.frame_length) != (card.classes, card.frame_length):
                raise InvalidInput(
                    f"{name} has other classes or another frame length than the model"
                )
        if settings.target is not None:
            self._class_index("target", settings.target)
        if settings.band_hz:
            design_band(settings.band_hz, card.frame_length, self.sample_rate_hz)
        if settings.over_the_air:
            settings.channel.draw(np.random.default_rng(0), 1, 8, self.sample_rate_hz)
        if settings.against_guard:
            if not card.thresholds:
                raise NotFound("against_guard needs a model that has a guard")
            objectives.guard_of(self.models[0]).check(Options(settings.false_alarm))

    @property
    def batch_frames(self) -> int:
        """The frames to run at once: this bounds memory, and keeps the work in cache."""
        return max(1, min(_FRAMES_AT_ONCE, _VIEWS_AT_ONCE // self.settings.views))

    def job(self, samples: Array, id: int, label: str = "", snr_db: float | None = None) -> Job:
        """Raises `InvalidInput` if this one frame cannot be attacked."""
        limit = self.settings.peak_limit
        if limit and (peak := np.abs(to_iq(samples)).max()) > np.float32(limit):
            raise InvalidInput(f"its own peak, {peak:g}, is over peak_limit {limit:g}")
        index = self._class_index("label", label) if label and not self.settings.target else -1
        return Job(samples, id, index, budget_psr_db(self.settings, samples, snr_db))

    def run(self, jobs: Sequence[Job]) -> Stepwise[list[Outcome]]:
        samples = np.stack([job.samples for job in jobs])
        budgets = np.array([job.psr_db for job in jobs])
        problem = self._problem(jobs, samples, budgets)
        sent, answers = samples.copy(), np.zeros(len(jobs), int)
        succeeded = np.zeros(len(jobs), bool)
        for attempt in self._attempts():
            rows = np.flatnonzero(~succeeded)
            if not rows.size:
                break
            delta = from_iq((yield from self._solve(problem.only(rows), *attempt)))
            delta = delta * rms(samples[rows]).astype(np.float32)
            sent[rows] = add_within_budget(samples[rows], delta, budgets[rows], self.settings)
            answers[rows] = self._answer(sent[rows])
            succeeded = ((answers == problem.classes) == problem.targeted) & (answers >= 0)
        labels = [self._labels[answer] for answer in answers]
        return list(map(Outcome, sent, psr_db(samples, sent).tolist(), labels, succeeded.tolist()))

    def _problem(self, jobs: Sequence[Job], samples: Array, budgets: Array) -> Problem:
        settings = self.settings
        classes = np.array([job.label for job in jobs])
        if settings.target is not None:
            classes[:] = self._class_index("target", settings.target)
        elif (unlabelled := classes < 0).any():
            classes[unlabelled] = self._logits(to_iq(samples[unlabelled])).argmax(1)
        return Problem(
            self.models,
            settings,
            self.sample_rate_hz,
            iq=to_iq(unit_power(samples)),
            classes=classes,
            radius=unit_power_radius(budgets, samples.shape[1], settings.norm),
            peak=np.minimum((settings.peak_limit or np.inf) / rms(samples), 1e9)[..., None],
            rms=rms(samples)[..., None].astype(np.float32),
            rngs=[np.random.default_rng([settings.seed, job.id]) for job in jobs],
        )

    def _attempts(self) -> Iterator[tuple[objectives.Objective, bool]]:
        """The objective of each try, and whether it starts at random."""
        settings = self.settings
        goals: list[objectives.Objective] = [objectives.misclassify]
        if settings.against_guard:
            goals = [objectives.mislead_restorer, objectives.evade_detector]
        elif settings.attack == AWFGS:
            goals = [FEATURE_LOSSES[settings.feature_loss]]
        for restart in range(settings.restarts):
            for goal in goals:
                yield goal, restart > 0 or settings.attack == "pgd"

    def _solve(
        self, problem: Problem, objective: objectives.Objective, random_start: bool
    ) -> Stepwise[Array]:
        match self.settings.attack:
            case "noise":
                return noise(problem)
            case "cw":
                return (yield from carlini_wagner(problem))
            case "deepfool":
                return (yield from deepfool(problem))
            case _:
                return (yield from descend(problem, objective, random_start=random_start))

    def _answer(self, samples: Array) -> Array:
        """The class that the victim gives each frame; -1 where its guard withholds one."""
        if not self.settings.against_guard:
            return self._logits(to_iq(samples)).argmax(1)
        options = Options(self.settings.false_alarm)
        screening = objectives.guard_of(self.models[0]).screen(samples, self._logits, options)
        return np.where(screening.rejected | screening.unfamiliar, -1, screening.classes)

    def _logits(self, iq: Array) -> Array:
        return np.asarray(self.models[0].logits(iq=iq))

    @cached_property
    def _labels(self) -> tuple[str, ...]:
        return (*self.models[0].card.classes, "")

    def _class_index(self, role: str, name: str) -> int:
        card = self.models[0].card
        if (own := card.class_named(name)) is None:
            known = ", ".join(card.classes)
            raise InvalidInput(f"{role} {name[:80]!r} is not one of the model's classes: {known}")
        return card.classes.index(own)
