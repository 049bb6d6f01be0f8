"""Puts models in the store: a user's own, and the bundled ones."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from iqduel.errors import InvalidInput
from iqduel_services.models.export import export
from iqduel_services.models.folder import load_model
from iqduel_services.models.generator import Generator
from iqduel_services.models.model import Model
from iqduel_services.models.store import Store
from iqduel_services.models.store_editor import StoreEditor, check_name
from iqduel_services.models.version import (
    BUNDLED,
    DIGEST_FILE,
    EXTRAS,
    GENERATORS,
    ORIGIN_FILE,
    Version,
    bundled_names,
)


def check_new_name(store: Store, name: str, *, is_generator: bool = False) -> None:
    """Raises `InvalidInput` unless a user's own classifier or generator may be called `name`."""
    check_name(name)
    if name.lower() in (*bundled_names(), *bundled_names(BUNDLED / GENERATORS)):
        raise InvalidInput(
            f"{name} is a bundled model, which upgrades replace; choose another name"
        )
    others = store if is_generator else store.generators
    if others.listing(name).numbers:
        raise InvalidInput(f"{name} is the name of a {others.kind.NOUN}; choose another")


def publish(
    store: Store,
    name: str,
    model: Model | Generator,
    origin: str,
    still_current: Version | None = None,
) -> Version:
    """Adds `model` as the current version of `name`. `origin` says where it came from."""
    write = partial(_write, name, model, {ORIGIN_FILE: origin})
    store = store.generators if isinstance(model, Generator) else store
    return StoreEditor(store).add(name, write, still_current=still_current)


def install_bundled(store: Store, package: Path = BUNDLED) -> None:
    """Adds each bundled model and generator that the store lacks. A full one may be read-only.

    Where the user has made or chosen the current version, the new one waits behind it.
    """
    _install(store, package, load_model)
    _install(store.generators, package / GENERATORS, Generator.load)


def _install(store: Store, package: Path, load: Callable[[Path], Model | Generator]) -> None:
    editor = StoreEditor(store)
    for name in bundled_names(package):
        digest = _digest(package / name)
        if _has(editor, name, digest):
            continue
        with editor.changing():
            if not _has(editor, name, digest):
                good = [version for version in store.versions(name) if not version.damage]
                newest = [version for version in good if version.bundled_digest][:1]
                write = partial(_write, name, load(package / name), {DIGEST_FILE: digest})
                editor.add(name, write, withheld=store.served(name)[:1] not in ([], newest))
    editor.update_records()


def _has(editor: StoreEditor, name: str, digest: str) -> bool:
    good = [version for version in editor.store.versions(name) if not version.damage]
    declined = bool(good) and editor.declined(name, digest).exists()
    return declined or any(version.bundled_digest == digest for version in good)


def _write(name: str, model: Model | Generator, notes: dict[str, str], folder: Path) -> None:
    if isinstance(model, Generator):
        model.save(folder / EXTRAS)
    else:
        export(name, model, folder)
    for file, text in notes.items():
        (folder / EXTRAS / file).write_text(text, encoding="utf-8", errors="replace")


def _digest(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
