"""Gathers the commands, and turns errors into a line on standard error."""

import json
import signal
import sys
import warnings
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from iqduel.cli import demo, evaluate, info, load, models, process, simulate
from iqduel.cli.help import GroupedHelp
from iqduel.cli.printing import note
from iqduel.errors import Error


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"iqduel {version('iqduel')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the version.")


def _common(_version: Annotated[bool, _VERSION] = False) -> None:
    """Classify, perturb and guard radio IQ frames."""


def build() -> typer.Typer:
    app = typer.Typer(
        callback=_common,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    own = (
        demo.demo,
        models.models,
        info.info,
        simulate.simulate,
        process.classify,
        process.perturb,
        process.screen,
    )
    for command in (*own, evaluate.evaluate, load.load):
        app.command(cls=GroupedHelp)(command)
    for entry in entry_points(group="iqduel.commands"):
        app.command(entry.name)(entry.load())
    return app


def main() -> None:
    # As an exception, so that partial output is removed and a private stack is stopped.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    warnings.showwarning = lambda message, *_where: note(str(message))
    try:
        sys.exit(build()(sys.argv[1:] or ["--help"], prog_name="iqduel", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except (KeyboardInterrupt, typer.Abort):
        _fail("interrupted", 130)
    except Error as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail("out of memory; select or ask for fewer frames")


def _fail(message: str, status: int = 1) -> None:
    if "--json" in sys.argv:
        print(json.dumps({"error": message}), file=sys.stderr)
    else:
        note(message)
    sys.exit(status)
