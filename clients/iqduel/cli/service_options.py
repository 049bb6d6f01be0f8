"""The options of `iqduel perturb` and `iqduel screen` that go to the services, from the protos."""

from collections.abc import Callable, Sequence
from dataclasses import make_dataclass
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Option

from iqduel.cli.options import numbers, split_names
from iqduel.errors import InvalidInput
from iqduel.signals.channel import Band, Channel
from iqduel.v1.options import AttackOptions, ChannelOptions, ScreenOptions

# The name of each of the channel's fields here, where `snr_db` is taken.
_CHANNEL = {name: name for name in ChannelOptions.__annotations__} | {"snr_db": "listener_snr_db"}


_AIR = "Over the air"
_HEADINGS = {
    **dict.fromkeys(("psr_db", "pnr_db", "epsilon", "snr_db", "noise_free", "norm"), "The budget"),
    **dict.fromkeys(("against_guard", "false_alarm", "policy"), "The guard"),
    **dict.fromkeys(("over_the_air", "band_hz", "peak_limit", "max_link_loss_db"), _AIR),
    **dict.fromkeys(_CHANNEL.values(), "The listener's channel"),
}


def _heading(name: str, text: str) -> str:
    """An option that is for one attack alone says so in its help, as in `C&W: ...`."""
    whose = text.partition(":")[0]
    is_own = whose in ("AWFGS", "C&W", "DeepFool", _AIR)
    return _HEADINGS.get(name) or (whose if is_own else "The attack")


def _band(text: str) -> Band:
    edges = numbers(text, "a band")
    if len(edges) > 2:
        raise InvalidInput(f"a band is LOW:HIGH, or one width; got {text!r}")
    return (-edges[0] / 2, edges[0] / 2) if len(edges) == 1 else (edges[0], edges[1])


# For types that are typed as text: how to read them, and what to add to their help.
_AS_TEXT: dict[Any, tuple[Callable[[str], Any], str]] = {
    Band | float | None: (_band, " LOW:HIGH, or a width."),
    Sequence[str] | None: (split_names, " A,B."),
}


def _group(hints: dict[str, Any], *, is_grouped: bool = False) -> type:
    """A dataclass for `expanded`, whose `keywords` are what Python's calls take."""
    fields, parsers = [], {}
    for name, hint in hints.items():
        kind, text = get_args(hint)
        if kind in _AS_TEXT:
            (parsers[name], form), kind = _AS_TEXT[kind], str | None
            text += form
        heading = _heading(name, text) if is_grouped else None
        option = Option(f"--{name.replace('_', '-')}", help=text, rich_help_panel=heading)
        fields.append((name, Annotated[kind, option], None))

    def keywords(self: object) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        given |= {name: parse(given[name]) for name, parse in parsers.items() if name in given}
        channel = {field: given.pop(name) for field, name in _CHANNEL.items() if name in given}
        return given | ({"channel": Channel(**channel)} if channel else {})

    return make_dataclass("Options", fields, namespace={"keywords": keywords}, frozen=True)


if TYPE_CHECKING:

    class AttackFlags:
        def keywords(self) -> dict[str, Any]: ...

    GuardFlags = AttackFlags
else:
    AttackFlags = _group(
        {name: hint for name, hint in AttackOptions.__annotations__.items() if name != "channel"}
        | {_CHANNEL[name]: hint for name, hint in ChannelOptions.__annotations__.items()},
        is_grouped=True,
    )
    GuardFlags = _group(ScreenOptions.__annotations__)
