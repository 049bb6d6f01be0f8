"""The model store: `ROOT/NAME/VERSION/`, as TensorFlow Serving lays it out."""

import hashlib
import re
import shutil
import time
from pathlib import Path

from filelock import FileLock

from iqduel.card import Card
from iqduel.errors import InvalidInput, NotFound
from iqduel_services.models.export import EXTRAS, export
from iqduel_services.models.folder import CARD_FILE, load_model, read_card
from iqduel_services.models.model import Model

BUNDLED = Path(__file__).parent / "bundled"
SERVED_VERSIONS = 2
SERVING_ROOT = "/models"
"""Where the generated config expects TensorFlow Serving to find the store."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_LISTING_LIFE_S = 0.05  # Every call asks, and listing a folder costs as much as a small call.
_CONFIG_FILE = "models.config"
_DIGEST_FILE = "bundled.sha256"


def bundled_names() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD_FILE}"))


def check_new_name(name: str) -> None:
    """Raises `InvalidInput` unless a user's own classifier may be called `name`."""
    _check_name(name)
    if name.lower() in bundled_names():
        raise InvalidInput(
            f"{name} is a bundled model, which upgrades replace; choose another name"
        )


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or name == _CONFIG_FILE:
        raise InvalidInput(
            f"{name!r} cannot name a model: use up to 64 letters, digits, dots, hyphens "
            "and underscores, starting with a letter or digit"
        )


class Store:
    """Safe across threads and processes. A version appears whole, and never changes."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._recent: dict[str, tuple[float, list[int]]] = {}

    def names(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("*/") if self._versions(path.name))

    def served_versions(self, name: str) -> list[int]:
        """The latest versions, newest first."""
        if not name:
            raise InvalidInput("the request names no model")
        expiry, versions = self._recent.get(name, (0.0, []))
        if time.monotonic() > expiry and (versions := self._versions(name)):
            self._recent[name] = time.monotonic() + _LISTING_LIFE_S, versions
        if versions:
            return versions[:SERVED_VERSIONS]
        raise NotFound(f"unknown model {name[:80]!r}; choose from {', '.join(self.names())}")

    def folder(self, name: str, version: int) -> Path:
        return self.root / name / str(version)

    def card(self, name: str, version: int) -> Card:
        return read_card(self.folder(name, version) / EXTRAS)

    def load(self, name: str, version: int) -> Model:
        return load_model(self.folder(name, version) / EXTRAS)

    def publish(self, name: str, model: Model) -> int:
        """Adds the next version of `name`, and returns its number."""
        _check_name(name)
        with self._lock():
            return self._publish(name, model)

    def install_bundled(self) -> None:
        """Adds each bundled model that the store lacks. A complete store is only read."""
        for name in bundled_names():
            digest = _digest(BUNDLED / name)
            if self._holds(name, digest):
                continue
            with self._lock():
                if not self._holds(name, digest):
                    self._publish(name, load_model(BUNDLED / name), digest)

    def _holds(self, name: str, digest: str) -> bool:
        """Whether the latest version that came from the package has this content."""
        marks = (self.folder(name, v) / EXTRAS / _DIGEST_FILE for v in self._versions(name))
        return next((mark.read_text() == digest for mark in marks if mark.exists()), False)

    def _publish(self, name: str, model: Model, digest: str = "") -> int:
        version = max(self._versions(name), default=0) + 1
        partial = self.root / ".partial"
        shutil.rmtree(partial, ignore_errors=True)
        export(name, model, partial)
        if digest:
            (partial / EXTRAS / _DIGEST_FILE).write_text(digest)
        (self.root / name).mkdir(exist_ok=True)
        partial.rename(self.folder(name, version))
        self._recent.pop(name, None)
        self._write_config()
        return version

    def _write_config(self) -> None:
        """TensorFlow Serving finds new versions itself, but new names only in this file."""
        entries = "".join(
            f'  config {{ name: "{name}" base_path: "{SERVING_ROOT}/{name}" '
            'model_platform: "tensorflow" '
            f"model_version_policy {{ latest {{ num_versions: {SERVED_VERSIONS} }} }} }}\n"
            for name in self.names()
        )
        partial = self.root / f".{_CONFIG_FILE}"
        partial.write_text(f"model_config_list {{\n{entries}}}\n")
        partial.replace(self.root / _CONFIG_FILE)

    def _versions(self, name: str) -> list[int]:
        folder = self.root / name
        if not _NAME.fullmatch(name) or not folder.is_dir():
            return []
        numbers = (int(path.name) for path in folder.iterdir() if path.name.isdecimal())
        return sorted(numbers, reverse=True)

    def _lock(self) -> FileLock:
        self.root.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / ".lock")


def _digest(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
