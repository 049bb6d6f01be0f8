"""`iqduel remove` and `iqduel rollback`."""

import sys
from typing import Annotated

from typer import Option, confirm

from iqduel.cli import options as opt
from iqduel.cli.printing import note, report
from iqduel.errors import InvalidInput
from iqduel.model_names import split_model_name
from iqduel_services.commands import open_store, require_server_extra
from iqduel_services.commands.options import NameOrVersion
from iqduel_services.models.version import BUNDLED, GENERATORS, bundled_names


def remove(
    model: NameOrVersion,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Delete a model or generator, or one version of it, from the store and from services."""
    require_server_extra()
    from iqduel_services.models.store_editor import StoreEditor

    name, number = split_model_name(model)
    models = open_store(store).holding(name)
    doomed = models.existing(name, number)
    listed = ", ".join(map(str, reversed(doomed)))
    if not (yes or (sys.stdin.isatty() and confirm(f"Delete {listed} for good?", err=True))):
        raise InvalidInput(f"nothing was removed; give --yes to delete {listed} for good")
    StoreEditor(models).remove(doomed)
    current = next((version.number for version in models.served(name)), None)
    if current is None and name in (*bundled_names(), *bundled_names(BUNDLED / GENERATORS)):
        note(f"{name} is bundled, so it returns, as it was shipped, when the services next start")
    removed = sorted(version.number for version in doomed)
    report({"model": name, "removed": removed, "version": current}, as_json)


def rollback(
    model: NameOrVersion,
    to: Annotated[
        int | None,
        Option(min=1, help="Any version, a newer one too. By default, the one served before."),
    ] = None,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Make another version of a model or generator the current one. Nothing is deleted."""
    require_server_extra()
    from iqduel_services.models.store_editor import StoreEditor

    name, number = split_model_name(model)
    models = open_store(store).holding(name)
    if to and number and to != number:
        raise InvalidInput(f"{model} and --to {to} name different versions")
    models.existing(name, to or number)
    current = StoreEditor(models).roll_back(name, to or number)
    report({"model": name, "version": current.number}, as_json)
