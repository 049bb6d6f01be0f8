"""How a model is asked for: `NAME` is its current version, and `NAME@3` is that one alone."""

import re

from iqduel.errors import InvalidInput


def split_model_name(model: str) -> tuple[str, int | None]:
    name, at, number = model.partition("@")
    if not name:
        raise InvalidInput("the request names no model")
    if at and not re.fullmatch(r"[1-9][0-9]{0,14}", number):
        raise InvalidInput(
            f"{model[:80]!r} needs a version's number after the @, as in {name[:64]}@2"
        )
    return name, int(number) if at else None


def how_to_serve(name: str, number: int) -> str:
    return f"`iqduel rollback {name} --to {number}` serves it"
