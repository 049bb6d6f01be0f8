"""Random perturbations that spend the whole budget, shaped as an attack's would be."""

from dataclasses import dataclass

import numpy as np

from iqduel.frames import Array
from iqduel_services.attacks.attack import SHAPING, Attack, Norm
from iqduel_services.attacks.problem import Problem
from iqduel_services.attacks.shaping import at_radius, design_shaping
from iqduel_services.steps import Stepwise


@dataclass(frozen=True, kw_only=True)
class Noise(Attack):
    name = "noise"
    takes = SHAPING
    is_baseline = True

    norm: Norm = "l2"

    def solve(self, problem: Problem) -> Stepwise[Array]:
        yield
        shape = problem.iq.shape[1:]
        draws = np.stack([rng.standard_normal(shape, np.float32) for rng in problem.rngs])
        if self.norm == "linf":
            return np.sign(draws) * problem.radius
        return at_radius(problem, draws, design_shaping(self, problem))
