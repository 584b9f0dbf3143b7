"""Checks of the pose that comes with a reference view."""

import numpy as np

from sixdof.errors import SixdofError
from sixdof.geometry.pose import Pose
from sixdof.onboard.views import Cutout


def checked_view_pose(pose: Pose, view: Cutout) -> Pose:
    """For a view that has no others to be compared with."""
    pose = rigid_pose(pose)
    if complaint := units_complaint(pose, view):
        raise SixdofError(complaint)
    return pose


def rigid_pose(pose: Pose) -> Pose:
    if pose.shape or np.abs(pose.R @ pose.R.T - np.eye(3)).max() > 0.1 or np.linalg.det(pose.R) < 0:
        raise SixdofError("its pose must be one rotation and translation")
    U, _, Vt = np.linalg.svd(pose.R)  # Some data sets' rotations are a little off.
    return Pose(U @ Vt, pose.t)


def units_complaint(pose: Pose, view: Cutout) -> str | None:
    """An object's origin may lie anywhere, but seldom just where other units would put it."""
    middle = np.median(view.points, axis=0)
    measured, stated = np.linalg.norm(middle), np.linalg.norm(pose.t)
    if not stated or 1 / 5 < measured / stated < 5:
        return None
    aside = np.linalg.norm(pose.t * measured / stated - middle)
    if measured < 100 * stated and aside > np.linalg.norm(np.ptp(view.points, axis=0)):
        return None
    return (
        f"its pose puts the object {stated:.3g} mm away, but its depth {measured:.3g} mm; both "
        "must be in millimetres (see depth_scale), not metres"
    )
