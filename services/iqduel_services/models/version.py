"""One numbered folder of the store, read without TensorFlow."""

import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from iqduel.card import Card
from iqduel.errors import Error
from iqduel.generator_card import GeneratorCard

BUNDLED = Path(__file__).parent / "bundled"
EXTRAS = "assets.extra"
"""TensorFlow Serving ignores all in this folder but the warm-up requests."""
CARD_FILE = "card.json"
CLASSIFIER_FILE = "classifier.keras"
NETWORK_FILE = "generator.keras"
ORIGIN_FILE = "origin.txt"
DIGEST_FILE = "bundled.sha256"
GENERATORS = "generators"
"""Their folder among the bundled models. In a store it is hidden, so no model's name is taken."""


def bundled_names(package: Path = BUNDLED) -> list[str]:
    return sorted(card.parent.name for card in package.glob(f"*/{CARD_FILE}"))


@dataclass(frozen=True)
class Version:
    """Two are equal only if they are the same files, so this can key what was loaded from them."""

    NOUN: ClassVar[str] = "model"
    NEEDED: ClassVar[tuple[str, ...]] = (
        "saved_model.pb",
        "variables/variables.index",
        f"{EXTRAS}/{CARD_FILE}",
        f"{EXTRAS}/{CLASSIFIER_FILE}",
    )

    folder: Path
    stamp: tuple[tuple[int, int] | None, ...]
    """The size and time of each needed file, or None where it is missing."""

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(folder, tuple(_stamp(folder / file) for file in cls.NEEDED))

    def __str__(self) -> str:
        return f"{self.name}@{self.number}"

    @property
    def name(self) -> str:
        return self.folder.parent.name

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def extras(self) -> Path:
        return self.folder / EXTRAS

    @property
    def is_foreign(self) -> bool:
        """Whether the folder shows no sign of having been written by iqduel."""
        return not any(self.stamp[-2:])

    @property
    def published_s(self) -> int:
        """Since the Unix epoch."""
        return max((stamp[1] for stamp in self.stamp if stamp), default=0) // 10**9

    @cached_property
    def card(self) -> Card:
        return Card.from_json((self.extras / CARD_FILE).read_bytes())

    @cached_property
    def damage(self) -> str:
        """Why it cannot be served, as far as that shows without loading it. Empty if it can."""
        for file, stamp in zip(self.NEEDED, self.stamp, strict=True):
            if not (stamp and stamp[0]):
                return f"{file} is missing or empty"
        try:
            if lack := self._lack():
                return f"{CARD_FILE} has {lack}"
        except (Error, OSError, ValueError, KeyError, TypeError) as error:
            return f"{CARD_FILE} cannot be read: {error}"
        cut = (path for path in self.extras.rglob("*.keras") if not zipfile.is_zipfile(path))
        return next((f"{path.name} is truncated" for path in cut), "")

    @cached_property
    def bundled_digest(self) -> str:
        """Empty unless this version came from the package."""
        return self._text(DIGEST_FILE)

    @cached_property
    def stated_origin(self) -> str:
        return self._text(ORIGIN_FILE)

    def is_unchanged(self) -> bool:
        return self == self.at(self.folder)

    def _lack(self) -> str:
        is_whole = self.card.classes and self.card.frame_length > 0
        return "" if is_whole else "no classes or no frame length"

    def _text(self, file: str) -> str:
        try:
            return (self.extras / file).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""


class GeneratorVersion(Version):
    NOUN = "generator"
    NEEDED = (f"{EXTRAS}/{CARD_FILE}", f"{EXTRAS}/{NETWORK_FILE}")

    def _lack(self) -> str:
        return "" if generator_card(self).settings else "no settings"


def generator_card(version: Version) -> GeneratorCard:
    return GeneratorCard.from_json((version.extras / CARD_FILE).read_bytes())


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
