"""What the estimator returns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sixdof.arrays import Bools, Floats32
from sixdof.formats.coco import box_around
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.render.depth import for_opencv_pixels, render_patch


@dataclass(frozen=True, eq=False)
class Detection:
    """One instance of an object in a frame. `pose` maps object to camera, in millimetres."""

    obj_id: int
    pose: Pose
    score: float
    """From 0 to 1, and comparable across objects."""
    mesh: Mesh = field(repr=False)
    camera: Camera = field(repr=False)
    _depth_mm: Floats32 = field(repr=False)
    _tolerance_mm: float = field(repr=False)

    @cached_property
    def _patch(self) -> tuple[Floats32, tuple[slice, slice]]:
        return render_patch(self.mesh, self.pose, for_opencv_pixels(self.camera))

    @property
    def box(self) -> tuple[int, int, int, int]:
        """x, y, width and height of the silhouette in the image, hidden parts included."""
        patch, (rows, cols) = self._patch
        x, y, width, height = map(int, box_around(patch > 0))
        return (cols.start + x, rows.start + y, width, height) if width else (0, 0, 0, 0)

    @property
    def mask(self) -> Bools:
        """The pixels of the silhouette that nothing hides."""
        patch, place = self._patch
        mask, measured = np.zeros(self._depth_mm.shape, bool), self._depth_mm[place]
        mask[place] = (patch > 0) & ((measured == 0) | (patch - measured < self._tolerance_mm))
        return mask
