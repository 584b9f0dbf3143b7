"""The pose and size of an object from one posed example of its category, without training.

Many rotations of the example are stretched over the new object. For each, every point is matched to
the example's point that is most alike in place, normal and, if asked, DINOv2 feature; the
similarity solver turns the matches into a better pose. The one that fits best wins.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats, Ints
from sixdof.category.predictor import ObjectBox
from sixdof.category.segment import standing_objects
from sixdof.datasets.nocs_maps import Box, checked_sides
from sixdof.errors import SixdofError, located
from sixdof.estimate.plausibility import checked_frame
from sixdof.formats.scene import Frame
from sixdof.geometry.camera import Camera, checked_mask
from sixdof.geometry.pose import Pose, as_pose
from sixdof.geometry.rotations import frame_along, from_quaternions, spread_quaternions
from sixdof.geometry.solids import circle
from sixdof.geometry.solvers.registration import fit_umeyama, register
from sixdof.onboard.template import features_at, template_of
from sixdof.onboard.view_poses import checked_view_pose
from sixdof.onboard.views import Cutout, ReferenceView

_ROTATIONS, _YAWS = 400, 12
_STAGES = ((80, 1, 70), (160, 3, 2), (350, 2, 8), (600, 4, 1))
"""Points, steps of matching, and how many guesses are kept."""
_FEW, _SPINS = 3, Pose.from_axis_angle((0, 1, 0), np.arange(24) * 15).R
_SNAP = np.sin(np.radians(17))
_FEATURES = 6
# What a difference weighs beside a distance of the box's diagonal.
_OF_NORMAL, _OF_FEATURE = 0.09, 0.1
_REACH = 0.13
_OF_DENIAL, _OF_STRETCH, _OF_STANDING = 0.6, 0.05, 0.06


class _Guesses(NamedTuple):
    """`R (scales * template) + t`, in rows."""

    R: Floats
    scales: Floats
    t: Floats


class _Query(NamedTuple):
    view: Cutout
    points: Floats
    normals: Floats
    features: Floats
    up: Floats | None


class CategoryExample:
    """One example: a view whose pose is the centre of the object's box, with y up, and its size.

    With `dinov2`, both frames need colour, and the extra of that name must be installed.
    """

    def __init__(
        self,
        reference: ReferenceView,
        size_mm: ArrayLike,
        *,
        category: str = "object",
        dinov2: bool = False,
    ) -> None:
        from scipy.spatial import KDTree

        with located(reference.name or "the example"):
            if reference.pose is None:
                raise SixdofError("it needs a pose")
            view = Cutout(reference)
            box = Box(checked_view_pose(as_pose(reference.pose), view), checked_sides(size_mm))
            self._template = template = template_of(view, box, features=dinov2)
        self._category, self._dinov2 = category, dinov2
        self._basis = np.linalg.svd(template.features[:600], full_matrices=False)[2][:_FEATURES].T
        self._features = template.features @ self._basis
        self._tree = KDTree(_joined(template.points, template.normals, self._features))

    def match(
        self,
        depth: ArrayLike,
        camera: Camera | ArrayLike,
        mask: ArrayLike,
        rgb: ArrayLike | None = None,
        *,
        depth_units: str = "mm",
    ) -> ObjectBox:
        """The box of the masked instance. On a table, standing upright counts in a pose's
        favour."""
        depth_mm, sized = checked_frame(depth, camera, depth_units)
        region = checked_mask(mask, depth_mm.shape)
        with located("the object"):
            view = Cutout(ReferenceView(Frame(sized, depth_mm, rgb), region))  # type: ignore[arg-type]
            pixels = view.spread(_STAGES[-1][0])
            looks = (
                features_at(view, pixels) @ self._basis
                if self._dinov2
                else view.cloud[pixels][:, :0]
            )
        plane = standing_objects(depth_mm, sized).plane
        query = _Query(
            view,
            view.cloud[pixels],
            view.normals[pixels],
            looks,
            None if plane is None else plane[:3],
        )

        R = self._rotations(query)
        guesses = self._stretched(_Guesses(R, np.ones((len(R), 3)), np.zeros((len(R), 3))), query)
        for count, steps, kept in _STAGES:
            if self._template.is_turned and len(guesses.R) < _FEW:
                guesses = self._stretched(_spun(guesses), query)
            for _ in range(steps):
                guesses = self._stretched(self._aligned(guesses, query, count), query)
            costs = self._costs(guesses, query, count)
            best = np.argsort(costs, kind="stable")[:kept]
            guesses = _Guesses._make(column[best] for column in guesses)
        (R,), (scales,), (t,) = guesses
        score = float(np.clip(1 - costs.min(), 0, 1))
        return ObjectBox(
            self._category, Pose(R, t), scales * self._template.sides, score, region, 0
        )

    def _rotations(self, query: _Query) -> Floats:
        """All round; about its own axes and the table's; and what the features alone agree on."""
        found = [from_quaternions(spread_quaternions(_ROTATIONS))]
        axes = np.linalg.eigh(np.cov(query.points.T))[1].T
        for y in (*axes, *-axes, *([] if query.up is None else [query.up])):
            x = circle(1, _YAWS) @ frame_along(y, np.array([0.0, 1, 0]))[:2]
            found.append(np.stack([x, np.broadcast_to(y, x.shape), np.cross(x, y)], axis=2))
        if self._dinov2:
            alike = self._template.points[(query.features @ self._features.T).argmax(axis=1)]
            noise = 0.1 * np.linalg.norm(np.ptp(query.points, axis=0))
            if (agreed := register(alike, query.points, noise, strict=False)).solved:
                found.append(agreed.R[None])
        return np.concatenate(found)

    def _stretched(self, guesses: _Guesses, query: _Query) -> _Guesses:
        """Make the example's side that faces the camera reach as far as the object, on each
        axis."""
        points, normals = self._template.points[:500], self._template.normals[:500]
        facing = (query.points.mean(axis=0) @ guesses.R) @ normals.T < -0.2 * query.points[
            :, 2
        ].mean()
        facing |= facing.sum(axis=1, keepdims=True) < 10
        ranked = np.sort(np.where(facing[..., None], points, np.inf), axis=1)
        ends = (facing.sum(axis=1)[:, None] * np.array([0.015, 0.985])).astype(int)
        own = np.take_along_axis(ranked, ends[..., None], axis=1)
        seen = np.quantile(query.points @ guesses.R, (0.015, 0.985), axis=1).swapaxes(0, 1)
        own_spans, spans = own[:, 1] - own[:, 0], seen[:, 1] - seen[:, 0]
        common = np.linalg.norm(spans, axis=1, keepdims=True) / np.linalg.norm(
            own_spans, axis=1, keepdims=True
        )
        # An axis tells its own scale as far as the view shows the whole of it.
        trust = (own_spans / self._template.sides).clip(0.02, 1) ** 4
        logs = np.log((spans + 1e-9) / (own_spans + 1e-9) / common).clip(-1, 1) * trust
        if self._template.is_turned:
            logs[:, ::2] = (logs[:, ::2].sum(axis=1) / np.maximum(trust[:, ::2].sum(axis=1), 1))[
                :, None
            ]
        scales = common * np.exp(logs)
        shifts = seen.mean(axis=1) - scales * own.mean(axis=1)
        return _Guesses(guesses.R, scales, (guesses.R @ shifts[..., None])[..., 0])

    def _matches(self, guesses: _Guesses, query: _Query, count: int) -> tuple[Floats, Ints]:
        R, scales, t = guesses
        points = (query.points[:count] - t[:, None]) @ R / scales[:, None]
        normals = query.normals[:count] @ R * scales[:, None]
        normals /= np.linalg.norm(normals, axis=2, keepdims=True)
        looks = np.broadcast_to(
            query.features[:count], (*points.shape[:2], query.features.shape[1])
        )
        return self._tree.query(_joined(points, normals, looks), eps=0.3)

    def _aligned(self, guesses: _Guesses, query: _Query, count: int) -> _Guesses:
        gaps, nearest = self._matches(guesses, query, count)
        # Each point also stands a little way out along its normal, so that normals turn the fit.
        lever = 0.3 * np.linalg.norm(guesses.scales * self._template.sides, axis=1)[:, None, None]
        normals = self._template.normals[nearest] / guesses.scales[:, None]
        source = self._template.points[nearest] * guesses.scales[:, None]
        source = source + lever * normals / np.linalg.norm(normals, axis=2, keepdims=True)
        target = query.points[:count] + lever * query.normals[:count]
        found = fit_umeyama(source, target, weights=1 / (1 + (gaps / _REACH) ** 4), strict=False)
        R = np.where(found.solved[:, None, None], found.R, guesses.R)
        return guesses._replace(R=R if query.up is None else _settled(R, query.up))

    def _costs(self, guesses: _Guesses, query: _Query, count: int) -> Floats:
        R, scales, t = guesses
        gaps, _ = self._matches(guesses, query, count)
        placed = (self._template.points[:count] * scales[:, None]) @ R.swapaxes(1, 2) + t[:, None]
        slack = 0.025 * np.linalg.norm(np.ptp(query.points, axis=0)) + query.view.noise_mm
        costs = np.minimum(gaps / _REACH, 1).mean(axis=1)
        costs += _OF_DENIAL * query.view.contradicts(placed, slack).mean(axis=1)
        costs += _OF_STRETCH * np.ptp(np.log(scales), axis=1)
        return (
            costs if query.up is None else costs - _OF_STANDING * (query.up @ R[:, :, 1].T > 0.96)
        )


def _spun(guesses: _Guesses) -> _Guesses:
    """Each guess at every turn about y. Only a handle or the like tells those apart."""
    scales, t = (column.repeat(len(_SPINS), axis=0) for column in guesses[1:])
    return _Guesses((guesses.R[:, None] @ _SPINS).reshape(-1, 3, 3), scales, t)


def _settled(R: Floats, up: Floats) -> Floats:
    """What nearly stands, or nearly lies, on the table does so exactly."""
    y = R[:, :, 1]
    rise = (y @ up)[:, None]
    wanted = np.where(1 - rise**2 < _SNAP**2, np.sign(rise) * up, y)
    wanted = np.where(np.abs(rise) < _SNAP / 2, y - rise * up, wanted)
    return (
        from_quaternions(
            np.c_[np.linalg.norm(wanted, axis=1) + (y * wanted).sum(axis=1), np.cross(y, wanted)]
        )
        @ R
    )


def _joined(points: Floats, normals: Floats, features: Floats) -> Floats:
    return np.concatenate([points, _OF_NORMAL * normals, _OF_FEATURE * features], axis=-1)
