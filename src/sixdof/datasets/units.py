"""Data sets whose meshes, poses and depth are not in one unit."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.errors import SixdofError
from sixdof.geometry.model import Model

# No depth camera works this close, and no data set's objects stand there.
_NEAREST_MM = 15.0


def check_dataset_units(
    folder: Path, models: Mapping[int, Model], obj_ids: Ints, matrices: Floats, focal_px: float
) -> None:
    """Annotated poses and meshes must both be in millimetres."""
    known = sorted(models)
    centers = np.array([[*models[i].mesh.center, 1] for i in known])[
        np.searchsorted(known, obj_ids)
    ]
    distances = np.linalg.norm(np.einsum("nij,nj->ni", matrices[:, :3], centers), axis=1)
    shift = median(np.linalg.norm(matrices[:, :3, 3], axis=1))
    # An off-centre mesh is carried some way from the camera by its rotation alone.
    size = max(model.diameter_mm for model in models.values())
    if median(distances) < _NEAREST_MM or (shift < _NEAREST_MM and median(distances) < 1.5 * size):
        raise SixdofError(
            f"{folder.parent}: scene_gt.json puts the objects {shift:.3g} mm from the "
            "camera, so its translations look like metres; multiply them by 1000"
        )
    for obj_id, model in models.items():
        distance = median(distances[obj_ids == obj_id])
        size_px = model.diameter_mm * focal_px / max(distance, _NEAREST_MM)
        if size_px < 2 or model.diameter_mm > 20 * distance:
            mend = "metres; multiply it by 1000" if size_px < 2 else "another unit than the poses"
            raise SixdofError(
                f"{folder}: object {obj_id} is {model.diameter_mm:.3g} mm across and "
                f"{distance:.0f} mm away ({size_px:.3g} pixels), so its mesh looks to be in {mend}"
            )


def check_depth_scale(path: Path | None, ratios: Floats) -> None:
    """`ratios` are measured over annotated depth, at points on the instances.

    Some always miss a thin object or meet an occluder, so nearly all must be far off.
    """
    if len(ratios) and max(np.mean(ratios > 5), np.mean(ratios < 1 / 5)) > 0.95:
        ratio = median(ratios)
        factor = 10.0 ** -round(np.log10(ratio))
        raise SixdofError(
            f"{path}: depth is {ratio:.3g} times the distance of the annotated objects, so "
            f"depth_scale in scene_camera.json looks wrong; multiply it by {factor:g}"
        )


def median(values: Floats) -> float:
    """The upper median. `np.median` imports `numpy.ma`, which a one-second command notices."""
    return float(np.sort(values)[len(values) // 2])
