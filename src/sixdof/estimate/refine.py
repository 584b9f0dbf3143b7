"""The refinement stage: ICP at three levels of care."""

from typing import Literal

import numpy as np

from sixdof.arrays import Floats32
from sixdof.estimate.batches import over_levels
from sixdof.estimate.icp import align
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.scene import PreparedScene
from sixdof.geometry.pose import Pose, PoseLike, as_pose

Care = Literal["rough", "normal", "fine"]

# Samples, and each step's largest residual as a share of the object's size.
_SCHEDULES = {
    "rough": (64, np.array([0.09, 0.07, 0.05, 0.035])),
    "normal": (256, np.array([0.07, 0.05, 0.04, 0.03, 0.025, 0.025])),
    "fine": (1024, np.array([0.05, 0.04, 0.035, 0.03, 0.03, 0.03, 0.03, 0.03])),
}


def refine(
    scene: PreparedScene,
    part: PreparedModel,
    poses: PoseLike,
    care: Care = "normal",
    *,
    threads: int | None = None,
) -> Pose:
    """Move a batch of poses onto the surface that they are near.

    `rough` and `normal` use the stored views; `fine` renders each pose and uses finer pixels.
    """
    samples, reaches = _SCHEDULES[care]
    fine = care == "fine"

    poses = Pose.stack([as_pose(poses)])

    def work(index: int, matrices: Floats32) -> Floats32:
        level = scene.level(max(index - fine, 0), part)
        views = part.views_of(matrices, samples) if fine else part.views
        return align(level, views, fine, part.size_mm, matrices, samples, reaches)

    if not poses:
        return poses
    return part.uncentered(over_levels(work, scene, part, part.centered(poses), threads))
