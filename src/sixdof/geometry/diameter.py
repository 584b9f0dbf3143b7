"""The largest distance between two points, exactly."""

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.geometry.clusters import ClusterTree, cluster_tree

_FEW_POINTS = 6000
_LARGEST_CLUSTER, _PAIRS_AT_ONCE = 32, 1024
_ROUNDING = 1e-9


def diameter(points: Floats) -> float:
    """`points` lie around the origin."""
    radii = np.linalg.norm(points, axis=1)
    end, known = points[radii.argmax()], 0.0
    for _ in range(3):
        distances = np.linalg.norm(points - end, axis=1)
        end, known = points[distances.argmax()], float(distances.max())
    points = points[radii + radii.max() >= known * (1 - _ROUNDING)]
    points = points[np.argsort(points @ (1, np.e, np.pi))]  # Equal points come together.
    points = points[np.r_[True, (points[1:] != points[:-1]).any(axis=1)]]
    if len(points) > _FEW_POINTS:
        return _by_clusters(cluster_tree(points.T, _LARGEST_CLUSTER), known)
    points = np.unique(points, axis=0)
    squares, blocks = (points**2).sum(axis=1), np.array_split(points, len(points) // 128 + 1)
    far = np.concatenate([(squares - 2 * block @ points.T).argmax(axis=1) for block in blocks])
    return float(np.linalg.norm(points - points[far], axis=1).max())


def _by_clusters(tree: ClusterTree, known: float) -> float:
    """Split pairs of nodes, and drop those that cannot be further apart than the best so far.

    Nodes are bounded by discs, which even on a ball leave each only a few partners.
    """
    count, discs = len(tree.clusters), _discs(tree)
    waiting = [np.ones((2, 1), np.int64)]
    while waiting:
        pairs = waiting.pop()
        a, b = pairs = pairs[:, _farthest(tree, discs, *pairs) >= known * (1 - _ROUNDING)]
        if not len(a):
            continue
        if a[0] >= count:
            known = _farthest_points(tree.clusters[a - count], tree.clusters[b - count], known)
            continue
        pairs = (2 * pairs[..., None] + np.array([[[0, 0, 1, 1]], [[0, 1, 0, 1]]])).reshape(2, -1)
        pairs = pairs[:, pairs[0] <= pairs[1]]
        # The most promising go on top, so that `known` rises early.
        gaps = np.linalg.norm(tree.middles[pairs[0]] - tree.middles[pairs[1]], axis=1)
        waiting += np.array_split(pairs[:, gaps.argsort()], len(gaps) // _PAIRS_AT_ONCE + 1, axis=1)
    return known


def _discs(tree: ClusterTree) -> Floats:
    """Each node's half thickness, and the radius of the ball around its middle."""
    discs, columns = np.zeros((2, len(tree.middles))), tree.clusters.swapaxes(0, 1).copy()
    for level in range(len(tree.clusters).bit_length()):
        nodes = slice(2**level, 2 ** (level + 1))
        offsets = columns.reshape(3, 2**level, -1) - tree.middles[nodes].T[..., None]
        discs[0, nodes] = np.abs(np.einsum("dnk,nd->nk", offsets, tree.normals[nodes])).max(axis=1)
        discs[1, nodes] = np.sqrt(np.einsum("dnk,dnk->nk", offsets, offsets).max(axis=1))
    return discs


def _farthest(tree: ClusterTree, discs: Floats, a: Ints, b: Ints) -> Floats:
    """A bound, from how far the nodes reach along the line between their middles and across it."""
    line = tree.middles[a] - tree.middles[b]
    length = np.linalg.norm(line, axis=1)
    line /= np.maximum(length, 1e-300)[:, None]
    along, across = length.copy(), np.zeros(len(a))
    for nodes in (a, b):
        (thickness, radius), normals = discs[:, nodes], tree.normals[nodes]
        along += thickness + radius * np.linalg.norm(np.cross(normals, line), axis=1)
        across += radius
    return np.minimum(np.hypot(along, across), length + across)


def _farthest_points(a: Floats, b: Floats, known: float) -> float:
    """Between pairs of clusters. Products find the candidates, and differences measure them."""
    squares = -2 * a.swapaxes(1, 2) @ b
    squares += (a**2).sum(axis=1)[:, :, None]
    squares += (b**2).sum(axis=1)[:, None]
    pair, i, j = np.nonzero(squares >= max(squares.max(), known**2) * (1 - _ROUNDING))
    return float(np.linalg.norm(a[pair, :, i] - b[pair, :, j], axis=1).max(initial=known))
