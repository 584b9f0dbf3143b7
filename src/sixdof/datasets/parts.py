"""Generated machine parts, in millimetres. Each stands on the plane z = 0."""

import numpy as np
from numpy.typing import ArrayLike

from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.geometry.polygons import triangulate
from sixdof.geometry.pose import Pose
from sixdof.geometry.symmetries import Symmetries

_Z_AXIS = (0, 0, 1)


def extrude(outline: ArrayLike, height: float) -> Mesh:
    """A prism over a simple polygon."""
    ring = np.asarray(outline, np.float64)
    count = len(ring)
    vertices = np.r_[np.c_[ring, np.zeros(count)], np.c_[ring, np.full(count, height)]]
    k, following = np.arange(count), np.roll(np.arange(count), -1)
    walls = np.c_[k, following, following + count, k + count].ravel()
    sizes = np.array([count, count] + [4] * count)
    return Mesh(vertices, triangulate(vertices, np.r_[k[::-1], k + count, walls], sizes))


def revolve(profile: ArrayLike, steps: int = 64) -> Mesh:
    """The solid that a closed (radius, z) profile sweeps about the z axis."""
    radius, z = np.asarray(profile, np.float64).T
    angles = np.linspace(0, 2 * np.pi, steps, endpoint=False)[:, None]
    vertices = np.dstack(
        [radius * np.cos(angles), radius * np.sin(angles), z + 0 * angles]
    ).reshape(-1, 3)
    grid = np.arange(len(vertices)).reshape(steps, -1)
    turned = np.roll(grid, -1, axis=0)
    quads = np.dstack([grid, turned, np.roll(turned, -1, axis=1), np.roll(grid, -1, axis=1)])
    return Mesh(vertices, triangulate(vertices, quads.ravel(), np.full(grid.size, 4)))


def join(*placed: tuple[Mesh, ArrayLike]) -> Mesh:
    """Several meshes, each shifted, as one."""
    offsets = np.cumsum([0] + [len(mesh.vertices) for mesh, _ in placed])
    return Mesh(
        np.concatenate([mesh.vertices + np.asarray(shift) for mesh, shift in placed]),
        np.concatenate(
            [mesh.faces + offset for (mesh, _), offset in zip(placed, offsets, strict=False)]
        ),
    )


def bracket() -> Model:
    """An angle bracket with a boss on one leg: no symmetry."""
    legs = extrude([(0, 0), (80, 0), (80, 24), (26, 24), (20, 56), (0, 56)], 22)
    boss = revolve([(4, 0), (10, 0), (10, 14), (4, 14)], 32)
    return Model(join((legs, (0, 0, 0)), (boss, (64, 12, 22))))


def flange() -> Model:
    """A flanged bush: a continuous symmetry."""
    mesh = revolve([(10, 0), (36, 0), (36, 10), (21, 12), (18, 40), (10, 40)])
    return Model(mesh, Symmetries(continuous=[(_Z_AXIS, (0, 0, 0))]))


def gear(teeth: int = 8) -> Model:
    """A spur gear with a hub: one discrete symmetry for each tooth."""
    angles = (np.arange(teeth)[:, None] + (0.0, 0.15, 0.45, 0.6)).ravel() * (2 * np.pi / teeth)
    radii = np.tile((30.0, 41.0, 41.0, 30.0), teeth)
    disc = extrude(np.c_[radii * np.cos(angles), radii * np.sin(angles)], 16)
    hub = revolve([(7, 0), (15, 0), (15, 14), (7, 14)], 8 * teeth)
    turns = Pose.from_axis_angle(_Z_AXIS, np.arange(1, teeth) * (360 / teeth))
    return Model(join((disc, (0, 0, 0)), (hub, (0, 0, 16))), Symmetries(turns))
