"""Rigid moves under which a surface nearly lies on itself.

All rotations about the centroid are scored roughly, and the best of each neighbourhood is then
aligned. Principal axes are not used: they are arbitrary for a cube or a gear, and one small feature
turns them.
"""

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import from_quaternions, spread_quaternions
from sixdof.geometry.surface import Surface
from sixdof.symmetry.axes import Axis

_ROTATIONS, _SHORTLIST, _MOST_SEEDS = 20_000, 3000, 120
_NEIGHBOURHOOD_DEG = 18.0
_HIGHEST_ORDER = 240
USUAL_ANGLES_DEG = np.unique([360 * k / n for n in (5, 8, 12) for k in range(1, n)])


def rough_candidates(surface: Surface, limit: float) -> tuple[Pose, Floats]:
    """Moves that are not the identity and may be within `limit`, the best fits first.

    Also a rough deviation of each.
    """
    size, points = surface.diameter_mm, surface.samples
    center, quaternions = points.mean(axis=0), spread_quaternions(_ROTATIONS)
    R = from_quaternions(quaternions)
    moves = np.concatenate([R, (center - R @ center)[..., None]], axis=2)
    best = np.argsort(surface.rough_gaps(moves, points[:40], 0.1 * size))[:_SHORTLIST]
    best = best[np.argsort(surface.rough_gaps(moves[best], points[:300], 0.1 * size))]

    seeds: list[int] = []
    near = np.cos(np.radians(_NEIGHBOURHOOD_DEG / 2))
    best = best[np.abs(quaternions[best, 0]) < near]
    while len(best) and len(seeds) < _MOST_SEEDS:
        seeds.append(best[0])
        best = best[np.abs(quaternions[best] @ quaternions[best[0]]) < near]
    found = _aligned(
        surface, Pose.from_matrix(moves[seeds]), 160, np.geomspace(0.08, 0.006, 12), False
    )
    gaps = surface.nearest(found.apply(points[:600]), exact=False)[0]
    usable = (gaps.max(axis=1) < limit + 0.04 * size) & (np.einsum("nii->n", found.R) < 2.97)
    order = np.flatnonzero(usable)[np.argsort(gaps[usable].mean(axis=1), kind="stable")]
    return found[order], gaps[order].max(axis=1)


def polished(surface: Surface, move: Pose) -> Pose:
    """The move aligned exactly with what is symmetric, whatever the details that are not."""
    return _aligned(surface, Pose.stack([move]), 300, np.geomspace(0.008, 0.0005, 5), True)[0]


def _aligned(surface: Surface, moves: Pose, count: int, reaches: Floats, exact: bool) -> Pose:
    """Gauss-Newton steps on the distances of the first samples, with Cauchy's weights."""
    size, points = surface.diameter_mm, surface.samples[:count]
    center = points.mean(axis=0)
    for reach in reaches * size:
        moved = moves.apply(points)
        gaps, ways = surface.nearest(moved, exact=exact)
        J = np.concatenate([np.cross((moved - center) / size, ways), ways], axis=2)
        weighted = (J / (1 + (gaps / reach) ** 2)[..., None]).swapaxes(1, 2)
        H = weighted @ J
        H += np.eye(6) * np.einsum("nii->n", H)[:, None, None] * (1e-6 if exact else 1e-4)
        step = -np.linalg.solve(H + 1e-12 * np.eye(6), weighted @ gaps[..., None])[..., 0]
        R = from_quaternions(np.c_[np.full(len(step), 2 * size), step[:, :3]])
        moves = Pose(R, center - R @ center + step[:, 3:]) @ moves
    return moves


def regular_angles(surface: Surface, axis: Axis, angle_deg: float) -> Floats:
    """The turns about an axis that are worth testing, given that the shape fits at about one.

    An order n shows as a fit at multiples of 360/n that is far better than halfway between.
    """
    usual = USUAL_ANGLES_DEG[np.abs(USUAL_ANGLES_DEG - angle_deg).argmin()]
    if abs(angle_deg - 180) < 0.5:
        return np.array([180.0])
    orders = np.arange(3, _HIGHEST_ORDER + 1)
    steps = angle_deg * orders / 360
    orders = orders[np.abs(steps - np.rint(steps)) < np.minimum(orders / 720, 0.1)]
    turns = np.c_[np.full(len(orders), 0.5), np.ones(len(orders)), orders[:, None] // (3, 2)]
    tried = np.r_[turns * 360 / orders[:, None], [usual + np.array([-15, 15, 0, 0])]]
    moved = axis.turns(tried.ravel()).apply(surface.samples[:400])
    gaps = surface.nearest(moved, exact=False)[0].clip(None, 0.03 * surface.diameter_mm)
    *of_orders, (before, after, at, _) = gaps.mean(axis=1).reshape(-1, 4)
    angles = []
    for n, (halfway, *whole) in zip(orders, of_orders, strict=True):
        angles += list(np.arange(1, n) * (360 / n)) if max(whole) < 0.6 * halfway else []
    stands_out = usual % 90 == 0 or at < 0.7 * min(before, after)
    if not angles and stands_out and abs(usual - angle_deg) < 4:
        angles = [usual, 360 - usual]
    return np.unique(np.round(angles, 9))
