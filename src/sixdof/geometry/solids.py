"""Simple solids, and meshes put together from them."""

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats, Ints
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.polygons import triangulate
from sixdof.geometry.pose import Pose


def extrude(outline: ArrayLike, height: float, holes: ArrayLike = ()) -> Mesh:
    """A prism from z = 0 over a simple polygon. `holes` are polygons of equally many corners."""
    import mapbox_earcut

    rings = [np.asarray(outline, np.float64), *np.asarray(holes, np.float64)]
    flat, ends = np.concatenate(rings), np.cumsum([len(ring) for ring in rings])
    count = len(flat)
    cap = mapbox_earcut.triangulate_float64(flat, ends.astype(np.uint32)).reshape(-1, 3)
    k = np.arange(count)
    following = np.concatenate([np.roll(ring, -1) for ring in np.split(k, ends[:-1])])
    vertices = np.r_[np.c_[flat, np.zeros(count)], np.c_[flat, np.full(count, height)]]
    walls = np.c_[k, following, following + count, k + count].ravel()
    sides = triangulate(vertices, walls, np.full(count, 4))
    return Mesh(vertices, np.r_[cap[:, ::-1], cap + count, sides])


def block(x: float, y: float, z: float) -> Mesh:
    """A cuboid with these sides, centred on the origin."""
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (x / 2, y / 2)
    return moved(extrude(corners, z), (0, 0, -z / 2))


def circle(radius: ArrayLike, steps: int) -> Floats:
    """The corners of a regular polygon, or of a star if each has its own radius."""
    angles = np.arange(steps) * (2 * np.pi / steps)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1) * np.reshape(radius, (-1, 1))


def revolve(profile: ArrayLike, steps: int = 64) -> Mesh:
    """The solid that a closed (radius, z) profile sweeps about the z axis."""
    radius, z = np.asarray(profile, np.float64).T
    rings = np.empty((len(z), steps, 3))
    rings[..., :2], rings[..., 2] = radius[:, None, None] * circle(1, steps), z[:, None]
    return loft(rings, closed=True)


def loft(rings: Floats, *, closed: bool = False) -> Mesh:
    """The skin over (rings, corners, 3) points. With `closed`, the last ring joins the first."""
    grid = np.arange(rings[..., 0].size).reshape(rings.shape[:2])
    this, after = (grid, np.roll(grid, -1, axis=0)) if closed else (grid[:-1], grid[1:])
    a, b, c, d = this, np.roll(this, -1, axis=1), np.roll(after, -1, axis=1), after
    faces: Ints = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    return Mesh(rings.reshape(-1, 3), faces)


def moved(mesh: Mesh, by: Pose | ArrayLike) -> Mesh:
    """The mesh under a pose or a shift."""
    vertices = by.apply(mesh.vertices) if isinstance(by, Pose) else mesh.vertices + np.asarray(by)
    return mesh.with_vertices(vertices)


def painted(mesh: Mesh, rgb: ArrayLike) -> Mesh:
    """The mesh in one colour, or with one for each vertex."""
    colors = np.broadcast_to(np.asarray(rgb).astype(np.uint8), mesh.vertices.shape)
    return Mesh(mesh.vertices, mesh.faces, colors, mesh.seen)


def join(*meshes: Mesh) -> Mesh:
    """Several meshes as one. It has colours if they all have."""
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes])
    colors = [mesh.colors for mesh in meshes if mesh.colors is not None]
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]),
        np.concatenate(colors) if len(colors) == len(meshes) else None,
    )
