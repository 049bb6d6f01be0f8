"""The sample rate, centre and sample type that recorders put in a file's name."""

import re
from typing import NamedTuple

_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
_NUMBER = r"\d+(?:\.\d+)?"
_GQRX = re.compile(r"gqrx_\d{8}_\d{6}_(\d+)_(\d+)_fc(?![a-z0-9])")
_URH = re.compile(r"-(\d+(?:_\d+)?)([kmg]?)hz-(\d+(?:_\d+)?)([kmg]?)sps")
_RTL_433 = re.compile(rf"(?:^|[_ -])({_NUMBER})(m)(?:hz)?_({_NUMBER})(k)(?![a-z0-9])")
_RATE = re.compile(rf"(?:^|(?<![_ -]\d)[_ -])({_NUMBER})([kmg]?)sps(?![a-z0-9])")
_CENTRE = re.compile(
    rf"(?:^|[_ -])({_NUMBER})(?:([kmg]?)hz|(?<=\.\d\d)(m)|(m)(?=_{_NUMBER}[kmg]?sps))(?![a-z0-9])"
)


class Named(NamedTuple):
    sample_rate_hz: float | None = None
    centre_hz: float | None = None
    sample_type: str | None = None


def facts_in(name: str) -> Named:
    """A lone number such as 10k may count anything, so it is taken for nothing."""
    name = name.lower()
    if match := _GQRX.search(name):
        return Named(float(match[2]) or None, float(match[1]), "cf32")
    if match := _URH.search(name) or _RTL_433.search(name):
        return Named(_hz(match[3], match[4]), _hz(match[1], match[2]))
    rates, centres = _RATE.findall(name), _CENTRE.findall(name)
    return Named(
        _hz(*rates[0]) if len(rates) == 1 else None,
        _hz(centres[0][0], "".join(centres[0][1:])) if len(centres) == 1 else None,
    )


def _hz(number: str, prefix: str) -> float | None:
    return round(float(number.replace("_", ".")) * _PREFIXES[prefix], 3) or None
