"""The exact overlap of oriented boxes.

A box is the cube [-1, 1]^3 under a 4x4 matrix. The volume that two share is the sum of the cones
from one point to the parts of each one's faces that lie inside the other.
"""

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats
from sixdof.errors import SixdofError
from sixdof.geometry.checks import numbers
from sixdof.geometry.pose import PoseLike, as_pose
from sixdof.geometry.tuples import Matrix, Point, origin_of, rows_of
from sixdof.jit import kernel, leaf

# One box is grown by this factor, so that a face that both have is counted once.
_NUDGE = 1 + 1.2345e-10
_FLAT = 1e-9


def box_iou(pose_a: PoseLike, size_a: ArrayLike, pose_b: PoseLike, size_b: ArrayLike) -> Floats:
    """Shared over joint volume of boxes with these side lengths, centred on these poses."""
    a, b = (
        box_matrices(as_pose(pose).as_matrix(), numbers("size", size, (3,), batch=True))
        for pose, size in ((pose_a, size_a), (pose_b, size_b))
    )
    try:
        a, b = np.broadcast_arrays(a, b)
    except ValueError:
        raise SixdofError(
            f"there are {len(a)} boxes on one side, but {len(b)} on the other"
        ) from None
    return best_ious(a.reshape(-1, 1, 4, 4), b.reshape(-1, 4, 4)).reshape(a.shape[:-2])[()]


def box_matrices(poses: Floats, sizes: Floats) -> Floats:
    halves = np.concatenate([np.abs(sizes) / 2, np.ones((*sizes.shape[:-1], 1))], axis=-1)
    return poses * halves[..., None, :]


def best_ious(variants: Floats, boxes: Floats) -> Floats:
    """For each of `boxes`, the best IoU with its row of `variants`. A flat box overlaps nothing."""
    solid = _is_solid(variants[:, 0]) & _is_solid(boxes)
    relative = np.linalg.inv(boxes[solid])[:, None] @ variants[solid]
    relative[..., :3, :] /= _NUDGE
    ious = np.zeros(len(boxes))
    ious[solid] = _best_ious(
        relative, np.linalg.inv(relative), np.abs(np.linalg.det(relative[:, 0]))
    )
    return ious.clip(0, 1)


def _is_solid(boxes: Floats) -> np.ndarray:
    longest = np.abs(boxes[:, :3, :3]).max(axis=(1, 2), initial=0)
    return (longest > _FLAT) & (np.abs(np.linalg.det(boxes[:, :3, :3])) > _FLAT * longest**3)


@kernel
def _best_ious(relative: Floats, inverse: Floats, volume_ratios: Floats) -> Floats:
    ious, polygons = np.zeros(len(relative)), np.empty((2, 16, 2))
    for pair in range(len(relative)):
        ratio = volume_ratios[pair]
        for variant in range(relative.shape[1]):
            A, B = rows_of(relative[pair, variant]), rows_of(inverse[pair, variant])
            shared = ratio * _cones(A, origin_of(B), polygons) + _cones(
                B, (0.0, 0.0, 0.0), polygons
            )
            ious[pair] = max(ious[pair], shared / (8 + 8 * ratio - shared))
    return ious


@leaf
def _cones(into_other: Matrix, apex: Point, polygons: Floats) -> float:
    """The signed volume from `apex` to what the cube's faces have inside the other box."""
    volume = 0.0
    for axis in range(3):
        first, second = (axis + 1) % 3, (axis + 2) % 3
        for sign in (-1.0, 1.0):
            for corner in range(4):
                polygons[0, corner, 0] = 1 if corner in (1, 2) else -1
                polygons[0, corner, 1] = 1 if corner >= 2 else -1
            count, current = 4, 0
            for row in into_other:
                a, b, offset = row[first], row[second], row[axis] * sign + row[3]
                for side in (-1.0, 1.0):
                    if count and side * offset + abs(a) + abs(b) > 1:
                        count = _clip(
                            polygons[current],
                            count,
                            side * a,
                            side * b,
                            side * offset - 1,
                            polygons[1 - current],
                        )
                        current = 1 - current
            points, area = polygons[current], 0.0
            for k in range(count):
                n = k + 1 if k + 1 < count else 0
                area += (points[k, 0] * points[n, 1] - points[n, 0] * points[k, 1]) / 2
            volume += area * (1 - sign * apex[axis]) / 3
    return volume


@leaf
def _clip(polygon: Floats, count: int, a: float, b: float, c: float, out: Floats) -> int:
    """Keep the part where a x + b y + c <= 0."""
    kept = 0
    x0, y0 = polygon[count - 1, 0], polygon[count - 1, 1]
    before = a * x0 + b * y0 + c
    for k in range(count):
        x, y = polygon[k, 0], polygon[k, 1]
        value = a * x + b * y + c
        if (value > 0) != (before > 0) and kept < len(out):
            share = before / (before - value)
            out[kept, 0], out[kept, 1] = x0 + share * (x - x0), y0 + share * (y - y0)
            kept += 1
        if value <= 0 and kept < len(out):
            out[kept, 0], out[kept, 1] = x, y
            kept += 1
        x0, y0, before = x, y, value
    return kept
