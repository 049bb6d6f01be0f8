"""Projected gradient descent: several steps from a random start."""

import math
from dataclasses import dataclass
from typing import Annotated

from iqduel_services.attacks.descent import IterativeAttack, Objective
from iqduel_services.attacks.limits import Between, Without
from iqduel_services.attacks.problem import Problem


@dataclass(frozen=True, kw_only=True)
class Pgd(IterativeAttack):
    name = "pgd"
    reach = 2.5
    starts_at_random = True

    confidence: Annotated[
        float | None, Between(0, 1e9), Without("over_the_air", "against_guard")
    ] = None

    def objective(self, problem: Problem) -> Objective:
        objective = super().objective(problem)
        if self.confidence is None:
            return objective
        # The smooth margin is above the true one by less than this.
        excess = math.log(len(problem.target.classifiers[0].card.classes))
        return objective._replace(enough=self.confidence + excess)
