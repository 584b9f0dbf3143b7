"""Axes of rotation: lines in the mesh's frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats
from sixdof.geometry.pose import Pose
from sixdof.geometry.remesh import cell_keys
from sixdof.geometry.surface import Surface
from sixdof.geometry.symmetries import STEPS_PER_TURN

# In an order that finds the worst of them early.
_SWEEP_DEG = np.arange(STEPS_PER_TURN) * 121 % STEPS_PER_TURN * (360 / STEPS_PER_TURN)
_PROFILE_CELL, _FINE_PROFILE_CELL = 0.012, 0.003


class Axis(NamedTuple):
    direction: Floats
    point: Floats

    def turns(self, angles_deg: ArrayLike) -> Pose:
        R = Pose.from_axis_angle(self.direction, angles_deg).R
        return Pose(R, self.point - R @ self.point)

    def is_along(self, other: "Axis") -> bool:
        """Whether the two are parallel. The axes of one object all pass near its centre."""
        return bool(abs(self.direction @ other.direction) > np.cos(np.radians(0.5)))

    def ends(self, reach: float) -> Floats:
        return self.point + np.outer((-reach, reach), self.direction)


def axis_and_angle(move: Pose, center: Floats) -> tuple[Axis, float]:
    """The turn that is nearest to a move, from 0 to 360 degrees; its point is nearest `center`.

    The direction's largest component is positive, so that one line has one name.
    """
    R = move.R
    direction = np.linalg.eigh(R + R.T)[1][:, 2]
    direction = direction * np.sign(direction[np.abs(direction).round(6).argmax()])
    sine = direction @ (R - R.T)[[2, 0, 1], [1, 2, 0]] / 2
    across = np.eye(3) - np.outer(direction, direction)
    shift = np.linalg.lstsq(np.eye(3) - R, across @ (move.apply(center) - center), 1e-4)[0]
    angle = np.degrees(np.arctan2(sine, (np.trace(R) - 1) / 2)) % 360
    return Axis(direction, center + across @ shift), float(angle)


def sweep_deviation(
    surface: Surface, axis: Axis, first: Pose, tolerance: float, limit: float
) -> float:
    """The largest Hausdorff distance of `first` followed by any turn about the axis.

    Points at one radius and height sweep the same circle, so one of them stands for all.
    """
    turns = axis.turns(_SWEEP_DEG)

    def farthest(probes: Floats, cell: float) -> float:
        cell *= surface.diameter_mm
        found = surface.farthest(turns, _profile(first.apply(probes), axis, cell), limit)
        if found > limit or np.allclose(first.R, np.eye(3)):
            return found
        return max(
            found, surface.farthest(first.inverse() @ turns, _profile(probes, axis, cell), limit)
        )

    found = surface.farthest(turns[:8] @ first, surface.samples[:500], limit)
    if found <= limit:
        found = farthest(surface.probes, _PROFILE_CELL)
    if surface.is_borderline(found, tolerance):
        found = max(found, farthest(surface.fine_probes, _FINE_PROFILE_CELL))
    return found


def _profile(points: Floats, axis: Axis, cell: float) -> Floats:
    """The outermost and the innermost point in each cell of radius and height."""
    heights = (points - axis.point) @ axis.direction
    radii = np.linalg.norm(points - axis.point - np.outer(heights, axis.direction), axis=1)
    keys = cell_keys(np.c_[radii, heights, 0 * radii], cell)
    order = np.lexsort((radii, keys))
    edges = np.flatnonzero(np.diff(keys[order]))
    return points[np.unique(order[np.r_[0, edges, edges + 1, -1]])]
