"""Units of length, and how to name a mix-up between them."""

import math

from sixdof.errors import SixdofError

_MILLIMETRES = {"mm": 1.0, "cm": 10.0, "in": 25.4, "m": 1000.0}
_NAMES = {1000.0: "metres", 25.4: "inches", 10.0: "centimetres", 0.001: "micrometres"}


def millimetres_per(unit: str) -> float:
    """The length of one `unit` (mm, cm, in or m) in millimetres."""
    if unit.lower() not in _MILLIMETRES:
        raise SixdofError(f"unknown unit {unit!r}; use one of {', '.join(_MILLIMETRES)}")
    return _MILLIMETRES[unit.lower()]


def likely_unit(factor: float) -> tuple[str, float]:
    """Name and exact factor of the unit of lengths that are about `factor` times too small."""
    exact = min(_NAMES, key=lambda known: abs(math.log(known / factor)))
    return _NAMES[exact], exact
