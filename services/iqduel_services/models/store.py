"""The model store as its readers see it: `ROOT/NAME/VERSION/`, TensorFlow Serving's layout."""

import os
import re
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from iqduel.errors import NotFound
from iqduel.model_names import how_to_serve, split_model_name
from iqduel_services.models.version import GENERATORS, GeneratorVersion, Version

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
SERVED_VERSIONS = 2
LISTING_LIFE_S = 0.05  # Every call asks, and listing a folder costs as much as a small call.
_NUMBER = re.compile(r"[1-9][0-9]{0,14}")
_RETRY_LOADING_S = 60.0


class Listing(NamedTuple):
    """A model's version folders."""

    numbers: list[int]
    """Highest first."""
    withheld: set[int]
    """Rolled back, or waiting for the user to switch to them. The rest are served newest first."""


class Store:
    """Safe across threads and processes. A version appears whole, and never changes.

    `on_damage` hears once of each folder that is passed over, and why.
    """

    def __init__(
        self,
        root: Path,
        on_damage: Callable[[Path, str], None] = lambda _folder, _why: None,
        kind: type[Version] = Version,
    ) -> None:
        self.root, self.kind = root, kind
        self._on_damage = on_damage
        self._versions: dict[Path, Version] = {}
        self._failed_loads: dict[Version, tuple[float, str]] = {}
        self._recent: dict[str, tuple[float, list[Version]]] = {}

    @cached_property
    def generators(self) -> "Store":
        """A store within this one, which TensorFlow Serving never sees."""
        return Store(self.root / f".{GENERATORS}", self._on_damage, GeneratorVersion)

    def holding(self, name: str) -> "Store":
        """Its generators, if `name` is one of them, and otherwise itself."""
        is_generator = self.generators.listing(name).numbers and not self.listing(name).numbers
        return self.generators if is_generator else self

    def folder_names(self) -> list[str]:
        return sorted(name for name in _entries(self.root) if self.listing(name).numbers)

    def names(self) -> list[str]:
        """Of the models that have a version to serve."""
        return [name for name in self.folder_names() if self.served(name)]

    def listing(self, name: str) -> Listing:
        entries = _entries(self.root / name) if NAME.fullmatch(name) else set()
        numbers = sorted(
            (int(entry) for entry in entries if _NUMBER.fullmatch(entry)), reverse=True
        )
        return Listing(numbers, {n for n in numbers if self.mark(name, n).name in entries})

    def mark(self, name: str, number: int) -> Path:
        """The empty file that withholds a version."""
        return self.root / name / f"{number}.withheld"

    def version(self, name: str, number: int) -> Version:
        found = self.kind.at(self.root / name / str(number))
        if found != self._versions.get(found.folder):
            self._versions[found.folder] = found
            if found.damage:
                self._on_damage(found.folder, found.damage)
        return self._versions[found.folder]

    def versions(self, name: str) -> list[Version]:
        """All of them, highest first."""
        return [self.version(name, number) for number in self.listing(name).numbers]

    def damage(self, version: Version) -> str:
        expiry, why = self._failed_loads.get(version, (0.0, ""))
        return version.damage or (why if time.monotonic() < expiry else "")

    def report_failed_load(self, version: Version, why: str) -> None:
        """This process passes over `version` for a while."""
        self._failed_loads[version] = time.monotonic() + _RETRY_LOADING_S, why
        self._recent.pop(version.name, None)
        self._on_damage(version.folder, why)

    def served(self, name: str, *, fresh: bool = True) -> list[Version]:
        """The current version, then the one before it. Empty if there is none."""
        expiry, served = self._recent.get(name, (0.0, []))
        if fresh or time.monotonic() > expiry:
            expiry, served, listing = time.monotonic() + LISTING_LIFE_S, [], self.listing(name)
            for number in listing.numbers:
                if number not in listing.withheld and len(served) < SERVED_VERSIONS:
                    served += [] if self.damage(found := self.version(name, number)) else [found]
            if served or name in self._recent:
                self._recent[name] = expiry, served
        return served

    def matching(self, model: str) -> list[Version]:
        """The served versions that `NAME` or `NAME@VERSION` allows, the current one first."""
        name, number = split_model_name(model)
        for fresh in (False, True):
            if found := [v for v in self.served(name, fresh=fresh) if number in (None, v.number)]:
                return found
        version = self.find(model)
        raise NotFound(f"{version} is not being served; {how_to_serve(name, version.number)}")

    def find(self, model: str) -> Version:
        """The current version of `NAME`, or `NAME@VERSION` whether or not it is served."""
        name, number = split_model_name(model)
        if number is None and (served := self.served(name)):
            return served[0]
        version = self.existing(name, number)[0]
        if why := self.damage(version):
            raise NotFound(f"{version} is damaged: {why}")
        return version

    def existing(self, name: str, number: int | None) -> list[Version]:
        """All of a model's versions or one of them, damaged or not."""
        if not (versions := [v for v in self.versions(name) if not v.is_foreign]):
            choices = ", ".join(self.names())
            raise NotFound(f"unknown {self.kind.NOUN} {name[:80]!r}; choose from {choices}")
        if found := [version for version in versions if number in (None, version.number)]:
            return found
        numbers = ", ".join(str(version.number) for version in reversed(versions))
        raise NotFound(f"{name} has no version {number}; it has {numbers}")


def _entries(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return set()
