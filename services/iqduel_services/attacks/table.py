"""Every attack, by name."""

from typing import Any

from iqduel.errors import InvalidInput
from iqduel_services.attacks import (
    auto,
    awfgs,
    carlini_wagner,
    deepfool,
    fgsm,
    noise,
    pgd,
)
from iqduel_services.attacks.attack import Attack

_TABLE: tuple[type[Attack], ...] = (
    awfgs.AwfgsMifgsm,
    auto.Auto,
    fgsm.Fgsm,
    fgsm.IterativeFgsm,
    fgsm.MomentumFgsm,
    pgd.Pgd,
    carlini_wagner.CarliniWagner,
    deepfool.DeepFool,
    noise.Noise,
)
ATTACKS = {attack.name: attack for attack in _TABLE}
_OTHER_NAMES = {"bim": "i-fgsm"}


def make_attack(attack: str = "", **options: Any) -> Attack:
    given = {name: value for name, value in options.items() if value is not False}
    name = _OTHER_NAMES.get(attack, attack) or (
        "auto" if "against_guard" in given else "awfgs-mifgsm"
    )
    if name not in ATTACKS:
        raise InvalidInput(f"unknown attack {name!r}; choose from {', '.join(ATTACKS)}")
    return ATTACKS[name].from_options(given)
