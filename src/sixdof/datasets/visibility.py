"""BOP's rule for which rendered pixels a camera sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Floats, Floats32
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.jit import f32, helper, kernel
from sixdof.render.depth import render_patch, render_scene

DELTA_MM = 15.0
"""A surface this far behind the measured one still counts as visible."""


def without_skew(K: Floats) -> Floats:
    """BOP's renderers ignore skew."""
    plain = K.copy()
    plain[0, 1] = 0
    plain.flags.writeable = False
    return plain


def visible_fractions(
    meshes: Sequence[Mesh],
    poses: Pose,
    camera: Camera,
    depth_mm: Floats32 | None = None,
    delta_mm: float = DELTA_MM,
) -> list[float]:
    """BOP's `visib_fract` of each instance. Without depth, only they hide each other."""
    width, height = camera.width, camera.height
    camera = Camera(without_skew(camera.K), width, height)
    if depth_mm is None:
        depth_mm, _ = render_scene(meshes, poses, camera)
    measured = camera.checked_depth(depth_mm)
    fractions = []
    for mesh, pose in zip(meshes, poses, strict=True):
        # The silhouette counts on a canvas of three by three images, so truncation shows.
        patch, (rows, cols) = render_patch(
            mesh, pose, camera, (-width, -height, 2 * width, 2 * height)
        )
        top, left = max(rows.start, 0), max(cols.start, 0)
        inside = patch[top - rows.start :, left - cols.start :]
        inside = inside[: max(height - top, 0), : max(width - left, 0)].copy()
        seen = _count_visible(inside, left, top, measured, camera.K, delta_mm)
        fractions.append(seen / max(int(np.count_nonzero(patch)), 1))
    return fractions


@kernel
def _count_visible(
    patch: Floats32, left: int, top: int, depth_mm: Floats32, K: Floats, delta_mm: float
) -> int:
    return mark_visibility(patch, left, top, depth_mm, f32(1), K, delta_mm)


@helper
def mark_visibility(
    patch: Floats32,
    left: int,
    top: int,
    depth: NDArray[Any],
    depth_scale: float,
    K: Floats,
    delta_mm: float,
) -> int:
    """Turn rendered depth into distance from the camera, negative where hidden; count the visible.

    A pixel is visible if nothing was measured there, or nothing over `delta_mm` in front of it.
    """
    height, width = patch.shape
    across = np.empty(width)
    for col in range(width):
        across[col] = ((left + col - K[0, 2]) / K[0, 0]) ** 2 + 1
    visible = 0
    for row in range(height):
        down = ((top + row - K[1, 2]) / K[1, 1]) ** 2
        rendered_row, measured_row = patch[row], depth[top + row, left:]
        for col in range(width):
            stretch = np.sqrt(across[col] + down)
            rendered = f32(rendered_row[col] * stretch)
            measured = f32(f32(measured_row[col]) * depth_scale * stretch)
            seen = (rendered > 0) & ((rendered - measured <= delta_mm) | (measured == 0))
            rendered_row[col] = rendered if seen else -rendered
            visible += seen
    return visible
