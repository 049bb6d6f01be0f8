"""The fast gradient sign method: one step, several steps, and several with momentum."""

from dataclasses import dataclass

import numpy as np

from iqduel.frames import Array
from iqduel_services.attacks.attack import AIM, RESTARTS, SHAPING, Attack
from iqduel_services.attacks.descent import IterativeAttack, Momentum, descend, margin_objective
from iqduel_services.attacks.problem import Problem
from iqduel_services.steps import Stepwise


class Fgsm(Attack):
    name = "fgsm"
    takes = AIM | RESTARTS | SHAPING

    def solve(self, problem: Problem) -> Stepwise[Array]:
        return descend(self, problem, margin_objective(problem), np.ones(1))


class IterativeFgsm(IterativeAttack):
    name = "i-fgsm"


@dataclass(frozen=True, kw_only=True)
class MomentumFgsm(IterativeAttack):
    name = "mi-fgsm"

    momentum: Momentum = 1.0
