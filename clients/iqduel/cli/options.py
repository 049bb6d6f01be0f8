"""Options that several commands share."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from iqduel.bursts.front_end import Overrides
from iqduel.bursts.recorded import DEFAULT_MODEL
from iqduel.errors import InvalidInput
from iqduel.files.format import Source
from iqduel.files.reading import FileOptions, open_file, read
from iqduel.frames import Frames
from iqduel.rpc.duel import Duel, connect
from iqduel.rpc.local import local

_MODEL = Option(
    "--model", "-m", envvar="IQDUEL_MODEL", help="NAME or NAME@VERSION, from `iqduel models`."
)
Model = Annotated[str, _MODEL]
OptionalModel = Annotated[str | None, _MODEL]
ModelForBursts = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        envvar="IQDUEL_MODEL",
        help=f"NAME or NAME@VERSION, from `iqduel models`. For bursts, {DEFAULT_MODEL} by default.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")]
Overwrite = Annotated[bool, Option("--overwrite", "--force", help="Replace existing output files.")]
StoreOption = Annotated[
    Path | None,
    Option("--store", help="The model store. By default IQDUEL_STORE, or ~/.local/share/iqduel."),
]
Format = Annotated[
    str | None, Option(help="Where the extension does not say: cf32, ci16, ci8, cu8, pkl...")
]
SampleRate = Annotated[
    float | None, Option(help="Complex samples a second, if the file does not say.")
]
ClassNames = Annotated[
    str | None, Option(help="Names for numbered or one-hot labels, in order: A,B,C.")
]


def store_path(given: Path | None) -> Path:
    data_home = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(given or os.environ.get("IQDUEL_STORE") or Path(data_home, "iqduel")).expanduser()


def split_names(text: str | None) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


def numbers(text: str, option: str) -> list[float]:
    """From `A`, `A:B` or `A,B,C`."""
    try:
        return [float(part) for part in re.split("[:,]", text)]
    except ValueError:
        raise InvalidInput(f"{option} takes numbers, as in 5 or -5:5; got {text!r}") from None


@dataclass(frozen=True)
class Stack:
    local: Annotated[bool, Option("--local", help="Start private services for this command.")] = (
        False
    )
    store: Annotated[Path | None, Option(help="The model store for them. Implies --local.")] = None

    def open(self) -> Duel:
        return local(self.store) if self.local or self.store else connect()


@dataclass(frozen=True)
class Reading:
    format: Format = None
    sample_rate: SampleRate = None
    class_names: ClassNames = None
    only_classes: Annotated[str | None, Option(help="Keep only these classes: A,B.")] = None
    only_snr_db: Annotated[str | None, Option(help="Keep only this SNR, or a range: 0:18.")] = None
    centre_hz: Annotated[
        float | None, Option("--centre-hz", "--center-hz", help="What a recording is tuned to.")
    ] = None
    part: Annotated[
        str | None, Option(help="The array, group, recording or two columns to read, of several.")
    ] = None
    frames_in: Annotated[
        str | None, Option(help="rows or columns, if a matrix does not show it.")
    ] = None
    labels_from: Annotated[int | None, Option(help="The first class's number: 0 or 1.")] = None

    def open(self, path: Path) -> Source:
        return open_file(path, **self._keywords())

    def read(self, path: Path, frame_length: int | None) -> Frames:
        return read(path, frame_length, **self._keywords())

    def _keywords(self) -> dict[str, Any]:
        snr_db = numbers(self.only_snr_db, "--only-snr-db") if self.only_snr_db else []
        if len(snr_db) > 2:
            raise InvalidInput("--only-snr-db takes one SNR or a range, as in 0:18")
        return {
            "format": self.format,
            "sample_rate_hz": self.sample_rate,
            "class_names": split_names(self.class_names) or None,
            "classes": split_names(self.only_classes),
            "snr_db": snr_db or None,
            **{name: getattr(self, name) for name in FileOptions.__annotations__},
        }


@dataclass(frozen=True)
class Tuning:
    frames: Annotated[
        bool, Option("--frames", help="Cut a recording into frames; find no bursts.")
    ] = False
    offset_hz: Annotated[float | None, Option(help="The signal's centre, from the capture's.")] = (
        None
    )
    bandwidth_hz: Annotated[float | None, Option(help="The signal's bandwidth.")] = None
    symbol_rate: Annotated[float | None, Option(help="The signal's symbols a second.")] = None

    def keywords(self) -> dict[str, Any]:
        overrides = Overrides(self.offset_hz, self.bandwidth_hz, self.symbol_rate)
        return {"frames": self.frames, "overrides": overrides}


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass of options: each of its fields becomes an option."""
    own = inspect.signature(command).parameters
    groups = {
        name: p.annotation
        for name, p in own.items()
        if isinstance(p.annotation, type) and is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters = [p for name in own if name not in groups for p in [own[name]]]
    parameters += [p for name in groups for p in fields[name].values()]

    @functools.wraps(command)
    def call(**given: Any) -> None:
        built = {
            name: groups[name](**{key: given.pop(key) for key in fields[name]}) for name in groups
        }
        command(**given, **built)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    call.__dict__["__signature__"] = signature
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    return call
