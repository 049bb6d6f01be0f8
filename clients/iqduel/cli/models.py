"""`iqduel models`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from google.protobuf.json_format import MessageToDict

from iqduel.cli import options as opt
from iqduel.cli.options import Stack, expanded
from iqduel.cli.printing import print_json, print_table
from iqduel.errors import Unavailable
from iqduel.model_names import how_to_serve
from iqduel.v1.model_pb2 import ModelInfo, VersionInfo, VersionState
from iqduel.v1.perturbation_pb2 import GeneratorInfo

Info = ModelInfo | GeneratorInfo


@expanded
def models(stack: Stack, as_json: opt.Json = False) -> None:
    """List the models and generators, with each version and where it came from."""
    with stack.open() as duel:
        found, generators = duel.models(), []
        with suppress(Unavailable):  # Only the guard is up.
            generators = duel.generators()
    if as_json:
        print_json(
            {
                "models": list(map(_described, found)),
                "generators": list(map(_described, generators)),
            }
        )
        return
    rows = (
        (m.name, m.version, m.frame_length, "yes" if m.has_guard else "no",
         f"{m.accuracy:.1%}" if m.accuracy else "", ", ".join(m.classes))
        for m in found
    )  # fmt: skip
    print_table(("model", "version", "frame", "guard", "accuracy", "classes"), rows)
    print()
    if generators:
        hides = (
            (g.name, g.version, g.label, g.sample_rate_hz or None, g.symbol_samples or None,
             len(g.hops_hz) or None, g.max_link_loss_db, ", ".join(g.listeners))
            for g in generators
        )  # fmt: skip
        headings = "hides", "sample rate", "samples a symbol", "hops", "link loss db", "listeners"
        print_table(("generator", "version", *headings), hides)
        print()
    everything: list[Info] = [*found, *generators]
    history = (
        (f"{m.name}@{v.version}", _state(v), _published(v)[:16].replace("T", " "), v.origin)
        for m in everything
        for v in m.versions
    )
    print_table(("version", "state", "published", "origin"), history)
    for advice in (line for info in everything for line in _advice(info)):
        print(f"\n{advice}")


def _described(info: Info) -> dict[str, Any]:
    fields = MessageToDict(
        info, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    versions = [
        {
            "version": v.version,
            "state": _state(v),
            "origin": v.origin,
            "published": _published(v),
            "has_guard": v.has_guard,
        }
        for v in info.versions
    ]
    return fields | {"version": info.version, "versions": versions, "advice": list(_advice(info))}


def _state(version: VersionInfo) -> str:
    return VersionState.Name(version.state).removeprefix("VERSION_STATE_").lower()


def _published(version: VersionInfo) -> str:
    return datetime.fromtimestamp(version.published_unix_s).astimezone().isoformat()


def _advice(info: Info) -> Iterator[str]:
    for waiting in [v.version for v in info.versions if _state(v) == "waiting"][-1:]:
        yield (
            f"A newer bundled {info.name} waits as version {waiting}; "
            f"{how_to_serve(info.name, waiting)}."
        )
    if isinstance(info, ModelInfo) and info.has_guard and not info.has_witness:
        yield (
            f"The guard of {info.name} has no witness, so an attacker who has a copy gets through; "
            f"to train one, run iqduel train-guard {info.name} --data FILE."
        )
