"""Projected gradient descent: several steps from a random start."""

from iqduel_services.attacks.descent import IterativeAttack


class Pgd(IterativeAttack):
    name = "pgd"
    reach = 2.5
    starts_at_random = True
