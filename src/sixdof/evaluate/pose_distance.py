"""Rotation and translation errors between poses."""

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.pose import Pose

_MOST_AT_ONCE = 2**20


def angles_and_shifts(est: Floats, gt: Floats, symmetries: Pose | None = None) -> Floats:
    """Degrees and millimetres, (2, pairs), between 4x4 poses.

    With `symmetries`, against the symmetric copy of the ground truth that is least turned.
    """
    moves = (symmetries or Pose.stack([Pose.identity()])).as_matrix()
    turns = (Pose.from_matrix(gt).inverse().R @ est[:, :3, :3]).reshape(-1, 9)
    chosen, step = np.zeros(len(est), int), max(_MOST_AT_ONCE // len(moves), 1)
    flat = moves[:, :3, :3].reshape(-1, 9)
    for start in range(0, len(est), step):
        chosen[start : start + step] = (turns[start : start + step] @ flat.T).argmax(axis=1)
    cosines = ((turns * flat[chosen]).sum(axis=1) - 1) / 2
    shifts = np.linalg.norm((est - gt @ moves[chosen])[:, :3, 3], axis=1)
    return np.array([np.degrees(np.arccos(cosines.clip(-1, 1))), shifts])
