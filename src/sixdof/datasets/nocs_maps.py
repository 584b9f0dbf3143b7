"""NOCS maps to and from poses, and the true boxes of a NOCS frame.

A NOCS map gives each pixel's point in the object's frame: centred on its box, whose diagonal is 1.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats
from sixdof.errors import SixdofError, located
from sixdof.formats.nocs_dataset import NocsFrame, NocsInstance
from sixdof.geometry.camera import Camera, camera_for, checked_mask
from sixdof.geometry.checks import numbers, positive
from sixdof.geometry.pose import Pose, PoseLike, as_pose
from sixdof.geometry.solvers.registration import register
from sixdof.geometry.solvers.soundness import RegistrationError

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_MOST_POINTS = 4000
_NOISE_OF_EXTENT = 0.06
_FEWEST_HANDLE_PIXELS = 20


class Box(NamedTuple):
    """A box with these sides, centred on the pose."""

    pose: Pose
    size_mm: Floats

    @property
    def corners(self) -> Floats:
        """Two that differ in one bit of their index share an edge."""
        return self.pose.apply(_CORNERS * self.size_mm)

    def as_nocs(self) -> tuple[Floats, Floats]:
        """`[sR | t]` in metres, and the sides over s."""
        diagonal = np.linalg.norm(self.size_mm)
        return Pose(
            self.pose.R * diagonal / 1000, self.pose.t / 1000
        ).as_matrix(), self.size_mm / diagonal


class TrueBox(NamedTuple):
    instance: NocsInstance
    box: Box
    handle_visible: bool
    """False only for a mug that is seen without its handle."""


def nocs_map(
    depth_mm: ArrayLike, camera: Camera | ArrayLike, pose: PoseLike, size_mm: ArrayLike
) -> Floats:
    """(height, width, 3): each measured point in the frame of this box; NaN where there is none."""
    points = camera_for(camera, depth_mm).backproject(depth_mm)
    diagonal = np.linalg.norm(checked_sides(size_mm))
    coordinates = as_pose(pose).inverse().apply(points.reshape(-1, 3)).reshape(points.shape)
    return np.where(points[..., 2:] > 0, coordinates / diagonal, np.nan)


def box_from_nocs_map(
    coordinates: ArrayLike,
    mask: ArrayLike,
    depth_mm: ArrayLike,
    camera: Camera | ArrayLike,
    size_mm: ArrayLike | None = None,
) -> Box:
    """The box that brings the map's points onto the depth image, robustly.

    Its sides reach as far as the masked coordinates do. If `size_mm` is known, the pose is then
    fitted to the map's pixels alone, which is more exact than any depth camera.
    """
    camera = camera_for(camera, depth_mm)
    depth, values = camera.checked_depth(depth_mm), np.asarray(coordinates, np.float64)
    if values.shape != (*depth.shape, 3):
        raise SixdofError(f"the map has shape {values.shape}, expected {(*depth.shape, 3)}")
    rows, cols = np.nonzero(checked_mask(mask, depth.shape) & np.isfinite(values).all(axis=2))
    reach = 2 * np.abs(values[rows, cols]).max(axis=0, initial=0)
    if len(rows) and (np.abs(values[rows, cols]).max(axis=1) > 0.55).mean() > 0.3:
        raise SixdofError(
            "the map's values are not from -0.5 to 0.5; decode a coordinate image first"
        )
    step = len(rows) // _MOST_POINTS + 1
    rows, cols = rows[::step], cols[::step]
    source, z = values[rows, cols], depth[rows, cols]
    rays = np.c_[cols, rows, np.ones(len(rows))] @ np.linalg.inv(camera.K).T
    if np.count_nonzero(z) < 3:
        raise RegistrationError("the mask has under three pixels with depth")
    distance = np.median(z[z > 0])
    noise = _NOISE_OF_EXTENT * distance * np.linalg.norm(np.ptp(rays, axis=0))
    found = register(source, rays * z[:, None], max(float(noise), 3.0), weights=z > 0)
    if size_mm is None:
        return Box(found.pose, reach * found.s)
    sides = checked_sides(size_mm)
    diagonal = float(np.linalg.norm(sides))
    start = Pose(found.R, found.t * diagonal / found.s)
    return Box(_reprojected(start, source * diagonal, rays, camera), sides)


def checked_sides(size_mm: ArrayLike) -> Floats:
    if (sides := numbers("size", size_mm, (3,))).min() < 0 or not sides.any():
        raise SixdofError(f"the size is {sides.tolist()}, expected three lengths")
    return sides


def _reprojected(start: Pose, points: Floats, rays: Floats, camera: Camera) -> Pose:
    """The pose near `start` that brings the points onto their rays."""
    from scipy.optimize import least_squares
    from scipy.spatial.transform import Rotation

    def pose(change: Floats) -> Pose:
        return Pose(start.R @ Rotation.from_rotvec(change[:3]).as_matrix(), start.t + change[3:])

    def pixel_errors(change: Floats) -> Floats:
        seen = pose(change).apply(points)
        return (seen[:, :2] / seen[:, 2:] - rays[:, :2]).ravel() * camera.K[0, 0]

    return pose(least_squares(pixel_errors, np.zeros(6), loss="soft_l1", x_scale="jac").x)


def true_boxes(frame: NocsFrame) -> list[TrueBox]:
    """From the frame's file under `gts` and from `obj_models`, else from its coordinate map.

    An instance whose pose nothing gives, for it has only a few pixels, is left out.
    """
    stored, dataset, found = frame.stored_truth(), frame.dataset, []
    for k, one in enumerate(frame.instances):
        sides = stored["scales"][k] if "scales" in stored else dataset.model_proportions(one.model)
        if sides is None:
            sides = 2 * np.abs(frame.coordinates[one.mask]).max(axis=0)
        with located(f"{frame.stem} instance {one.instance_id}"):
            if "RTs" in stored:
                pose = Pose.from_matrix(stored["RTs"][k])
                scale = positive("the scale", float(np.cbrt(np.linalg.det(pose.R))))
                box = Box(Pose(pose.R / scale, 1000 * pose.t), 1000 * scale * sides)
            elif fitted := _fitted(frame, one, sides):
                box = fitted
            else:
                continue
        is_mug = dataset.categories[one.class_id - 1].lower() == "mug"
        if is_mug and "handle_visibility" in stored:
            shows = bool(stored["handle_visibility"][k])
        else:
            can_tell = is_mug and frame.path("coord.png").exists()
            shows = not can_tell or shows_handle(frame.coordinates[one.mask], box.size_mm)
        found.append(TrueBox(one, box, shows))
    return found


def _fitted(frame: NocsFrame, one: NocsInstance, sides: Floats) -> Box | None:
    size_mm = frame.dataset.model_size_mm(one.model)
    try:
        box = box_from_nocs_map(frame.coordinates, one.mask, frame.depth_mm, frame.camera, size_mm)
    except RegistrationError:
        return None
    if size_mm is not None:
        return box
    seen = 2 * np.abs(frame.coordinates[one.mask]).max(axis=0)
    return Box(box.pose, sides * np.linalg.norm(box.size_mm) / np.linalg.norm(seen))


def shows_handle(coordinates: Floats, size: Floats) -> bool:
    """Whether enough of a mug's seen coordinates (N, 3) lie beyond its body, along x."""
    long, _, wide = size / np.linalg.norm(size)
    beyond = coordinates[:, 0] > wide - long / 2 + 0.2 * (long - wide)
    return int(beyond.sum()) >= _FEWEST_HANDLE_PIXELS
