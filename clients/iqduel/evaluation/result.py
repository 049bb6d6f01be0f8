"""What an evaluation found, as Python gives it."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from iqduel.errors import InvalidInput

FORMAT_VERSION = 1


class Interval(NamedTuple):
    """A figure, and its 95% interval."""

    value: float
    low: float
    high: float


class Difference(NamedTuple):
    """Between two models' breaking PSRs, on the frames that both get right."""

    stronger: str
    weaker: str
    db: Interval
    beyond_chance: bool


@dataclass(frozen=True)
class Evaluation:
    """Of one model or, if several were compared, of the first.

    Attributes:
        breaking: the median of the smallest PSR, in dB, at which `auto` breaks a frame. None if too
            few frames were right, or the results were written before iqduel measured it.
        guarded_breaking: the same behind its guard, if it has one.
        worst_case_accuracy: the share of frames that survive every attack at the stated budget.
        others: the models that it was compared with.
        results: all that results.json holds.
    """

    model: str
    version: int
    clean_accuracy: Interval
    worst_case_accuracy: Interval
    breaking: Interval | None
    guarded_breaking: Interval | None
    warnings: tuple[str, ...]
    others: tuple[Evaluation, ...]
    differences: tuple[Difference, ...]
    results: dict[str, Any] = field(repr=False)

    @property
    def breaking_psr_db(self) -> float | None:
        return self.breaking.value if self.breaking else None

    @property
    def ranking(self) -> list[Evaluation]:
        """This model and the others, the hardest to break first."""
        return sorted([self, *self.others], key=lambda x: -x.breaking.value if x.breaking else 1e9)

    @classmethod
    def of(cls, results: dict[str, Any]) -> Evaluation:
        def interval(found: dict[str, Any], key: str) -> Interval:
            return Interval(found[key], found["low"], found["high"])

        medians = (results.get("breaking", {}).get(key, {}) for key in ("bare", "guarded"))
        bare, guarded = (
            None if x.get("median") is None else interval(x, "median") for x in medians
        )
        return cls(
            results["model"]["name"],
            results["model"]["version"],
            interval(results["clean"]["accuracy"], "rate"),
            interval(results["digital"]["worst_case"]["accuracy"], "rate"),
            bare,
            guarded,
            tuple(results["warnings"]),
            tuple(map(cls.of, results.get("others", ()))),
            tuple(
                Difference(
                    x["stronger"], x["weaker"], interval(x, "difference_db"), x["beyond_chance"]
                )
                for x in results.get("differences", ())
            ),
            results,
        )

    @classmethod
    def read(cls, path: str | Path) -> Evaluation:
        """From a results.json that any version of iqduel wrote, or from its folder."""
        path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
        try:
            results = json.loads(path.read_bytes())
            if results["format_version"] != FORMAT_VERSION:
                raise InvalidInput(f"{path} has format {results['format_version']}; upgrade iqduel")
            return cls.of(results)
        except OSError as error:
            raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise InvalidInput(f"{path} is not the results of an evaluation") from None
