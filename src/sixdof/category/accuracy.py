"""How near predicted boxes are to true ones, for one object at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sixdof.category.recipe import Category
from sixdof.datasets.nocs_maps import Box

LIMITS = {"5deg5cm": (5, 50), "10deg5cm": (10, 50)}
_SIDE_TOLERANCE = 0.25


class BoxError(NamedTuple):
    degrees: float
    millimetres: float
    side: float
    """The largest error of a side, as a share of its length."""


MISSED = BoxError(np.inf, np.inf, np.inf)


def box_error(found: Box, true: Box, category: Category) -> BoxError:
    """For a round object only the tilt of y counts, and which of x and z is longer does not."""
    cosines = (found.pose.R * true.pose.R).sum(axis=0)
    tilt = abs(cosines[1]) if category.reversible else cosines[1]
    degrees = np.degrees(
        np.arccos(np.clip(tilt if category.round else (cosines.sum() - 1) / 2, -1, 1))
    )
    orders = [[0, 1, 2], [2, 1, 0]][: 1 + category.round]
    side = min(np.abs(found.size_mm[order] / true.size_mm - 1).max() for order in orders)
    return BoxError(degrees, float(np.linalg.norm(found.pose.t - true.pose.t)), side)


def shares(errors: Iterable[BoxError]) -> dict[str, float]:
    """The shares within each of `LIMITS`, and with all sides within 25%."""
    degrees, millimetres, sides = np.array(list(errors)).T
    within = {name: (degrees <= a) & (millimetres <= b) for name, (a, b) in LIMITS.items()}
    return {
        name: float(ok.mean()) for name, ok in (within | {"size": sides <= _SIDE_TOLERANCE}).items()
    }
