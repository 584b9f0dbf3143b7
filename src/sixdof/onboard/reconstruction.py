"""From reference views to a mesh: place the views, fuse them, align each to the result, repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sixdof.arrays import Floats
from sixdof.errors import SixdofError, located, warn
from sixdof.estimate.part import PreparedModel, prepare_model
from sixdof.estimate.refine import refine
from sixdof.estimate.search import Query, Settings, search
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose, as_pose
from sixdof.geometry.solvers.least_squares import RIGID, least_squares
from sixdof.onboard.fusion import Grid, distances, gather_votes, seen_share, surface_of, with_looks
from sixdof.onboard.view_poses import rigid_pose, units_complaint
from sixdof.onboard.views import Cutout, ReferenceView, UselessView
from sixdof.parallel import run_jobs
from sixdof.render.depth import for_opencv_pixels, render_depth

ROUGH_CELLS, _FINE_CELLS = 80, 130
MOST_VIEWS = 400
_ALIGNMENTS = 3
_LEAST_FIT, _LARGEST_CORRECTION = 0.6, 0.25
_ENOUGH_VIEWS, _ENOUGH_SEEN = 6, 0.6
_LEAST_SCORE, _MOST_DENIED = 0.12, 0.06
_UNPLACED = "it shares too little surface with the others"


@dataclass(frozen=True, eq=False)
class Reconstruction:
    mesh: Mesh
    """Closed and coloured. Its `seen` is false where the surface is guessed."""
    seen_share: float
    poses: dict[int, Pose]
    """The refined pose in each view that was used, by its index."""
    dropped: dict[int, str]
    """Why each of the others was not."""
    names: list[str]
    """Of all the views."""
    residual_mm: float
    """The median distance of the views' depth from the mesh."""
    warnings: list[str]


def reconstruct(views: Sequence[ReferenceView], *, threads: int | None = None) -> Reconstruction:
    """A mesh from masked RGB-D views, in the frame of their poses.

    Unless most views have a pose, the others are registered to them. If none has, the object's
    frame has the camera axes of the first view that fits, about the middle of what it shows.
    """
    if not 0 < len(views) <= MOST_VIEWS:
        raise SixdofError(f"there are {len(views)} reference views, expected 1 to {MOST_VIEWS}")
    names = [view.name or f"view {k}" for k, view in enumerate(views)]
    work = _Work(names, threads)
    for k, view in enumerate(views):
        work.add(k, view)
    work.require_enough()
    given = dict(work.poses)
    if given:
        work.drop_strays()
        work.place_the_rest()
    else:
        given = work.register()
    for _ in range(_ALIGNMENTS * (len(work.poses) > 1)):
        work.align(given)
    mesh = fuse(*work.placed(), _FINE_CELLS, threads)
    residual = float(
        np.median(
            [np.median(np.abs(_gaps(mesh, *pair))) for pair in zip(*work.placed(), strict=True)]
        )
    )

    share, complaints = seen_share(mesh), []
    if work.dropped:
        complaints.append(
            f"{len(work.dropped)} of {len(views)} views were dropped: {work.reasons()}"
        )
    if share < _ENOUGH_SEEN:
        complaints.append(
            f"the views show only {share:.0%} of the surface, so the object will not be found from "
            "other sides; add views from those"
        )
    elif len(work.poses) < _ENOUGH_VIEWS:
        complaints.append(
            f"the mesh rests on only {len(work.poses)} views; {_ENOUGH_VIEWS} or more even out "
            "noise"
        )
    return Reconstruction(mesh, share, work.poses, work.dropped, names, residual, warn(*complaints))


def fuse(views: Sequence[Cutout], poses: Pose, cells: int, threads: int | None) -> Mesh:
    clouds = [
        pose.inverse().apply(view.points[::3]) for view, pose in zip(views, poses, strict=True)
    ]
    low, high = np.quantile(np.concatenate(clouds), (0.0005, 0.9995), axis=0)
    # Few views leave the far side open, and its guess needs room.
    room = np.linalg.norm(high - low) * (0.02 + 0.1 / len(views))
    grid = Grid.around(low - room, high + room, cells, views)
    field = distances(gather_votes(grid, views, poses, [1.0] * len(views), threads))
    return with_looks(surface_of(field, grid), views, poses, grid.band_mm)


def _gaps(mesh: Mesh, view: Cutout, pose: Pose) -> Floats:
    """Measured less rendered depth over the mask; infinite where the mesh is not."""
    rendered = render_depth(mesh, pose, for_opencv_pixels(view.camera), threads=1)[view.solid]
    return np.where(rendered > 0, view.points[:, 2] - rendered, np.inf)


class _Work:
    def __init__(self, names: list[str], threads: int | None) -> None:
        self._names, self._threads = names, threads
        self._views: dict[int, Cutout] = {}
        self.poses: dict[int, Pose] = {}
        self.dropped: dict[int, str] = {}
        self._posed = 0

    def add(self, index: int, view: ReferenceView) -> None:
        with located(self._names[index]):
            try:
                self._views[index] = Cutout(view)
            except UselessView as reason:
                self.dropped[index] = str(reason)
                return
            if view.pose is not None:
                self.poses[index] = rigid_pose(as_pose(view.pose))

    def placed(self) -> tuple[list[Cutout], Pose]:
        return [self._views[k] for k in self.poses], Pose.stack(list(self.poses.values()))

    def reasons(self) -> str:
        listed = [f"{self._names[k]}: {why}" for k, why in sorted(self.dropped.items())]
        return "; ".join(listed[:3]) + "; ..." * (len(listed) > 3)

    def require_enough(self) -> None:
        if not self._views:
            raise SixdofError(f"no view can be used: {self.reasons()}")

    def _drop(self, reasons: dict[int, str]) -> None:
        """A mesh from the smaller part of views that disagree could be of anything."""
        self.dropped |= reasons
        self.poses = {k: pose for k, pose in self.poses.items() if k not in reasons}
        if 2 * len(self.poses) <= self._posed:
            raise SixdofError(
                f"the views disagree: only {len(self.poses)} of {self._posed} fit one shape; check "
                f"that poses map object to camera, and the masks and cameras ({self.reasons()})"
            )

    def drop_strays(self) -> None:
        """Views whose masked points lie nowhere near those of the others."""
        self._posed = len(self.poses)
        clouds = {
            k: pose.inverse().apply(self._views[k].points[::5]) for k, pose in self.poses.items()
        }
        middles = np.array([np.median(cloud, axis=0) for cloud in clouds.values()])
        size = np.median([np.linalg.norm(np.ptp(cloud, axis=0)) for cloud in clouds.values()])
        offsets = np.linalg.norm(middles - np.median(middles, axis=0), axis=1)
        strays = {
            k: f"its mask lies {offset:.0f} mm from where the other views have the object"
            for k, offset in zip(clouds, offsets, strict=True)
            if offset > 0.55 * size
        }
        complaints = {k: units_complaint(pose, self._views[k]) for k, pose in self.poses.items()}
        for k in complaints if all(complaints.values()) else strays:
            if complaints[k]:
                raise SixdofError(f"{self._names[k]}: {complaints[k]}")
        self._drop(strays)

    def place_the_rest(self) -> None:
        """A few views without a pose are left out. Many are found, as after a posed first frame."""
        unposed = [k for k in self._views if k not in self.poses and k not in self.dropped]
        if len(unposed) < len(self.poses):
            self.dropped |= dict.fromkeys(unposed, "it has no pose")
        else:
            self.dropped |= dict.fromkeys(self._grow(), _UNPLACED)
            self._posed = len(self.poses)

    def _model(self) -> PreparedModel:
        return prepare_model(Model(fuse(*self.placed(), ROUGH_CELLS, self._threads)))

    def align(self, given: dict[int, Pose]) -> None:
        """Move each view onto the consensus of all, and drop those that do not get there."""
        part = self._model()
        mesh = part.model.mesh

        def aligned(k: int) -> tuple[Pose, float]:
            view = self._views[k]
            pose = refine(view.scene, part, self.poses[k], threads=1)
            pose = refine(view.scene, part, pose, "fine", threads=1)[0]
            return pose, _fit(part, view, pose)

        found = dict(
            zip(self.poses, run_jobs(aligned, list(self.poses), self._threads), strict=True)
        )
        marks, reasons = mesh.vertices[:: len(mesh.vertices) // 50 + 1], {}
        for k, (pose, fit) in found.items():
            shift = np.linalg.norm(
                pose.apply(marks) - given.get(k, pose).apply(marks), axis=1
            ).max()
            if fit < _LEAST_FIT:
                reasons[k] = f"only {fit:.0%} of it fits the others, so its pose or mask is wrong"
            elif shift > _LARGEST_CORRECTION * part.diameter_mm:
                reasons[k] = f"its pose is {shift:.0f} mm off"
        self.poses = {k: pose for k, (pose, _) in found.items()}
        self._drop(reasons)
        # Together the views can drift. Bring the object's frame back to where they were given.
        if anchors := [k for k in given if k in self.poses]:
            stated = np.concatenate(
                [(given[k].inverse() @ self.poses[k]).apply(marks) for k in anchors]
            )
            # A rod's turn about its axis is left to chance, which does its shape no harm.
            own = np.tile(marks, (len(anchors), 1)).astype(float)
            drift = least_squares(own.T.copy(), stated.T.copy(), np.ones(len(own)), RIGID)
            back = Pose(drift[:3, :3], drift[:3, 3]).inverse()
            self.poses = {k: pose @ back for k, pose in self.poses.items()}

    def register(self) -> dict[int, Pose]:
        """Grow a model from the first view, or if that is bad a later one. Gives the first pose."""
        usable, tries = list(self._views), []
        for seed in dict.fromkeys(usable[len(usable) * k // 3] for k in range(3)):
            self.poses = {seed: self._facing(seed)}
            tries.append((self._grow(), self.poses))
            if 2 * len(self.poses) > len(usable):
                break
        unplaced, poses = min(tries, key=lambda attempt: len(attempt[0]))
        first = min(poses)
        move = poses[first].inverse() @ self._facing(first)
        self.poses, self._posed = {k: pose @ move for k, pose in poses.items()}, len(usable)
        self._drop(dict.fromkeys(unplaced, _UNPLACED))
        return {first: self.poses[first]}

    def _facing(self, index: int) -> Pose:
        return Pose(np.eye(3), np.median(self._views[index].points, axis=0))

    def _grow(self) -> list[int]:
        """Find the model of the placed views in the others, again and again. Gives those left."""
        while waiting := [k for k in self._views if k not in self.poses and k not in self.dropped]:
            found = run_jobs(partial(self._find, self._model()), waiting, self._threads)
            best = max(score for _, score in found)
            if best < _LEAST_SCORE:
                break
            # Only the surest are taken, since one wrong view would attract more.
            self.poses |= {
                k: pose
                for k, (pose, score) in zip(waiting, found, strict=True)
                if score >= max(0.7 * best, _LEAST_SCORE)
            }
        self.poses = dict(sorted(self.poses.items()))
        return waiting

    def _find(self, part: PreparedModel, index: int) -> tuple[Pose, float]:
        """A view's pose and its score; 0 if it puts surface where the placed views saw none."""
        view = self._views[index]
        found = search(view.scene, {1: Query(part, 1, 0.0, view.mask)}, Settings(threads=1))
        if not found:
            return Pose.identity(), 0.0
        pose, slack = found[0].pose, 0.03 * part.diameter_mm + 2 * view.noise_mm
        points = pose.inverse().apply(view.points[::7])
        denied = [
            other.contradicts(own.apply(points), slack)
            for other, own in zip(*self.placed(), strict=True)
        ]
        is_possible = (np.mean(denied, axis=0) > 0.3).mean() < _MOST_DENIED
        return pose, found[0].score * _fit(part, view, pose) * is_possible


def _fit(part: PreparedModel, view: Cutout, pose: Pose) -> float:
    """The share of the masked depth that lies on the model."""
    slack = 0.03 * part.diameter_mm + 3 * view.noise_mm
    gaps = _gaps(part.mesh, view, pose @ Pose(np.eye(3), part.model.mesh.center))
    return float((np.abs(gaps) < slack).mean())
