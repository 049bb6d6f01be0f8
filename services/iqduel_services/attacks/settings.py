"""An attack's settings: each attack's defaults, and the limits on what a caller may ask."""

from dataclasses import dataclass
from typing import Any

from iqduel.errors import InvalidInput
from iqduel.signals.channel import Band, Channel
from iqduel_services.defences.thresholds import DEFAULT_FALSE_ALARM

AWFGS = "awfgs-mifgsm"
MAX_PASSES = 100_000
"""Gradient passes that one frame may ask for: steps, restarts, views and models multiplied."""


@dataclass(frozen=True)
class Settings:
    """Made by `resolve`. docs/attacks.md describes every field."""

    attack: str
    psr_db: float | None = None
    pnr_db: float | None = None
    epsilon: float | None = None
    snr_db: float | None = None
    noise_free: bool = False
    norm: str = "linf"
    seed: int = 0
    target: str | None = None
    ensemble: tuple[str, ...] = ()

    steps: int = 10
    step_size: float = 1.0
    momentum: float = 0.0
    restarts: int = 1

    neighbours: int = 8
    neighbourhood: float = 2.0
    feature_loss: str = "importance"
    p_norm: float = 2.0
    whitening_taps: int = 3
    whitening_step: float = 0.001

    confidence: float = 0.0
    search_steps: int = 5
    overshoot: float = 0.02
    candidates: int = 10

    over_the_air: bool = False
    channel: Channel = Channel()  # noqa: RUF009 - It is frozen.
    channel_draws: int = 4
    link_protection_db: float = 13.5
    band_hz: Band | None = None
    peak_limit: float | None = None

    against_guard: bool = False
    false_alarm: float = DEFAULT_FALSE_ALARM

    @property
    def views(self) -> int:
        """Copies of a frame that go through each network in one step."""
        if self.attack == AWFGS:
            return self.neighbours
        if self.attack == "deepfool":
            return self.candidates - 1
        return self.channel_draws if self.over_the_air else 1

    @property
    def passes(self) -> int:
        """The most gradient passes that one frame can take."""
        rounds = self.search_steps if self.attack == "cw" else self.restarts
        networks = 6 if self.against_guard else 1 + len(self.ensemble)
        return self.steps * rounds * self.views * networks


_COMMON = {"psr_db", "pnr_db", "epsilon", "snr_db", "noise_free", "norm", "seed", "peak_limit"}
_AIR = {"channel", "channel_draws", "link_protection_db"}
_SHAPED = _COMMON | _AIR | {"over_the_air", "band_hz"}
_ONE_STEP = _SHAPED | {"restarts", "ensemble", "target"}
_ITERATIVE = _ONE_STEP | {"steps", "step_size", "momentum", "against_guard", "false_alarm"}
_FEATURES = {
    "neighbours",
    "neighbourhood",
    "feature_loss",
    "p_norm",
    "whitening_taps",
    "whitening_step",
}

# For each attack: the options that it takes, and its defaults where they are not `Settings`'.
_ATTACKS: dict[str, tuple[set[str], dict[str, Any]]] = {
    AWFGS: (
        _ITERATIVE - {"target", "against_guard", "false_alarm", "channel_draws"} | _FEATURES,
        {"momentum": 0.9},
    ),
    "fgsm": (_ONE_STEP, {"steps": 1}),
    "i-fgsm": (_ITERATIVE, {}),
    "mi-fgsm": (_ITERATIVE, {"momentum": 1.0}),
    "pgd": (_ITERATIVE, {}),
    "cw": (
        _COMMON | {"steps", "search_steps", "confidence", "target", "ensemble"},
        {"norm": "l2", "steps": 40},
    ),
    "deepfool": (_COMMON | {"steps", "overshoot", "candidates"}, {"norm": "l2", "steps": 50}),
    "noise": (_SHAPED, {"norm": "l2", "steps": 1}),
}
# How many budget radii all the steps together cover by default.
_REACH = {AWFGS: 6.0, "pgd": 2.5}

_RANGES = {
    "psr_db": (-80, 40), "pnr_db": (-120, 120), "epsilon": (1e-30, 1e30), "snr_db": (-100, 200),
    "seed": (0, 2**63 - 1), "steps": (1, 1000), "step_size": (1e-6, 2), "momentum": (0, 1),
    "restarts": (1, 20), "neighbours": (1, 100), "neighbourhood": (0, 100), "p_norm": (1, 16),
    "whitening_taps": (0, 16), "whitening_step": (0, 1), "confidence": (0, 1e9),
    "search_steps": (1, 20), "overshoot": (0, 10), "candidates": (2, 32), "channel_draws": (1, 32),
    "link_protection_db": (0, 100), "peak_limit": (1e-30, 1e30),
}  # fmt: skip
_CHOICES = {"norm": ("linf", "l2"), "feature_loss": ("importance", "distance", "norm")}


def resolve(attack: str = "", **given: Any) -> Settings:
    """Checks what a caller gave, and fills in the rest. Nothing given is silently ignored."""
    given = {name: value for name, value in given.items() if value is not False}
    attack = {"": "pgd" if "against_guard" in given else AWFGS, "bim": "i-fgsm"}.get(attack, attack)
    if attack not in _ATTACKS:
        raise InvalidInput(f"unknown attack {attack!r}; choose from {', '.join(_ATTACKS)}")
    options, defaults = _ATTACKS[attack]
    if unused := given.keys() - options:
        raise InvalidInput(f"{attack} does not take {', '.join(sorted(unused))}")
    _check_values(given)
    _check_combination(given)

    values = dict(defaults)
    reach = _REACH.get(attack, 1.0)
    if given.keys() & {"over_the_air", "band_hz", "against_guard"}:
        values["norm"] = "l2"
    if "steps" in options and "over_the_air" in given:
        values |= {"steps": 20, "neighbours": 4, "neighbourhood": 0.0, "momentum": 0.5}
        reach = 6.0
    if "against_guard" in given:
        values |= {"steps": 100, "momentum": 0.7}
    if not given.keys() & {"pnr_db", "epsilon"}:
        values["psr_db"] = -10.0
    values |= given
    steps = values.get("steps", Settings.steps)
    values.setdefault("step_size", 1.0 if "against_guard" in given else min(1.0, reach / steps))

    settings = Settings(attack, **values)
    if settings.norm != "l2" and (
        attack in ("cw", "deepfool") or settings.band_hz or settings.over_the_air
    ):
        raise InvalidInput("cw, deepfool, over_the_air and band_hz work in the l2 norm only")
    if settings.passes > MAX_PASSES:
        raise InvalidInput(
            f"these settings take {settings.passes:,} gradient passes a frame; "
            f"the limit is {MAX_PASSES:,}"
        )
    return settings


def _check_values(given: dict[str, Any]) -> None:
    for name, value in given.items():
        if name in _RANGES and not _RANGES[name][0] <= value <= _RANGES[name][1]:
            low, high = _RANGES[name]
            raise InvalidInput(f"{name} must be between {low:g} and {high:g}; got {value:g}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise InvalidInput(f"unknown {name} {value!r}; choose from {', '.join(_CHOICES[name])}")
    if len(given.get("ensemble", ())) > 7:
        raise InvalidInput("an ensemble adds at most 7 models")


def _check_combination(given: dict[str, Any]) -> None:
    if len(budgets := sorted(given.keys() & {"psr_db", "pnr_db", "epsilon"})) > 1:
        raise InvalidInput(f"give one budget, not {' and '.join(budgets)}")
    needs = dict.fromkeys(_AIR, "over_the_air")
    needs |= {"false_alarm": "against_guard", "snr_db": "pnr_db", "noise_free": "pnr_db"}
    for name, needed in needs.items():
        if name in given and needed not in given:
            raise InvalidInput(f"{name} has no effect without {needed}")
    if "against_guard" in given and (clash := given.keys() & {"ensemble", "over_the_air"}):
        raise InvalidInput(f"against_guard cannot be combined with {clash.pop()}")
