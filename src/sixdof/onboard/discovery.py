"""A mask, a box and a whole shape for each thing on a table, with nothing known of it.

Most things that stand are round about the vertical, or the same after half a turn. Whichever of
these the frame does not contradict supplies the far side. The rest is taken to be solid where it is
hidden, down to the table.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Bools, Floats
from sixdof.category.predictor import ObjectBox
from sixdof.category.segment import standing_objects
from sixdof.errors import SixdofError
from sixdof.estimate.plausibility import check_depth_range, checked_frame
from sixdof.formats.scene import Frame
from sixdof.geometry.camera import Camera, checked_masks, checked_rgb
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import frame_along
from sixdof.geometry.solids import circle, moved
from sixdof.onboard.fusion import Grid, distances, gather_votes, seen_share, surface_of, with_looks
from sixdof.onboard.views import Cutout, ReferenceView
from sixdof.parallel import run_jobs

UNKNOWN = "unknown"
_POINTS, _CELLS = 900, 64
_WAYS = circle(1, 120)
_LEAST_ROUND, _MOST_DENIED = 0.7, 0.05
_Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


@dataclass(frozen=True, eq=False)
class UnknownObject(ObjectBox):
    """Its y is the table's normal, and its x the longer side. The score is the share that was
    seen."""

    mesh: Mesh
    """Closed, in the box's frame. Its `seen` is false where it is guessed."""
    symmetry: str
    """What supplied the far side: `round`, `half turn` or `none`."""


def discover_objects(
    depth: ArrayLike,
    camera: Camera | ArrayLike,
    masks: ArrayLike | None = None,
    rgb: ArrayLike | None = None,
    *,
    depth_units: str = "mm",
    threads: int | None = None,
) -> list[UnknownObject]:
    """What stands on the frame's support plane: all of it, or an object for each of `masks`."""
    depth_mm, sized = checked_frame(depth, camera, depth_units)
    check_depth_range(depth_mm)
    plane, regions = standing_objects(depth_mm, sized)
    regions = regions if masks is None else checked_masks(masks, depth_mm.shape)
    if plane is None and regions:
        raise SixdofError("no support plane shows under any object; the table must be in view")
    frame = Frame(sized, depth_mm, None if rgb is None else checked_rgb(rgb, depth_mm.shape))

    def complete(index: int) -> UnknownObject | None:
        assert plane is not None
        try:
            return _completed(
                Cutout(ReferenceView(frame, regions[index])), plane, regions[index], index
            )
        except SixdofError as error:
            if masks is not None:
                raise SixdofError(f"mask {index}: {error}") from None
            return None  # A sliver that makes no solid is no object.

    return list(filter(None, run_jobs(complete, range(len(regions)), threads)))


def _completed(view: Cutout, plane: Floats, mask: Bools, index: int) -> UnknownObject:
    """The work is in a frame on the table under the object, with z up and y away from the
    camera."""
    pixels = view.spread(_POINTS)
    middle = np.median(view.points, axis=0)
    R = frame_along(plane[:3], middle).T
    T_cam_foot = Pose(R, middle - plane[:3] * (middle @ plane[:3] + plane[3]))
    points, normals = T_cam_foot.inverse().apply(view.cloud[pixels]), view.normals[pixels] @ R
    slack = 0.02 * np.linalg.norm(np.ptp(points, axis=0)) + view.noise_mm
    # A mask spills onto the table, and a sensor strews points along edges.
    own = _is_crowded(points) & (points[:, 2] > min(1.5 * slack, 0.2 * points[:, 2].max()))
    if own.sum() < 20:
        raise SixdofError("it does not rise above the table")
    points, normals = points[own], normals[own]

    def denied(copies: Floats) -> Bools:
        return view.contradicts(copies @ R.T + T_cam_foot.t, slack)

    symmetry, turns = "none", Pose.stack([])
    copies: Floats = np.empty((0, 3))
    if (axis := _axis_of_roundness(points, normals, slack)) is not None:
        spins = _turns_about(axis, np.arange(1, 8) * 45)
        is_round = denied(spins.apply(points)).mean(axis=0) < 0.15
        if is_round.mean() > _LEAST_ROUND:
            symmetry, turns, copies = "round", spins, spins.apply(points[is_round]).reshape(-1, 3)
    if not turns and (axis := _axis_of_half_turn(points, denied)) is not None:
        symmetry, turns = "half turn", _turns_about(axis, [180])
        copies = turns.apply(points)[0]
    copies = np.r_[points, copies[~denied(copies)]]

    reach = np.max(
        [np.quantile(x[:, :2] @ _WAYS.T, 0.995, axis=0) for x in (points, copies)], axis=0
    )
    top = np.quantile(points[:, 2], 0.997)
    low, high = np.append(copies[:, :2].min(axis=0), 0), np.append(copies[:, :2].max(axis=0), top)
    grid = Grid.around(low, high, _CELLS, [view])
    # Turned copies of the view count only where the view itself is blind.
    poses = T_cam_foot @ Pose.stack([Pose.identity(), turns.inverse()])
    votes = gather_votes(grid, [view] * len(poses), poses, [100.0] + [1.0] * len(turns), 1)
    centers = grid.centers()
    beyond = np.maximum(
        (centers[:, :, :1, :2] @ _WAYS.T - reach).max(axis=3),
        np.abs(centers[..., 2] - top / 2) - top / 2,
    )
    field = np.maximum(distances(votes, solid=True), (beyond / grid.band_mm).clip(-1, 1))
    mesh = with_looks(surface_of(field, grid), [view], poses[:1], grid.band_mm)

    T_foot_box, size_mm = _box_around(reach, top, symmetry == "round")
    mesh = moved(mesh, T_foot_box.inverse())
    return UnknownObject(
        UNKNOWN, T_cam_foot @ T_foot_box, size_mm, seen_share(mesh), mask, index, mesh, symmetry
    )


def _is_crowded(points: Floats) -> Bools:
    from scipy.spatial import KDTree

    gaps = KDTree(points).query(points, [8])[0][:, 0]
    return gaps < 4 * np.median(gaps)


def _turns_about(axis: Floats, angles_deg: ArrayLike) -> Pose:
    R, point = Pose.from_axis_angle((0, 0, 1), angles_deg).R, np.append(axis, 0)
    return Pose(R, point - R @ point)


def _axis_of_roundness(points: Floats, normals: Floats, slack: float) -> Floats | None:
    """The vertical line that the normals of the walls point at, refined on their radii."""
    walls = np.linalg.norm(normals[:, :2], axis=1) > 0.5
    if walls.sum() < 30:
        return None
    xy, z, across = points[walls, :2], points[walls, 2], normals[walls][:, [1, 0]] * (-1, 1)
    weights, offsets = np.ones(len(xy)), (across * xy).sum(axis=1)
    for _ in range(6):
        axis = np.linalg.lstsq(across * weights[:, None], offsets * weights, 1e-3)[0]
        weights = 1 / (1 + ((across @ axis - offsets) / (2 * slack)) ** 2)
    # Within one thin slice, and on one side of a wall, all points have one radius.
    faces_out = ((xy - axis) * normals[walls, :2]).sum(axis=1) > 0
    slices = np.unique(np.floor(z / slack) * 2 + faces_out, return_inverse=True)[1]
    for _ in range(6):
        radii = np.linalg.norm(xy - axis, axis=1) + 1e-9
        columns = np.c_[(xy - axis) / radii[:, None], radii]
        totals = np.bincount(slices, weights)
        columns -= (
            np.stack([np.bincount(slices, weights * c) for c in columns.T], axis=1)
            / totals[:, None]
        )[slices]
        weights = 1 / (1 + (columns[:, 2] / (0.5 * slack)) ** 2)
        step = np.linalg.lstsq(columns[:, :2] * weights[:, None], columns[:, 2] * weights, 1e-3)[0]
        axis = axis + step.clip(-slack, slack)
    is_near = np.linalg.norm(axis - xy.mean(axis=0)) < np.linalg.norm(np.ptp(xy, axis=0))
    return axis if is_near and (np.abs(columns[:, 2]) < 0.6 * slack).mean() > _LEAST_ROUND else None


def _axis_of_half_turn(points: Floats, denied: Callable[[Floats], Bools]) -> Floats | None:
    """Of the axes that the frame least denies, the one that makes the smallest object."""
    (left, near), (right, far) = np.quantile(points[:, :2], (0.005, 0.995), axis=0)
    xs = (left + right) / 2 + np.linspace(-0.1, 0.1, 7) * (right - left)
    ys = np.linspace((near + far) / 2, near + max(far - near, 1.3 * (right - left)) / 2, 14)
    axes = np.stack(np.meshgrid(xs, ys), axis=2).reshape(-1, 2)
    copies = np.repeat(points[None, :300], len(axes), axis=0)
    copies[..., :2] = 2 * axes[:, None] - copies[..., :2]
    shares = denied(copies).mean(axis=1)
    best = (shares + 0.03 * (axes[:, 1] - ys[0]) / (right - left)).argmin()
    return axes[best] if shares[best] < _MOST_DENIED else None


def _box_around(reach: Floats, top: float, is_round: bool) -> tuple[Pose, Floats]:
    """The upright box of least footprint, from how far the object reaches in each of `_WAYS`.

    That of a round object lies along its handle, which would otherwise end up in a corner.
    """
    quarter = len(_WAYS) // 4
    widths = reach + np.roll(reach, 2 * quarter)
    k = int((-widths if is_round else widths * np.roll(widths, -quarter)).argmin())
    k = k if widths[k] >= np.roll(widths, -quarter)[k] else k + quarter
    ahead, left, behind, right = np.roll(reach, -k)[::quarter]
    turn = Pose.from_axis_angle((0, 0, 1), k * 360 / len(_WAYS))
    center = turn.apply(((ahead - behind) / 2, (left - right) / 2, top / 2))
    return Pose(turn.R @ _Y_UP, center), np.array([ahead + behind, top, left + right])
