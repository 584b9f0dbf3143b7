"""How far a turned copy may be from the object and still count as the same."""

import re

from sixdof.errors import SixdofError

TIGHT = 0.02
_LARGEST_SHARE = 0.25


def tolerance_mm(tolerance: float | str | None, diameter_mm: float) -> float:
    """From `bop`, `2%`, `0.5mm`, or a bare number: a share of the diameter, or from 1 on, mm."""
    text = str(TIGHT if tolerance is None else tolerance).strip().lower().replace(",", ".")
    if text == "bop":
        return max(15.0, 0.1 * diameter_mm)
    match = re.fullmatch(r"(\d*\.?\d+(?:e-?\d\d?)?) *(%|mm|)", text)
    if not match or not (value := float(match[1])):
        raise SixdofError(f"the tolerance is {text!r}, expected one like 2%, 0.5mm or bop")
    if not match[2] and _LARGEST_SHARE < value < 1:
        raise SixdofError(f"the tolerance {text} is ambiguous; write {text}mm or {100 * value:g}%")
    if match[2] == "%":
        return value / 100 * diameter_mm
    return value if match[2] or value >= 1 else value * diameter_mm
