"""How a data set's instances are spread over distance, viewpoint and visibility."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sixdof.formats.targets import MIN_VISIBLE_FRACTION
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import spread_directions

_VIEWPOINTS = spread_directions(60)


class InstanceRow(NamedTuple):
    obj_id: int
    distance_mm: float
    elevation_deg: float
    """Of the camera above the object's xy plane."""
    viewpoint: int
    visible_fraction: float


def instance_row(obj_id: int, model: Model, pose: Pose, visible_fraction: float) -> InstanceRow:
    to_camera = -pose.R.T @ pose.apply(model.mesh.center)
    elevation = np.degrees(np.arctan2(to_camera[2], np.hypot(*to_camera[:2])))
    viewpoint = int((_VIEWPOINTS @ to_camera).argmax())
    return InstanceRow(
        obj_id, float(np.linalg.norm(to_camera)), elevation, viewpoint, visible_fraction
    )


def summarise(rows: Sequence[float], scenes: int, images: int) -> dict[str, object]:
    """`rows` holds the numbers of one `InstanceRow` after another."""
    table = np.reshape(rows, (-1, len(InstanceRow._fields)))
    return {
        "scenes": scenes,
        "images": images,
        "instances": len(table),
        "visibility_histogram": np.histogram(table[:, 4], 10, (0, 1))[0].tolist(),
        "per_object": {int(i): _of_object(table[table[:, 0] == i]) for i in np.unique(table[:, 0])},
    }


def _of_object(table: np.ndarray) -> dict[str, object]:
    _, distances, elevations, viewpoints, fractions = table.T
    return {
        "instances": len(table),
        "targets": int((fractions >= MIN_VISIBLE_FRACTION).sum()),
        "mean_visible_fraction": float(fractions.mean()),
        "distance_mm": np.quantile(distances, (0, 0.5, 1)).tolist(),
        "elevation_deg": np.quantile(elevations, (0, 0.5, 1)).tolist(),
        "view_coverage": len(np.unique(viewpoints)) / len(_VIEWPOINTS),
    }
