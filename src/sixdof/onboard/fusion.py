"""One closed surface from posed views, through a grid of signed distances (Curless and Levoy 1996).

Each view votes on the cells near and in front of its masked depth, and on those beside its mask.
Cells that no view reaches are filled smoothly, and the surface there is marked as unseen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Bools, Floats, Floats32, Ints
from sixdof.errors import SixdofError
from sixdof.estimate.pinhole import Lens, lens_of, project, vector_at
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.remesh import area_normals, without_loose_vertices
from sixdof.geometry.tuples import dot, rows_of, transform, unit
from sixdof.jit import f32, kernel
from sixdof.onboard.views import Cutout
from sixdof.parallel import run_jobs, thread_count

_SUM, _WEIGHT, _BEHIND, _BESIDE = range(4)
_LEAST_WEIGHT = 0.02
_SMALLEST_PIECE = 0.05


class Grid(NamedTuple):
    corner: Floats
    """The middle of the first cell."""
    cell_mm: float
    shape: tuple[int, ...]
    band_mm: float
    """How far behind a measured surface a view still votes."""

    @classmethod
    def around(cls, low: Floats, high: Floats, cells: int, views: Sequence[Cutout]) -> "Grid":
        """Of about that many `cells` along the diagonal, but none finer than the views can fill."""
        pixel, noise = np.median([(view.pixel_mm, view.noise_mm) for view in views], axis=0)
        cell = max(float(np.linalg.norm(high - low)) / cells, 0.7 * pixel)
        band = max(2.2 * cell, 3 * noise)
        shape = np.ceil((high - low + 2 * band) / cell).astype(int) + 5
        return cls(low - band - 2 * cell, cell, tuple(shape.tolist()), band)

    def centers(self) -> Floats:
        return self.corner + self.cell_mm * np.moveaxis(np.indices(self.shape), 0, -1)


class _Images(NamedTuple):
    lens: Lens
    depth: Floats32
    normals: Floats32
    solid: Bools
    inside_px: Floats32
    clutter: Bools


def gather_votes(
    grid: Grid, views: Sequence[Cutout], poses: Pose, weights: Sequence[float], threads: int | None
) -> Floats32:
    votes = np.zeros((*grid.shape, 4), np.float32)
    to_camera = (poses @ Pose(np.eye(3) * grid.cell_mm, grid.corner)).as_matrix().astype(np.float32)
    images = [
        _Images(lens_of(v.camera.K), v.depth_mm, v.normals, v.solid, v.inside_px, v.clutter)
        for v in views
    ]

    def slab(rows: Ints) -> None:
        for own, T, weight in zip(images, to_camera, weights, strict=True):
            _vote(own, T, f32(grid.band_mm), f32(weight), int(rows[0]), int(rows[-1]) + 1, votes)

    slabs = min(2 * thread_count(threads), grid.shape[0])
    run_jobs(slab, np.array_split(np.arange(grid.shape[0]), slabs), threads)
    return votes


def distances(votes: Floats32, *, solid: bool = False) -> Floats32:
    """From -1 inside to 1 outside. What is hidden in every view is `solid`, or smoothly filled."""
    # Where a mask spills onto the table, a few weak votes stand against many masks.
    doubt = 0 if solid else np.maximum(votes[..., _BESIDE] - votes[..., _BEHIND], 0)
    voted = votes[..., _WEIGHT] > _LEAST_WEIGHT + 0.25 * doubt
    hidden = ~voted & (votes[..., _BEHIND] > 2 * votes[..., _BESIDE])
    field = np.divide(
        votes[..., _SUM], votes[..., _WEIGHT], np.ones(voted.shape, np.float32), where=voted
    )
    field[hidden] = -1
    for axis in range(3):
        np.moveaxis(field, axis, 0)[[0, -1]], np.moveaxis(hidden, axis, 0)[[0, -1]] = 1, False
    if not solid:
        _relax(field.reshape(-1), np.flatnonzero(hidden), field.shape[2], field[0].size)
    return field


def surface_of(field: Floats32, grid: Grid) -> Mesh:
    """Its zero level, without specks and cavities."""
    from scipy import ndimage
    from skimage.measure import marching_cubes

    field = ndimage.gaussian_filter(field, 0.6, radius=1)
    pieces, count = ndimage.label(field < 0)
    sizes = np.bincount(pieces.ravel(), minlength=2)
    if not count or sizes[1:].max() < 30:
        raise SixdofError("the views leave no solid object; do their masks and poses agree?")
    kept = np.append(False, sizes[1:] > _SMALLEST_PIECE * sizes[1:].max())[pieces]
    spaces, _ = ndimage.label(~kept)
    size = np.maximum(np.abs(field), 1e-3)
    vertices, faces, *_ = marching_cubes(np.where(spaces == spaces[0, 0, 0], size, -size), 0)
    vertices = (grid.corner + grid.cell_mm * vertices).astype(np.float32)
    return without_loose_vertices(Mesh(vertices, faces))


def with_looks(mesh: Mesh, views: Sequence[Cutout], poses: Pose, slack_mm: float) -> Mesh:
    """With the vertices that the views show marked as seen, and coloured by them."""
    from scipy.spatial import KDTree

    sums = area_normals(mesh.vertices[mesh.faces]).repeat(3, axis=0).T
    normals = np.stack([np.bincount(mesh.faces.ravel(), column) for column in sums], axis=1)
    normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30)
    colors, weights, seen = (
        np.zeros(normals.shape),
        np.zeros(len(normals)),
        np.zeros(len(normals), bool),
    )
    for view, pose in zip(views, poses, strict=True):
        points = pose.apply(mesh.vertices)
        cols, rows = (
            np.rint(view.camera.project(points))
            .clip(0, np.array(view.mask.shape[::-1]) - 1)
            .astype(int)
            .T
        )
        facing = -np.einsum("nd,nd->n", normals @ pose.R.T, points) / np.linalg.norm(points, axis=1)
        gaps = np.abs(view.depth_mm[rows, cols] - points[:, 2]) * np.maximum(facing, 0.5)
        shows = view.solid[rows, cols] & (gaps < slack_mm) & (facing > 0.1)
        seen |= shows
        if view.rgb is not None:
            weight = shows * facing**2 * view.inside_px[rows, cols].clip(0.1, 3) ** 2
            colors, weights = colors + weight[:, None] * view.rgb[rows, cols], weights + weight
    if not weights.any():
        return Mesh(mesh.vertices, mesh.faces, None, seen)
    known = np.flatnonzero(weights)
    nearest = known[KDTree(mesh.vertices[known]).query(mesh.vertices, eps=1)[1]]
    rgb = np.rint(colors[nearest] / weights[nearest, None]).astype(np.uint8)
    return Mesh(mesh.vertices, mesh.faces, rgb, seen)


def seen_share(mesh: Mesh) -> float:
    """Of the surface's area."""
    seen, whole = (
        np.linalg.norm(area_normals(mesh.vertices[faces]), axis=1).sum()
        for faces in (mesh.seen_faces, mesh.faces)
    )
    return float(seen / whole)


@kernel
def _vote(
    images: _Images,
    T_cam_cell: Floats32,
    band: float,
    weight: float,
    first: int,
    last: int,
    votes: Floats32,
) -> None:
    T, (height, width) = rows_of(T_cam_cell), images.depth.shape
    for i in range(first, last):
        for j in range(votes.shape[1]):
            for k in range(votes.shape[2]):
                p = transform(T, (f32(i), f32(j), f32(k)))
                u, v = project(images.lens, p)
                if not (0 <= u < width - 1 and 0 <= v < height - 1):
                    continue
                row, col, cell = int(v + f32(0.5)), int(u + f32(0.5)), votes[i, j, k]
                z, inside = images.depth[row, col], images.inside_px[row, col]
                value = share = f32(0)
                if inside < 0:
                    if images.clutter[row, col] and z < p[2] - band:
                        continue
                    if z == 0 or z > p[2] + band:
                        # Missing depth beside the mask may be an occluder's shadow, so counts less.
                        value, share = (
                            min(-inside * p[2] / images.lens[0] / band, 1),
                            0.5 if z else 0.15,
                        )
                    else:
                        cell[_BESIDE] += weight
                        if z > p[2] - band and inside < -1:  # It lies on something else.
                            value, share = 1.0, 0.3
                else:
                    cell[_BEHIND] += weight
                    if images.solid[row, col]:
                        facing = max(-dot(vector_at(images.normals, row, col), unit(p)), f32(0.25))
                        value = min((z - p[2]) * facing / band, 1)
                        fading = min(2 + 2 * (z - p[2]) * max(facing, f32(0.6)) / band, 1)
                        share = max(fading, 0) * facing * min(inside / 1.5, 1)
                cell[_SUM] += weight * share * value
                cell[_WEIGHT] += weight * share


@kernel
def _relax(field: Floats32, cells: Ints, row: int, layer: int) -> None:
    """Bring each of `cells` toward the mean of its neighbours, again and again."""
    for _ in range(60):
        for cell in cells:
            total = f32(0)
            for step in (1, row, layer):
                total += field[cell - step] + field[cell + step]
            field[cell] += f32(1.7) * (total / f32(6) - field[cell])
