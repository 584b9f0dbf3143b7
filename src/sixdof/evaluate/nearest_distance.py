"""ADD-S: the mean distance from each true vertex to the nearest estimated one.

The vertices lie in a tree of clusters, and a whole cluster of queries goes down it at once, which
vectorises. Each node is bounded by a disc: from a little way off a surface, many spheres on it seem
as near as the nearest vertex, but few discs do. The result is exact.
"""

from functools import lru_cache

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.clusters import cluster_tree
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.tuples import Point, dot, rows_of, subtract, transform, unit
from sixdof.jit import kernel, leaf, u64

_LARGEST_CLUSTER = 64


def nearest_distances(mesh: Mesh, est: Floats, gt: Floats, limit_mm: float = np.inf) -> Floats:
    """In millimetres, between pairs of 4x4 poses. It may be infinite from `limit_mm` on."""
    return _nearest_distances(*_tree(mesh), est[:, :3].copy(), gt[:, :3].copy(), float(limit_mm))


@lru_cache(maxsize=4)
def _tree(mesh: Mesh) -> tuple[Floats, Floats, Floats]:
    """The clusters, the weight of each place in them, and each node's middle and normal."""
    tree, count = cluster_tree(mesh.columns, _LARGEST_CLUSTER), len(mesh.vertices)
    return tree.clusters, (tree.order < count) / count, np.stack([tree.middles, tree.normals], 1)


@kernel
def _nearest_distances(
    clusters: Floats, weights: Floats, axes: Floats, est: Floats, gt: Floats, limit: float
) -> Floats:
    count, _, size = clusters.shape
    means, targets, discs = np.empty(len(est)), np.empty(clusters.shape), np.empty((2 * count, 8))
    queries, squares, stack = np.empty((3, size)), np.empty(size), np.empty(64, np.int64)
    for pair in range(len(est)):
        for k in range(count):
            _move(clusters[k], est[pair], targets[k])
        _fit_discs(targets, axes, est[pair], discs, queries)
        total = 0.0
        for q in range(count):
            _move(clusters[q], gt[pair], queries)
            middle = transform(rows_of(gt[pair]), _point(axes[count + q, 0], 0))
            for i in range(size):
                squares[i] = np.inf
            stack[0], depth = 1, 1
            while depth:
                depth -= 1
                node = stack[depth]
                if not _is_in_reach(discs[node], queries, squares):
                    continue
                if node >= count:
                    _compare(queries, targets[node - count], squares)
                    continue
                first, second = _point(discs[2 * node], 0), _point(discs[2 * node + 1], 0)
                nearer = 2 * node + (_square(second, middle) < _square(first, middle))
                stack[depth], stack[depth + 1] = nearer ^ 1, nearer
                depth += 2
            for i in range(size):
                total += weights[q, i] * np.sqrt(squares[i])
            if not total < limit:
                total = np.inf
                break
        means[pair] = total
    return means


@leaf
def _move(cluster: Floats, matrix: Floats, out: Floats) -> None:
    T = rows_of(matrix)
    for i in range(cluster.shape[1]):
        out[0, i], out[1, i], out[2, i] = transform(T, _column(cluster, i))


@leaf
def _fit_discs(clusters: Floats, axes: Floats, matrix: Floats, discs: Floats, most: Floats) -> None:
    """Each node's middle, normal, half thickness and radius, around the moved clusters.

    They are measured after the move, since an estimate's R may be no rotation. `most` is room
    for the maxima at each place in a cluster, which vectorise.
    """
    T, span = rows_of(matrix), 2 * len(clusters)
    for node in range(1, len(discs)):
        span >>= node & (node - 1) == 0
        middle, way = transform(T, _point(axes[node, 0], 0)), _point(axes[node, 1], 0)
        way = subtract(transform(T, way), transform(T, (0.0, 0.0, 0.0)))
        normal = unit(way) if dot(way, way) > 1e-6 else (0.0, 0.0, 1.0)
        for i in range(clusters.shape[2]):
            most[0, i] = most[1, i] = 0
        for k in range(node * span - len(clusters), (node + 1) * span - len(clusters)):
            for i in range(clusters.shape[2]):
                offset = subtract(_column(clusters[k], i), middle)
                height = abs(dot(offset, normal))
                most[0, i] = max(most[0, i], height)
                most[1, i] = max(most[1, i], dot(offset, offset) - height * height)
        thickness = square = 0.0
        for i in range(clusters.shape[2]):
            thickness, square = max(thickness, most[0, i]), max(square, most[1, i])
        disc = discs[node]
        disc[0], disc[1], disc[2], disc[3], disc[4], disc[5] = *middle, *normal
        disc[6], disc[7] = thickness, np.sqrt(square)


@leaf
def _is_in_reach(disc: Floats, queries: Floats, squares: Floats) -> bool:
    """Whether the disc is nearer to some query than that one's nearest target so far."""
    middle, normal, thickness, radius = _point(disc, 0), _point(disc, 3), disc[6], disc[7]
    within = 0
    for i in range(len(squares)):
        offset = subtract(_column(queries, i), middle)
        height = abs(dot(offset, normal))
        aside = dot(offset, offset) - height * height
        left = squares[i] - max(height - thickness, 0.0) ** 2
        # The root of `aside` is under the radius plus the root of `left`; without taking either.
        excess = aside - radius * radius - left
        within += (left > 0) & ((excess < 0) | (excess * excess < 4 * radius * radius * left))
    return within > 0


@leaf
def _compare(queries: Floats, targets: Floats, squares: Floats) -> None:
    """Lower each query's least squared distance by these targets."""
    for j in range(0, targets.shape[1], 4):
        a, b = _column(targets, j), _column(targets, j + 1)
        c, d = _column(targets, j + 2), _column(targets, j + 3)
        for i in range(len(squares)):
            p = _column(queries, i)
            squares[i] = min(
                squares[i], min(_square(p, a), _square(p, b)), min(_square(p, c), _square(p, d))
            )


@leaf
def _point(values: Floats, at: int) -> Point:
    return values[at], values[at + 1], values[at + 2]


@leaf
def _column(points: Floats, i: int) -> Point:
    return points[0, u64(i)], points[1, u64(i)], points[2, u64(i)]


@leaf
def _square(a: Point, b: Point) -> float:
    gap = subtract(a, b)
    return dot(gap, gap)
