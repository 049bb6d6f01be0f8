"""Puts models in the store: a user's own, and the bundled ones."""

import hashlib
from functools import partial
from pathlib import Path

from iqduel.errors import InvalidInput
from iqduel_services.models.export import export
from iqduel_services.models.folder import load_model
from iqduel_services.models.model import Model
from iqduel_services.models.store import Store
from iqduel_services.models.store_editor import StoreEditor, check_name
from iqduel_services.models.version import (
    BUNDLED,
    DIGEST_FILE,
    EXTRAS,
    ORIGIN_FILE,
    Version,
    bundled_names,
)


def check_new_name(name: str) -> None:
    """Raises `InvalidInput` unless a user's own classifier may be called `name`."""
    check_name(name)
    if name.lower() in bundled_names():
        raise InvalidInput(
            f"{name} is a bundled model, which upgrades replace; choose another name"
        )


def publish(
    store: Store, name: str, model: Model, origin: str, still_current: Version | None = None
) -> Version:
    """Adds `model` as the current version of `name`. `origin` says where it came from."""
    write = partial(_write, name, model, {ORIGIN_FILE: origin})
    return StoreEditor(store).add(name, write, still_current=still_current)


def install_bundled(store: Store, package: Path = BUNDLED) -> None:
    """Adds each bundled model that the store lacks. A complete store need not be writable.

    Where the user has made or chosen the current version, the new one waits behind it.
    """
    editor = StoreEditor(store)
    for name in bundled_names(package):
        digest = _digest(package / name)
        if _has(editor, name, digest):
            continue
        with editor.changing():
            if not _has(editor, name, digest):
                good = [version for version in store.versions(name) if not version.damage]
                newest = [version for version in good if version.bundled_digest][:1]
                write = partial(_write, name, load_model(package / name), {DIGEST_FILE: digest})
                editor.add(name, write, withheld=store.served(name)[:1] not in ([], newest))
    editor.update_records()


def _has(editor: StoreEditor, name: str, digest: str) -> bool:
    good = [version for version in editor.store.versions(name) if not version.damage]
    declined = bool(good) and editor.declined(name, digest).exists()
    return declined or any(version.bundled_digest == digest for version in good)


def _write(name: str, model: Model, notes: dict[str, str], folder: Path) -> None:
    export(name, model, folder)
    for file, text in notes.items():
        (folder / EXTRAS / file).write_text(text, encoding="utf-8", errors="replace")


def _digest(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
