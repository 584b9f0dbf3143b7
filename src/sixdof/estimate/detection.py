"""What the estimator returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sixdof.arrays import Bools, Ints
from sixdof.estimate.choose import Choice, tolerance_mm
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.scene import PreparedScene
from sixdof.formats.masks import Mask
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.render.depth import for_opencv_pixels, render_patch, render_scene


@dataclass(frozen=True, eq=False)
class Detection:
    """One instance of an object in a frame. `pose` maps object to camera, in millimetres."""

    obj_id: int
    pose: Pose
    score: float
    """From 0 to 1, and comparable across objects."""
    mesh: Mesh = field(repr=False)
    camera: Camera = field(repr=False)
    _owners: Callable[[], Ints] = field(repr=False)
    _index: int = field(repr=False)

    @property
    def box(self) -> tuple[int, int, int, int]:
        """x, y, width and height of the silhouette in the image, hidden parts included."""
        patch, (rows, cols) = render_patch(self.mesh, self.pose, for_opencv_pixels(self.camera))
        shape = self.camera.height, self.camera.width
        x, y, width, height = Mask(patch > 0, rows.start, cols.start, shape).box()
        return x, y, width, height

    @property
    def mask(self) -> Bools:
        """The pixels of the silhouette that nothing hides. No two of a frame's masks overlap."""
        return self._owners() == self._index


class _Owners:
    """Which detection each pixel shows. It is rendered when a mask is first asked for."""

    def __init__(
        self, scene: PreparedScene, meshes: list[Mesh], poses: Pose, slack_mm: list[float]
    ) -> None:
        self._inputs = scene.depth_mm, scene.camera, meshes, poses, np.array(slack_mm)
        self._image: Ints | None = None

    def __call__(self) -> Ints:
        if self._image is None:
            measured, camera, meshes, poses, slack_mm = self._inputs
            depth, owners = render_scene(meshes, poses, for_opencv_pixels(camera))
            self._image = np.where(
                (measured == 0) | (depth - measured < slack_mm[owners]), owners, -1
            )
        return self._image


def as_detections(
    scene: PreparedScene, parts: Mapping[int, PreparedModel], found: Sequence[Choice]
) -> list[Detection]:
    meshes = [parts[one.obj_id].model.mesh for one in found]
    slack_mm = [
        2 * tolerance_mm(scene, parts[one.obj_id], one.pose.apply(mesh.center)[2])
        for one, mesh in zip(found, meshes, strict=True)
    ]
    owners = _Owners(scene, meshes, Pose.stack([one.pose for one in found]), slack_mm)
    return [
        Detection(one.obj_id, one.pose, one.score, meshes[k], scene.camera, owners, k)
        for k, one in enumerate(found)
    ]
