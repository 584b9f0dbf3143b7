"""Dropping objects and letting them come to rest, with MuJoCo.

Each object collides as its convex hull. That is exact on a table; in a heap, hollow parts do not
nest. The simulation is scaled so that a typical object is 10 cm across, as MuJoCo expects.

The solver's time grows far faster than a heap does. So many objects fall a handful at a time, onto
the earlier ones, which no longer move.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from sixdof.arrays import Floats
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import from_quaternions, spread_directions

_TYPICAL_M = 0.1
_HULL_DIRECTIONS = spread_directions(400)
_STEP_S, _STEPS_AT_ONCE, _LONGEST_S = 0.003, 40, 5.0
_RESTING_M_PER_S = 0.004
_MOST_AT_ONCE, _HANDFUL = 30, 20


def settle(
    meshes: Sequence[Mesh], half_sides_mm: Floats, random: Generator, upright: float = 0.0
) -> Pose:
    """Poses on the floor z = 0, inside walls that far from the origin in x and y.

    That share of the objects starts `upright`, with y up; the rest are tossed.
    """
    scale = _TYPICAL_M / float(np.median([mesh.diameter_mm for mesh in meshes]))
    state = np.empty((0, 7))
    while len(state) < len(meshes):
        count = len(meshes) if len(meshes) <= _MOST_AT_ONCE else len(state) + _HANDFUL
        fallen = _drop(meshes[:count], state, scale, half_sides_mm * scale, random, upright)
        state = np.r_[state, fallen]
    R, centers = from_quaternions(state[:, 3:]), np.array([mesh.center for mesh in meshes])
    t = state[:, :3] / scale - np.einsum("nij,nj->ni", R, centers)
    # Contacts are soft, and a hull is of a few points, so a part may dip into the floor.
    t[:, 2] = np.maximum(
        t[:, 2], [-(own[2] @ mesh.columns).min() for own, mesh in zip(R, meshes, strict=True)]
    )
    return Pose(R, t)


def _drop(
    meshes: Sequence[Mesh],
    resting: Floats,
    scale: float,
    half: Floats,
    random: Generator,
    upright: float,
) -> Floats:
    """The first meshes are `resting`. Gives the same of the others: a place and a quaternion."""
    import mujoco

    spec = mujoco.MjSpec()
    spec.option.timestep, spec.option.integrator = _STEP_S, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.memory = 2**24 + 2**21 * len(meshes)
    # Stiff contacts, and friction against spinning and rolling, so that round parts stop.
    touch: dict[str, Any] = {
        "solref": (2 * _STEP_S, 1),
        "condim": 6,
        "friction": (0.6, 0.004, 0.001),
    }
    for inward in ((0, 0, 1), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)):
        place = -np.multiply(inward, (*half, 0))
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=place, zaxis=inward, **touch
        )
    names = {mesh: str(k) for k, mesh in enumerate(dict.fromkeys(meshes))}
    for mesh, name in names.items():
        hull = (_hull_points(mesh) * scale).ravel()
        spec.add_mesh(name=name, uservert=hull, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX)
    hulls = [_hull_points(mesh) * scale for mesh in meshes]
    starts = _starts(hulls, resting, half, random, upright)
    shapes = [{"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": names[m]} | touch for m in meshes]
    for shape, row in zip(shapes, resting, strict=False):
        spec.worldbody.add_geom(pos=row[:3], quat=row[3:], **shape)
    for shape, (place, turn) in zip(shapes[len(resting) :], starts, strict=True):
        body = spec.worldbody.add_body(pos=place, quat=turn)
        body.add_freejoint()
        body.add_geom(**shape)

    model = spec.compile()
    data = mujoco.MjData(model)
    falling = np.sqrt(2 * max(place[2] for place, _ in starts) / 9.81)
    while data.time < falling + _LONGEST_S:
        mujoco.mj_step(model, data, _STEPS_AT_ONCE)
        speeds = np.abs(data.qvel.reshape(-1, 6) * (1, 1, 1, *[_TYPICAL_M / 2] * 3)).max(axis=1)
        if data.time > falling + 0.2 and np.quantile(speeds, 0.98) < _RESTING_M_PER_S:
            break
    return data.qpos.reshape(-1, 7).copy()


@lru_cache(maxsize=256)
def _hull_points(mesh: Mesh) -> Floats:
    """Centred. A sheet without thickness is given a little, since a body needs a volume."""
    points = mesh.vertices[np.unique(mesh.faces)] - mesh.center
    points = points[np.unique([(points @ way).argmax() for way in _HULL_DIRECTIONS])]
    thinnest = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    if np.ptp(points @ thinnest) < (least := 0.004 * mesh.diameter_mm):
        points = np.r_[points + thinnest * least / 2, points - thinnest * least / 2]
    return points


def _starts(
    hulls: list[Floats], resting: Floats, half: Floats, random: Generator, upright: float
) -> list[tuple[Floats, Floats]]:
    """A place and a quaternion for each new one, as low as it can be above those before it."""
    starts, spots = [], np.empty((0, 4))  # x, y, radius and top.
    for hull, R, place in zip(hulls, from_quaternions(resting[:, 3:]), resting, strict=False):
        turned = hull @ R.T
        radius = np.linalg.norm(turned[:, :2], axis=1).max()
        spots = np.r_[spots, [(*place[:2], radius, place[2] + turned[:, 2].max())]]
    for hull in hulls[len(resting) :]:
        turn, yaw = random.normal(size=4), random.uniform(0, np.pi)
        if random.random() < upright:
            turn = np.array([np.cos(yaw), np.cos(yaw), np.sin(yaw), np.sin(yaw)])
        turned = hull @ from_quaternions(turn[None])[0].T
        radius = np.linalg.norm(turned[:, :2], axis=1).max()
        tries = random.uniform(-1, 1, (40, 2)) * np.maximum(half - radius, 0)
        touches = np.linalg.norm(tries[:, None] - spots[:, :2], axis=2) < radius + spots[:, 2]
        floors = (touches * spots[:, 3]).max(axis=1, initial=0)
        height = floors.min() - turned[:, 2].min() + 0.02 * _TYPICAL_M
        starts.append((np.append(tries[floors.argmin()], height), turn / np.linalg.norm(turn)))
        spots = np.r_[spots, [(*tries[floors.argmin()], radius, height + turned[:, 2].max())]]
    return starts
