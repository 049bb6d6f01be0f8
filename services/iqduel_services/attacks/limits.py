"""What a caller may give for an option. These go in the `Annotated` type of an attack's field."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from iqduel.errors import InvalidInput


@dataclass(frozen=True)
class Between:
    low: float
    high: float

    def check(self, name: str, given: Mapping[str, Any]) -> None:
        if not self.low <= given[name] <= self.high:
            raise InvalidInput(
                f"{name} must be between {self.low:g} and {self.high:g}; got {given[name]:g}"
            )


class OneOf:
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def check(self, name: str, given: Mapping[str, Any]) -> None:
        if given[name] not in self.choices:
            raise InvalidInput(
                f"unknown {name} {given[name]!r}; choose from {', '.join(self.choices)}"
            )


@dataclass(frozen=True)
class Needs:
    other: str

    def check(self, name: str, given: Mapping[str, Any]) -> None:
        if self.other not in given:
            raise InvalidInput(f"{name} has no effect without {self.other}")


class Without:
    def __init__(self, *others: str) -> None:
        self.others = others

    def check(self, name: str, given: Mapping[str, Any]) -> None:
        if clash := given.keys() & self.others:
            raise InvalidInput(f"{name} cannot be combined with {min(clash)}")
