"""Polygons to triangles."""

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.errors import SixdofError

_MOST_CONCAVE_CORNERS = 10_000  # Where a face crosses itself, ear clipping takes cubic time.


def triangulate(vertices: Floats, corners: Ints, sizes: Ints) -> Ints:
    """Triangles that cover the polygons whose `sizes` and concatenated `corners` are given.

    Convex polygons become fans. A fan would spill out of a concave one, such as the cap of an
    L-shaped bracket, so those are cut by ear clipping. Points and lines are left out.
    """
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    if corners.size and not 0 <= corners.min() <= corners.max() < len(vertices):
        raise SixdofError(f"a face names a vertex that is not among the {len(vertices)}")
    starts = np.cumsum(sizes) - sizes
    triangles = [np.empty((0, 3), corners.dtype)]
    for size in np.unique(sizes[sizes >= 3]):
        polygons = corners[starts[sizes == size, None] + np.arange(size)]
        spokes = vertices[polygons[:, 1:]] - vertices[polygons[:, :1]]
        fan_normals = np.cross(spokes[:, :-1], spokes[:, 1:])
        normals = fan_normals.sum(axis=1)
        spills = (np.einsum("pkd,pd->pk", fan_normals, normals) < 0).any(axis=1)
        fan = np.arange(size - 2)[:, None] * (0, 1, 1) + (0, 1, 2)
        triangles.append(polygons[~spills][:, fan].reshape(-1, 3))
        for polygon, normal in zip(polygons[spills], normals[spills], strict=True):
            triangles.append(polygon[_clip_ears(vertices[polygon], normal)])
    return np.concatenate(triangles)


def _clip_ears(outline: Floats, normal: Floats) -> Ints:
    import mapbox_earcut

    if len(outline) > _MOST_CONCAVE_CORNERS:
        raise SixdofError(
            f"a concave face has {len(outline):,} corners; the limit is "
            f"{_MOST_CONCAVE_CORNERS:,}, so export triangles"
        )
    flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1))
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    a, b, c = outline[ears.T]
    return ears if np.cross(b - a, c - a).sum(axis=0) @ normal >= 0 else ears[:, ::-1]
