"""BOP's rule for which rendered pixels a camera sees."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Floats, Floats32
from sixdof.formats.masks import Mask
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


class Silhouette(NamedTuple):
    """One instance in an image."""

    full: Mask
    visible: Mask
    depth_mm: Floats32
    """Its rendered depth over the masks' box."""
    uncut: Mask
    """With what lies outside the image, so its box may start below 0."""

    @property
    def visible_fraction(self) -> float:
        return self.visible.area / max(self.uncut.area, 1)


def silhouettes(
    meshes: Sequence[Mesh],
    poses: Pose,
    camera: Camera,
    depth_mm: Floats32 | None = None,
    delta_mm: float = DELTA_MM,
) -> Iterator[Silhouette]:
    """BOP's masks and `visib_fract` of each instance. Without depth, only they hide each other."""
    width, height = camera.width, camera.height
    camera = Camera(without_skew(camera.K), width, height)
    if depth_mm is None:
        depth_mm, _ = render_scene(meshes, poses, camera)
    measured = camera.checked_depth(depth_mm)
    # The silhouette counts on a canvas of three by three images, so truncation shows.
    canvas = (-width, -height, 2 * width, 2 * height)
    for mesh, pose in zip(meshes, poses, strict=True):
        patch, (rows, cols) = render_patch(mesh, pose, camera, canvas)
        top, left = max(rows.start, 0), max(cols.start, 0)
        inside = patch[top - rows.start :, left - cols.start :]
        inside = inside[: max(height - top, 0), : max(width - left, 0)]
        marked, shape = inside.copy(), (height, width)
        if marked.size:
            _mark(marked, left, top, measured, camera.K, delta_mm)
        yield Silhouette(
            Mask(marked != 0, top, left, shape),
            Mask(marked > 0, top, left, shape),
            inside,
            Mask(patch > 0, rows.start, cols.start, shape),
        )


def visible_fractions(
    meshes: Sequence[Mesh],
    poses: Pose,
    camera: Camera,
    depth_mm: Floats32 | None = None,
    delta_mm: float = DELTA_MM,
) -> list[float]:
    return [one.visible_fraction for one in silhouettes(meshes, poses, camera, depth_mm, delta_mm)]


@kernel
def _mark(
    patch: Floats32, left: int, top: int, depth_mm: Floats32, K: Floats, delta_mm: float
) -> int:
    return mark_visibility(patch, left, top, depth_mm, f32(1), K, delta_mm, np.bool_(True))


@helper
def mark_visibility(
    patch: Floats32,
    left: int,
    top: int,
    depth: NDArray[Any],
    depth_scale: float,
    K: Floats,
    delta_mm: float,
    holes_show: Any,
) -> int:
    """Turn rendered depth into distance from the camera, negative where hidden; count the visible.

    A pixel is visible if nothing was measured over `delta_mm` in front of it. Where depth is
    missing, it is visible if `holes_show` (BOP19) and hidden if not (BOP18).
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
            seen = (rendered > 0) & (
                holes_show if measured == 0 else rendered - measured <= delta_mm
            )
            rendered_row[col] = rendered if seen else -rendered
            visible += seen
    return visible
