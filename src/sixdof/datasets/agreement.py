"""Whether annotated poses agree with the depth images."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Floats, Floats32
from sixdof.datasets.units import check_depth_scale, median
from sixdof.datasets.visibility import Silhouette

_FEWEST_PIXELS = 40
_NOISE_OF_DISTANCE, _SLACK_OF_DIAMETER = 0.012, 0.08
_BIAS_OF_DELTA = 0.6


class Agreement(NamedTuple):
    """Of an instance's pixels that have depth."""

    ratio: float
    """The median of measured over rendered depth."""
    offset_mm: float
    """The commonest difference, measured less rendered. Occluders do not move it."""
    fitting: float
    """The share that lies on the rendered surface."""
    seen_through: float
    """The share that lies behind it, which no occluder can explain."""


def agreement(one: Silhouette, depth_mm: Floats32 | None, diameter_mm: float) -> Agreement | None:
    """None if too few pixels can tell."""
    if depth_mm is None:
        return None
    step = 1 + int(np.sqrt(one.depth_mm.size / 3000))
    measured, rendered = depth_mm[one.full.place][::step, ::step], one.depth_mm[::step, ::step]
    both = (measured > 0) & (rendered > 0)
    measured, rendered = measured[both], rendered[both]
    if len(measured) < _FEWEST_PIXELS:
        return None
    gaps, third = np.sort(measured - rendered), len(measured) // 3
    densest = (gaps[third:] - gaps[:-third]).argmin()
    slack = max(_SLACK_OF_DIAMETER * diameter_mm, _NOISE_OF_DISTANCE * float(rendered[0]))
    before, within = np.searchsorted(gaps, (-slack, slack)) / len(gaps)
    return Agreement(
        median(measured / rendered), float(gaps[densest + third // 2]), within - before, 1 - within
    )


def depth_bias(place: Path, found: Sequence[Agreement] | Floats, delta_mm: float) -> str | None:
    """Stop at a wrong `depth_scale`; describe a large offset that all instances share."""
    if not len(found):
        return None
    ratios, offsets, _, _ = np.array(found).T
    check_depth_scale(place, ratios)
    offset = median(offsets)
    if abs(offset) < _BIAS_OF_DELTA * delta_mm or np.mean(offsets / offset > 0.5) < 0.7:
        return None
    way, effect = (
        ("nearer", f", so visible masks are eaten away unless --delta is over {5 - offset:.0f}")
        if offset < 0
        else ("farther", "")
    )
    return (
        f"depth is about {abs(offset):.0f} mm ({abs(median(ratios) - 1):.1%}) {way} than the "
        f"annotated poses{effect}; check depth_scale and the camera's calibration"
    )
