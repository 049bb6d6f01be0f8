"""How far a compressed file may expand."""

from pathlib import Path

from iqduel.errors import InvalidInput

_ALWAYS_ALLOWED, _MAX_RATIO = 1 << 30, 30
"""Samples are mostly noise, and seldom shrink to a tenth."""


def max_expansion(path: Path) -> int:
    return max(_ALWAYS_ALLOWED, _MAX_RATIO * path.stat().st_size)


def check_expansion(path: Path, size: int) -> None:
    """`size` is what the file says that it holds, or what it has given so far."""
    if size > max_expansion(path):
        raise InvalidInput(
            f"{path} expands to more than {max_expansion(path) / 2**30:.3g} GiB. The limit is "
            f"1 GiB, or {_MAX_RATIO} times the file's size if that is more; save it uncompressed"
        )
