"""ADD, ADD-S and the 2D projection error: mean distances over a mesh's vertices."""

import math
from functools import lru_cache

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.evaluate.max_distance import square_gap
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.tuples import Matrix, Point, dot, rows_of, subtract, transform
from sixdof.jit import kernel, leaf, u64, unordered_sum


def mean_distances(mesh: Mesh, est: Floats, gt: Floats, K: Floats | None = None) -> Floats:
    """ADD in millimetres between pairs of 4x4 poses; with `K`, of the projections in pixels."""
    E, G = (T[:, :3].copy() if K is None else K @ T[:, :3] for T in (est, gt))
    return _mean_distances(mesh.columns, E, G, K is not None)


def nearest_distances(mesh: Mesh, est: Floats, gt: Floats, limit_mm: float = np.inf) -> Floats:
    """ADD-S: the mean distance from each true vertex to the nearest estimated one.

    It may be infinite from `limit_mm` on.
    """
    return _nearest_distances(
        *_clusters(mesh), est[:, :3].copy(), gt[:, :3].copy(), float(limit_mm)
    )


@lru_cache(maxsize=4)
def _clusters(mesh: Mesh) -> tuple[Floats, Floats]:
    """The vertices as (clusters, 3, size), by halving along the longest side; and their weights.

    Vertices repeated to fill the last places weigh nothing.
    """
    count = len(mesh.vertices)
    halvings = max(math.ceil(math.log2(count / max(48, math.sqrt(count) / 2))), 0)
    size = 8 * math.ceil(count / 2**halvings / 8)
    order: Ints = np.arange(size * 2**halvings)
    for level in range(halvings):
        parts = order.reshape(2**level, -1)
        points = mesh.vertices[parts % count]
        along = points[np.arange(len(parts)), :, np.ptp(points, axis=1).argmax(axis=1)]
        order = np.take_along_axis(parts, along.argsort(axis=1, kind="stable"), axis=1)
    order = order.reshape(-1, size)
    return mesh.vertices[order % count].swapaxes(1, 2).copy(), (order < count) / count


@kernel
def _mean_distances(columns: Floats, est: Floats, gt: Floats, project: bool) -> Floats:
    means, gaps = np.empty(len(est)), np.empty(columns.shape[1])
    for pair in range(len(est)):
        E, G = rows_of(est[pair]), rows_of(gt[pair])
        for i in range(len(gaps)):
            vertex = columns[0, i], columns[1, i], columns[2, i]
            gaps[i] = np.sqrt(square_gap(transform(E, vertex), transform(G, vertex), project))
        means[pair] = _sum(gaps) / len(gaps)
    return means


@unordered_sum
def _sum(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _nearest_distances(
    clusters: Floats, weights: Floats, est: Floats, gt: Floats, limit: float
) -> Floats:
    """Compares whole clusters, the nearest first, and skips those whose sphere is out of reach."""
    count, _, size = clusters.shape
    means = np.empty(len(est))
    targets, spheres = np.empty(clusters.shape), np.empty((4, count))
    queries, own = np.empty((1, 3, size)), np.empty((4, 1))
    squares, reaches, gaps = np.empty(size), np.empty(size), np.empty(count)
    for pair in range(len(est)):
        for k in range(count):
            _move_cluster(clusters[k], rows_of(est[pair]), targets[k], spheres[:, k])
        total = 0.0
        for q in range(count):
            _move_cluster(clusters[q], rows_of(gt[pair]), queries[0], own[:, 0])
            middle, nearest = (own[0, 0], own[1, 0], own[2, 0]), 0
            for k in range(count):
                center = spheres[0, k], spheres[1, k], spheres[2, k]
                gaps[k] = np.sqrt(_square(middle, center))
            for k in range(count):
                nearest = k if gaps[k] < gaps[nearest] else nearest
            for i in range(size):
                squares[i] = np.inf
            farthest = _compare(queries[0], targets[nearest], squares, reaches)
            for k in range(count):
                if k != nearest and gaps[k] - spheres[3, k] - own[3, 0] < farthest:
                    center, within = (spheres[0, k], spheres[1, k], spheres[2, k]), 0
                    for i in range(size):
                        query = queries[0, 0, i], queries[0, 1, i], queries[0, 2, i]
                        within += _square(query, center) < (reaches[i] + spheres[3, k]) ** 2
                    if within:
                        farthest = _compare(queries[0], targets[k], squares, reaches)
            for i in range(size):
                total += weights[q, i] * reaches[i]
            if not total < limit:
                total = np.inf
                break
        means[pair] = total
    return means


@leaf
def _move_cluster(cluster: Floats, T: Matrix, out: Floats, sphere: Floats) -> None:
    size = cluster.shape[1]
    for i in range(size):
        out[0, i], out[1, i], out[2, i] = transform(
            T, (cluster[0, i], cluster[1, i], cluster[2, i])
        )
    center, square = (_sum(out[0]) / size, _sum(out[1]) / size, _sum(out[2]) / size), 0.0
    for i in range(size):
        square = max(square, _square(_column(out, i), center))
    sphere[0], sphere[1], sphere[2], sphere[3] = *center, np.sqrt(square)


@leaf
def _compare(queries: Floats, targets: Floats, squares: Floats, reaches: Floats) -> float:
    """Lower each query's least distance by these targets, and give the largest that is left."""
    for j in range(0, targets.shape[1], 4):
        a, b = _column(targets, j), _column(targets, j + 1)
        c, d = _column(targets, j + 2), _column(targets, j + 3)
        for i in range(len(squares)):
            p = _column(queries, i)
            squares[i] = min(
                squares[i], min(_square(p, a), _square(p, b)), min(_square(p, c), _square(p, d))
            )
    for i in range(len(squares)):
        reaches[i] = np.sqrt(squares[i])
    farthest = 0.0
    for i in range(len(squares)):
        farthest = max(farthest, reaches[i])
    return farthest


@leaf
def _column(points: Floats, i: int) -> Point:
    return points[0, u64(i)], points[1, u64(i)], points[2, u64(i)]


@leaf
def _square(a: Point, b: Point) -> float:
    gap = subtract(a, b)
    return dot(gap, gap)
