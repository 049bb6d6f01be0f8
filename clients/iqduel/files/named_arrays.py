"""Finds the samples among a file's arrays, and the labels, SNRs and rate that go with them.

An array's name is its path, such as `test/X`. Names match in any letter case.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from iqduel.errors import InvalidInput

Arrays = dict[str, Any]
"""Each is an array, or something with `shape` and `dtype` that gives one when it is sliced."""

# The first of each is what iqduel writes.
SAMPLES = ("samples", "x", "iq", "frames", "data", "signals", "signal", "waveform", "iq_data")
LABELS = (
    "labels",
    "label",
    "y",
    "lbl",
    "mods",
    "mod",
    "modulation",
    "modulations",
    "class",
    "target",
    "targets",
)
SNRS = ("snr_db", "snr", "snrs", "z")
RATES = ("sample_rate_hz", "sample_rate", "fs", "samplerate", "samp_rate", "sampling_rate")
CENTRES = ("centre_hz", "center_frequency", "centerfrequency", "center_freq", "fc", "inputcenter")
CLASSES = ("classes", "class_names", "mods")
_SPLIT = "training|train|testing|test|validation|valid|val|dev"
_WITH_SPLIT = re.compile(rf"(?:({_SPLIT})_?)?(.+?)(?:_?({_SPLIT}))?")
_PARTS = (("i", "q"), ("real", "imag"), ("re", "im"))


class Key(NamedTuple):
    group: str
    split: str
    leaf: str

    @classmethod
    def of(cls, name: str) -> "Key":
        group, _, leaf = name.lower().rpartition("/")
        match = _WITH_SPLIT.fullmatch(leaf)
        return cls(group, match[1] or match[3] or "", match[2]) if match else cls(group, "", leaf)


class Parts:
    """I and Q, which are kept in two arrays, as one."""

    def __init__(self, real: Any, imaginary: Any) -> None:
        self._parts, self.shape, self.dtype = (real, imaginary), real.shape, np.dtype(np.complex64)

    def __getitem__(self, index: Any) -> Any:
        return self._parts[0][index] + np.complex64(1j) * self._parts[1][index]


class ArraySet:
    """One set of samples in a file, which may hold several."""

    def __init__(self, path: Path, arrays: Mapping[str, Any], part: str | None) -> None:
        self._arrays = {**arrays, **_joined_parts(arrays)}
        self._keys = {name: Key.of(name) for name in self._arrays}
        found = self._candidates()
        self.name = self._named(path, part, found) if part else self._only(path, found)
        self.samples, self._is_alone = self._arrays[self.name], len(found) < 2

    def beside(self, leaves: Sequence[str], *, is_shared: bool = False) -> list[tuple[str, Any]]:
        """The arrays with those names that go with the samples, the likeliest first.

        What `is_shared` by all sets may also be further up, as may anything if there is one set.
        """
        own, found = self._keys[self.name], []
        for name, key in self._keys.items():
            is_above = f"{own.group}/".startswith(f"{key.group}/") or not key.group
            is_general = (is_above and key.split in ("", own.split) and is_shared) or self._is_alone
            if name != self.name and key.leaf in leaves and (key[:2] == own[:2] or is_general):
                found.append((key[:2] != own[:2], leaves.index(key.leaf), name))
        return [(name, self._arrays[name]) for *_, name in sorted(found)]

    def _candidates(self) -> list[str]:
        """In each group and split, the array that is named as samples are. Or any that may be."""
        named: dict[tuple[str, str], str] = {}
        for leaf in SAMPLES:
            for name, key in self._keys.items():
                if (
                    key.leaf == leaf
                    and self._arrays[name].shape
                    and (key[:2] not in named or _is_real_vector(self._arrays[named[key[:2]]]))
                ):
                    named[key[:2]] = name
        shaped = [
            name for name, x in self._arrays.items() if x.dtype.kind == "c" or len(x.shape) >= 3
        ]
        plausible = [name for name in named.values() if not _is_real_vector(self._arrays[name])]
        return plausible or shaped or [*named.values()] or [*self._arrays][: len(self._arrays) == 1]

    def _only(self, path: Path, found: list[str]) -> str:
        whole = [
            name
            for name in found
            if self._keys[name][:2] == ("", "") and self._keys[name].leaf in SAMPLES
        ]
        if len(found := whole or found) == 1:
            return found[0]
        listed = ", ".join(list(found or self._arrays)[:20]) or "it has none"
        cause = "holds several sets of samples" if found else "has no array that is plainly samples"
        raise InvalidInput(f"{path} {cause} ({listed}); choose one with --part")

    def _named(self, path: Path, part: str, found: list[str]) -> str:
        """By its whole name, or by its group or split alone."""
        wanted = part.lower().replace(".", "/").strip("/")
        exact = [name for name in self._arrays if name.lower().replace(".", "/") == wanted]
        if len(matches := exact or [x for x in found if wanted in self._keys[x][:2]]) != 1:
            listed = ", ".join((found or [*self._arrays])[:20])
            raise InvalidInput(f"{path} has no part {part!r}; choose from {listed}")
        return matches[0]


def _is_real_vector(array: Any) -> bool:
    return array.dtype.kind != "c" and sum(size > 1 for size in array.shape) < 2


def _joined_parts(arrays: Mapping[str, Any]) -> Arrays:
    by_name, joined = {name.lower(): array for name, array in arrays.items()}, {}
    for name, real in by_name.items():
        group, slash, leaf = name.rpartition("/")
        imaginary = by_name.get(f"{group}{slash}{dict(_PARTS).get(leaf)}")
        if (
            imaginary is not None
            and real.shape == imaginary.shape
            and real.dtype.kind in "fi"
            and imaginary.dtype.kind in "fi"
        ):
            joined[f"{group}{slash}{leaf}+{dict(_PARTS)[leaf]}"] = Parts(real, imaginary)
    return joined


def flattened(value: Any, name: str = "") -> Arrays:
    """The arrays in nested dictionaries and lists. A list of like things is stacked."""
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim < 2:
        value = value.tolist()
    if isinstance(value, list | tuple) and value and all(isinstance(x, dict) for x in value):
        value = {key: [each.get(key) for each in value] for key in value[0]}
    if isinstance(value, dict):
        prefix = f"{name}/" if name else ""
        return {
            k: v
            for key, item in value.items()
            for k, v in flattened(item, f"{prefix}{_text(key)}").items()
        }
    try:
        return {name: np.asarray(value)}
    except ValueError:  # Its parts differ in shape.
        return flattened(dict(enumerate(value, 1)), name)


def _text(key: Any) -> str:
    return key.decode(errors="replace") if isinstance(key, bytes) else str(key)
