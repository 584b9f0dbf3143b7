"""The same shape with other triangles."""

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.geometry.mesh import Mesh

_MOST_FACES = 20_000


def without_loose_vertices(mesh: Mesh) -> Mesh:
    """A stray vertex in an export would stretch the diameter, and every tolerance with it."""
    used = np.bincount(mesh.faces.ravel(), minlength=len(mesh.vertices)) > 0
    if used.all():
        return mesh
    colors, seen = (None if column is None else column[used] for column in (mesh.colors, mesh.seen))
    return Mesh(mesh.vertices[used], (np.cumsum(used) - 1)[mesh.faces], colors, seen)


def cell_keys(points: Floats, cell: float) -> Ints:
    """One number for each cell of a grid, for points within half a million cells of the origin."""
    return (np.floor(points / cell).astype(np.int64) + 2**19) @ (1 << 40, 1 << 20, 1)


def simplified(mesh: Mesh, diameter: float) -> Mesh:
    """Centred, and with the vertices merged in the finest grid that leaves few enough faces."""
    points, faces, cell = mesh.vertices - mesh.center, mesh.faces, diameter / 200
    seen = mesh.seen
    while len(faces) > _MOST_FACES and cell < diameter / 50:
        _, merged, counts = np.unique(
            cell_keys(points, cell), return_inverse=True, return_counts=True
        )
        points = np.stack([np.bincount(merged, column) / counts for column in points.T], axis=1)
        seen = None if seen is None else np.bincount(merged, seen) > counts / 2
        faces = merged[faces].astype(np.int32)
        faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
        cell *= 1.3
    return Mesh(points, faces, None, seen)


def bisected(triangles: Floats, longest: float, most: int) -> Floats:
    """Triangles (M, 3, 3) with their long edges halved, until none is or there are `most`.

    Whether an edge is halved depends on nothing but itself, so neighbours stay joined.
    """
    done, count = [], len(triangles)
    while len(triangles):
        sides = triangles - triangles[:, [1, 2, 0]]
        squares = np.einsum("mkd,mkd->mk", sides, sides)
        long = np.flatnonzero(squares.max(axis=1) > longest**2)
        if (count := count + len(long)) > most:
            long = long[:0]
        done.append(np.delete(triangles, long, axis=0))
        order = (squares[long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = triangles[long[:, None], order].swapaxes(0, 1)
        middle = (a + b) / 2
        triangles = np.r_[np.stack([a, middle, c], axis=1), np.stack([middle, b, c], axis=1)]
    return np.concatenate(done)


def evaluation_mesh(mesh: Mesh) -> Mesh:
    """A copy that is quick to render, with vertices all over as the mean-distance errors need."""
    mesh = without_loose_vertices(mesh)
    light, longest = simplified(mesh, mesh.diameter_mm), mesh.diameter_mm / 30
    while len(split := bisected(light.vertices[light.faces], longest, 4 * _MOST_FACES)) > max(
        2 * _MOST_FACES, 1.5 * len(light.faces)
    ):
        longest *= 1.5
    vertices, corners = np.unique(split.reshape(-1, 3), axis=0, return_inverse=True)
    return Mesh(vertices + mesh.center, corners.reshape(-1, 3))


def area_normals(triangles: Floats) -> Floats:
    """Of triangles (M, 3, 3). Each is as long as twice its triangle's area."""
    a, b, c = triangles.swapaxes(0, 1)
    return np.cross(b - a, c - a)


def scattered(triangles: Floats, count: int, seed: int = 0) -> Floats:
    """Points spread evenly over triangles (M, 3, 3 or more), with further columns interpolated."""
    areas = np.cumsum(np.linalg.norm(area_normals(triangles[..., :3]), axis=1) + 1e-300)
    random = np.random.default_rng(seed)
    chosen = np.searchsorted(areas, (np.arange(count) + 0.5) * (areas[-1] / count))
    shares = random.dirichlet(np.ones(3), count)
    return np.einsum("nk,nkd->nd", shares, triangles[random.permutation(chosen)])
