"""`iqduel info`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, expanded
from iqduel.cli.printing import print_json, print_table
from iqduel.files.facts import facts_of

_MAX_LISTED = 30


@expanded
def info(
    file: Annotated[Path, Argument(help="A recording or a data set.")],
    reading: Reading,
    as_json: opt.Json = False,
) -> None:
    """Say what iqduel takes a file to be, and where each fact came from."""
    facts = facts_of(source := reading.open(file))
    if as_json:
        values = {name: fact.value for name, fact in facts.items()}
        origins = {name: fact.origin for name, fact in facts.items() if fact.origin}
        print_json(values | {"origins": origins, "notes": source.notes})
        return
    rows = (
        (name.replace("_", " "), _short(value), origin) for name, (value, origin) in facts.items()
    )
    print_table(("fact", "value", "from"), rows)


def _short(value: Any) -> Any:
    if isinstance(value, list) and len(value) > _MAX_LISTED:
        return f"{len(value):,} values, from {min(value):g} to {max(value):g}"
    return "unknown" if value is None else value
