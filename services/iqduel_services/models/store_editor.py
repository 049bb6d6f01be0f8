"""Every change to the model store. None needs TensorFlow, and each holds the store's lock."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from iqduel.errors import Error, InvalidInput, NotFound
from iqduel_services.models.store import LISTING_LIFE_S, NAME, Store
from iqduel_services.models.version import Version

SERVING_ROOT = "/models"
"""Where the generated config expects TensorFlow Serving to find the store."""
_CONFIG_FILE = "models.config"
_FULL_BYTES = 1 << 16


def check_name(name: str) -> None:
    if not NAME.fullmatch(name) or name == _CONFIG_FILE:
        raise InvalidInput(
            f"{name!r} cannot name a model: use up to 64 letters, digits, dots, hyphens "
            "and underscores, starting with a letter or digit"
        )


class StoreEditor:
    """When a change returns, every call that starts afterwards sees it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = FileLock(store.root / ".lock")
        self._scratch = store.root / ".partial"
        self._issued = store.root / ".issued"
        """A file for each name, holding its highest number. It outlives the model's folder."""

    def add(
        self,
        name: str,
        write: Callable[[Path], None],
        *,
        withheld: bool = False,
        still_current: Version | None = None,
    ) -> Version:
        """Has `write` fill a folder, which becomes the next version of `name`.

        Work that builds on a version gives the one that was current when it began.
        """
        check_name(name)
        with self.changing():
            if still_current and self.store.served(name)[:1] != [still_current]:
                raise Error(
                    f"{still_current} was replaced or removed while this command ran, "
                    "so nothing was published; run it again"
                )
            self._fill(write)
            number = self._highest(name) + 1
            _write(self._issued / name, str(number))
            (self.store.root / name).mkdir(exist_ok=True)
            if withheld:
                self.store.mark(name, number).touch()
            self._scratch.rename(self.store.root / name / str(number))
            return self.store.version(name, number)

    def _fill(self, write: Callable[[Path], None]) -> None:
        try:
            write(self._scratch)
        except Exception as error:  # TensorFlow and HDF5 each have their own for a full disk.
            is_full = shutil.disk_usage(self.store.root).free < _FULL_BYTES
            shutil.rmtree(self._scratch, ignore_errors=True)
            if is_full or "No space left" in str(error):
                raise Error(
                    f"the disk is full, so nothing was added to {self.store.root}"
                ) from None
            raise

    def roll_back(self, name: str, to: int | None = None) -> Version:
        """Makes version `to` current or, by default, the one served before the current one."""
        with self.changing():
            chosen = self.store.find(f"{name}@{to}") if to else self._previous(name)
            # In this order, readers meet only the old current version or the new one.
            self.store.mark(name, chosen.number).unlink(missing_ok=True)
            for number in reversed(self.store.listing(name).numbers):
                if number > chosen.number:
                    self.store.mark(name, number).touch()
            return chosen

    def remove(self, versions: list[Version]) -> None:
        """Deletes these versions of one model. If only withheld ones remain, one is served."""
        name, folder = versions[0].name, versions[0].folder.parent
        with self.changing():
            for version in sorted(versions, key=lambda version: version.number):
                if digest := version.bundled_digest:
                    self.declined(name, digest).touch()
                with suppress(FileNotFoundError):
                    version.folder.rename(self._scratch)  # So that it goes whole.
                    shutil.rmtree(self._scratch)
                self.store.mark(name, version.number).unlink(missing_ok=True)
            left = [version for version in self.store.versions(name) if not version.damage]
            if left and not self.store.served(name):
                self.store.mark(name, left[0].number).unlink()
            if not self.store.listing(name).numbers:
                for mark in folder.glob("*.declined"):
                    mark.unlink()
                with suppress(OSError):  # It holds files of the user's own.
                    folder.rmdir()

    def declined(self, name: str, digest: str) -> Path:
        """Marks a bundled version that the user removed, so that it is not added again."""
        return self.store.root / name / f"{digest if digest.isalnum() else 'unknown'}.declined"

    def update_records(self) -> None:
        """Catches up with changes made by hand. A store that cannot be written is left as it is."""
        if self._outdated_records():
            with suppress(OSError), self.changing():
                pass

    @contextmanager
    def changing(self) -> Iterator[None]:
        self._issued.mkdir(parents=True, exist_ok=True)
        with self._lock:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._write_records()
            yield
            self._write_records()
        time.sleep(LISTING_LIFE_S)

    def _previous(self, name: str) -> Version:
        current = self.store.find(name)
        older = [v for v in self.store.versions(name) if v.number < current.number and not v.damage]
        if not older:
            raise NotFound(f"{current} has no earlier version to go back to")
        return next((version for version in older if version in self.store.served(name)), older[0])

    def _highest(self, name: str) -> int:
        recorded = _read(self._issued / name)
        return max(
            [int(recorded) if recorded.isdecimal() else 0, *self.store.listing(name).numbers]
        )

    def _write_records(self) -> None:
        for path, text in self._outdated_records().items():
            _write(path, text)

    def _outdated_records(self) -> dict[Path, str]:
        records = {self._issued / n: str(self._highest(n)) for n in self.store.folder_names()}
        if self.store.kind is Version:
            records[self.store.root / _CONFIG_FILE] = self._serving_config()
        return {path: text for path, text in records.items() if _read(path) != text}

    def _serving_config(self) -> str:
        """TensorFlow Serving polls this. It answers a bare name with the highest that it serves."""
        entries = []
        for name in self.store.names():
            numbers = " ".join(f"versions: {version.number}" for version in self.store.served(name))
            entries.append(
                f'  config {{ name: "{name}" base_path: "{SERVING_ROOT}/{name}" '
                'model_platform: "tensorflow" '
                f"model_version_policy {{ specific {{ {numbers} }} }} }}\n"
            )
        return f"model_config_list {{\n{''.join(entries)}}}\n"


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def _write(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
