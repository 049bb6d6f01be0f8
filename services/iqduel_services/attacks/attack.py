"""What every attack is: a name, its settings, and a stepwise solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Self

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel.link.cost import DEFAULT_MAX_LINK_LOSS_DB, DEFAULT_MAX_PEAK_GROWTH_DB
from iqduel.signals.channel import Band, Channel
from iqduel_services.attacks.limits import Between, Needs, OneOf, Without
from iqduel_services.attacks.problem import Problem
from iqduel_services.steps import Stepwise
from iqduel_services.target import Target

MAX_PASSES = 100_000
"""Gradient passes that one frame may ask for: steps, restarts, views and models multiplied."""
_MAX_ENSEMBLE = 7
_GUARD_PASSES = 6

# The shared options that an attack may name in `takes`.
AIM = frozenset({"target", "ensemble"})
RESTARTS = frozenset({"restarts"})
_LINK = {"link_protection_db", "max_link_loss_db", "max_peak_growth_db", "whole_band"}
SHAPING = frozenset({"over_the_air", "channel", "channel_draws", "band_hz", *_LINK})
GUARD = frozenset({"against_guard", "false_alarm", "policy"})

Norm = Annotated[str, OneOf("linf", "l2")]
AirLimit = Annotated[float, Between(0.01, math.inf), Needs("over_the_air")]
Steps = Annotated[int, Between(1, 1000)]


@dataclass(frozen=True, kw_only=True)
class Attack(ABC):
    """A subclass's fields are its own options, each with a field of that name in the proto.

    The proto says what each option means. Make an attack with `from_options`, which checks them.
    """

    name: ClassVar[str]
    takes: ClassVar[frozenset[str]] = frozenset()
    l2_only: ClassVar[bool] = False
    is_baseline: ClassVar[bool] = False
    """Its result is returned as it falls, even where that helps the classifier."""
    frames_at_once: ClassVar[int] = 64

    psr_db: Annotated[float | None, Between(-80, 40)] = None
    pnr_db: Annotated[float | None, Between(-120, 120)] = None
    epsilon: Annotated[float | None, Between(1e-30, 1e30)] = None
    snr_db: Annotated[float | None, Between(-100, 200), Needs("pnr_db")] = None
    noise_free: Annotated[bool, Needs("pnr_db")] = False
    norm: Norm = "linf"
    seed: Annotated[int, Between(0, 2**63 - 1)] = 0
    peak_limit: Annotated[float | None, Between(1e-30, 1e30)] = None

    label: str | None = None
    target: str | None = None
    ensemble: tuple[str, ...] = ()
    restarts: Annotated[int, Between(1, 20)] = 1
    over_the_air: bool = False
    channel: Annotated[Channel, Needs("over_the_air")] = Channel()  # noqa: RUF009 - It is frozen.
    channel_draws: Annotated[int, Between(1, 32), Needs("over_the_air")] = 4
    link_protection_db: Annotated[float, Between(0, 100), Needs("over_the_air")] = 13.5
    max_link_loss_db: AirLimit = DEFAULT_MAX_LINK_LOSS_DB
    max_peak_growth_db: AirLimit = DEFAULT_MAX_PEAK_GROWTH_DB
    whole_band: Annotated[bool, Needs("over_the_air")] = False
    band_hz: Band | None = None
    against_guard: Annotated[bool, Without("ensemble", "over_the_air")] = False
    false_alarm: Annotated[float | None, Needs("against_guard")] = None
    policy: Annotated[str | None, Needs("against_guard")] = None

    @abstractmethod
    def solve(self, problem: Problem) -> Stepwise[Array]:
        """The perturbations `[n, N, 2]`. The budget and success are checked again afterwards."""

    def routes(self, target: Target) -> Sequence[Target]:
        """What `solve` is given in turn, each time with the frames that have not succeeded yet."""
        return target.routes()

    @property
    def rounds(self) -> int:
        """The most steps that one try takes."""
        return 1

    @property
    def views(self) -> int:
        """Copies of a frame that go through each network in one step."""
        return self.channel_draws if self.over_the_air else 1

    @property
    def passes(self) -> int:
        """The most gradient passes that one frame can take."""
        networks = _GUARD_PASSES if self.against_guard else 1 + len(self.ensemble)
        return self.rounds * self.restarts * self.views * networks

    @classmethod
    def options(cls) -> set[str]:
        return {f.name for f in fields(cls)} - ((AIM | RESTARTS | SHAPING | GUARD) - cls.takes)

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those that depend on what else was given."""
        values: dict[str, Any] = {}
        if cls.l2_only or given.keys() & {"over_the_air", "band_hz", "against_guard"}:
            values["norm"] = "l2"
        if not given.keys() & {"pnr_db", "epsilon"}:
            values["psr_db"] = -10.0
        return values

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> Self:
        """Checks what a caller gave, and fills in the rest. Nothing given is silently ignored."""
        if unused := given.keys() - cls.options():
            raise InvalidInput(f"{cls.name} does not take {', '.join(sorted(unused))}")
        for field in fields(cls):
            for limit in getattr(field.type, "__metadata__", ()) if field.name in given else ():
                limit.check(field.name, given)
        if len(budgets := sorted(given.keys() & {"psr_db", "pnr_db", "epsilon"})) > 1:
            raise InvalidInput(f"give one budget, not {' and '.join(budgets)}")
        if given.keys() >= {"band_hz", "whole_band"}:
            raise InvalidInput("give band_hz or whole_band, not both")
        if given.keys() >= {"label", "target"}:
            raise InvalidInput("give a label to leave or a target to reach, not both")
        return cls(**{**cls.defaults(given), **given})

    def __post_init__(self) -> None:
        if len(self.ensemble) > _MAX_ENSEMBLE:
            raise InvalidInput(f"an ensemble adds at most {_MAX_ENSEMBLE} models")
        if self.norm != "l2" and (self.l2_only or self.band_hz or self.over_the_air):
            what = self.name if self.l2_only else "band_hz" if self.band_hz else "over_the_air"
            raise InvalidInput(f"{what} works in the l2 norm only")
        if self.passes > MAX_PASSES:
            raise InvalidInput(
                f"these settings take {self.passes:,} gradient passes a frame; "
                f"the limit is {MAX_PASSES:,}"
            )
