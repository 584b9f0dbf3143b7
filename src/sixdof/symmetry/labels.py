"""Checking symmetries that someone wrote down against the mesh."""

from typing import NamedTuple

import numpy as np

from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose
from sixdof.geometry.surface import Surface
from sixdof.symmetry.axes import Axis, sweep_deviation
from sixdof.symmetry.finder import Turn, find_symmetries
from sixdof.symmetry.tolerance import tolerance_mm

_SAME = 0.03


class LabelCheck(NamedTuple):
    tolerance_mm: float
    deviations_mm: dict[str, float]
    """By the label's place in its entry, such as `symmetries_discrete[2]`."""
    unlisted: list[Turn]
    """Symmetries within 2% of the diameter that the labels lack."""

    @property
    def false_labels(self) -> dict[str, float]:
        return {name: mm for name, mm in self.deviations_mm.items() if mm > self.tolerance_mm}


def check_symmetries(model: Model, tolerance: float | str = "bop") -> LabelCheck:
    """Measure each of the model's symmetries, and look for exact ones that it lacks."""
    surface, symmetries = Surface(model.mesh), model.symmetries
    size = surface.diameter_mm
    allowed = tolerance_mm(tolerance, size)
    measured = surface.deviations(symmetries.discrete, allowed, np.inf).tolist()
    deviations = {f"symmetries_discrete[{k}]": mm for k, mm in enumerate(measured)}
    for k, (direction, point) in enumerate(symmetries.continuous):
        axis = Axis(direction / np.linalg.norm(direction), point)
        deviation = sweep_deviation(surface, axis, Pose.identity(), allowed, np.inf)
        deviations[f"symmetries_continuous[{k}]"] = deviation

    marks = surface.samples[:30]
    listed = symmetries.poses.apply(marks)

    def is_listed(turn: Turn) -> bool:
        moved = turn.axis.turns([turn.angle_deg] if turn.angle_deg else [50, 110]).apply(marks)
        gaps = np.linalg.norm(listed - moved[:, None], axis=3).max(axis=2)
        return bool(gaps.min(axis=1).max() < _SAME * size)

    found = find_symmetries(surface, near_misses=False).turns
    return LabelCheck(allowed, deviations, [turn for turn in found if not is_listed(turn)])
