"""Triangle meshes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sixdof.arrays import Bools, Bytes, Floats
from sixdof.errors import SixdofError
from sixdof.geometry.checks import SMALLEST_SIZE, numbers
from sixdof.geometry.diameter import diameter


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Mesh:
    """Vertices (N, 3) in millimetres, triangles (M, 3), and optional RGB bytes per vertex.

    The arrays are read-only copies. Nothing is merged or mended: the errors use every vertex. In
    a mesh from reference views, `seen` is false at the vertices that no view showed.
    """

    vertices: Floats
    faces: NDArray[np.int32]
    colors: Bytes | None
    seen: Bools | None

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        colors: ArrayLike | None = None,
        seen: ArrayLike | None = None,
    ) -> None:
        corners = np.asarray(faces)
        if not corners.size:
            raise SixdofError("the mesh has no faces; export a surface, not a point cloud")
        points = numbers("vertices", vertices, (3,), batch=True).reshape(-1, 3)
        if corners.shape[1:] != (3,) or corners.dtype.kind not in "iu":
            raise SixdofError(
                f"faces are {corners.dtype} {corners.shape}, expected (M, 3) integers"
            )
        if corners.min() < 0 or corners.max() >= len(points):
            face = np.flatnonzero(((corners < 0) | (corners >= len(points))).any(axis=1))[0]
            raise SixdofError(
                f"face {face} is {corners[face].tolist()}, but there are {len(points)} vertices"
            )
        if all(np.abs(some - points[0]).max() < SMALLEST_SIZE for some in (points[-1], points)):
            raise SixdofError("all the vertices of the mesh are the same point")
        rgb = None if colors is None else np.asarray(colors)
        if rgb is not None and (rgb.shape != points.shape or rgb.dtype != np.uint8):
            raise SixdofError(f"colors are {rgb.dtype} {rgb.shape}, expected uint8 {points.shape}")
        if seen is not None and np.shape(seen) != (len(points),):
            raise SixdofError(f"seen has shape {np.shape(seen)}, expected one for each vertex")
        vars(self).update(
            vertices=points,
            faces=_frozen(corners, np.int32),
            colors=None if rgb is None else _frozen(rgb, np.uint8),
            seen=None if seen is None or np.all(seen) else _frozen(seen, np.bool_),
        )

    def with_vertices(self, vertices: ArrayLike) -> "Mesh":
        return Mesh(vertices, self.faces, self.colors, self.seen)

    @cached_property
    def seen_faces(self) -> NDArray[np.int32]:
        """The faces most of whose corners were seen."""
        if self.seen is None:
            return self.faces
        return _frozen(self.faces[self.seen[self.faces].sum(axis=1) > 1], np.int32)

    @cached_property
    def columns(self) -> Floats:
        """The vertices as (3, N), the layout that kernels vectorise."""
        return _frozen(self.vertices.T, np.float64)

    @cached_property
    def bounds(self) -> Floats:
        """The low and the high corner of the bounding box."""
        return _frozen([self.columns.min(axis=1), self.columns.max(axis=1)], np.float64)

    @cached_property
    def center(self) -> Floats:
        """The centre of the bounding box."""
        return _frozen(self.bounds.mean(axis=0), np.float64)

    @cached_property
    def diameter_mm(self) -> float:
        """The largest distance between two vertices."""
        return diameter(self.vertices - self.center)

    def __repr__(self) -> str:
        return f"<Mesh of {len(self.vertices)} vertices and {len(self.faces)} faces>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh, (self.vertices, self.faces, self.colors, self.seen)


def _frozen(values: ArrayLike, dtype: type) -> NDArray[Any]:
    array: NDArray[Any] = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array
