"""Points in small, compact clusters, which are the leaves of a binary tree."""

import math
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Floats, Ints


class ClusterTree(NamedTuple):
    """The root is node 1, the children of node k are 2k and 2k + 1, and the clusters come last."""

    clusters: Floats
    """(clusters, 3, size). Points are repeated to fill the last places."""
    order: Ints
    """(clusters, size): each place's point; for a repeat, the number of points or more."""
    middles: Floats
    normals: Floats
    """Of the plane that fits each node's points best."""


def cluster_tree(columns: Floats, largest: int) -> ClusterTree:
    """Halve the (3, N) points along their longest side, until no cluster is over `largest`."""
    count, origin = columns.shape[1], columns.mean(axis=1)
    halvings = max(math.ceil(math.log2(count / largest)), 0)
    size = 8 * math.ceil(count / 2**halvings / 8)
    order: Ints = np.arange(size * 2**halvings)
    columns = columns.take(order % count, axis=1)
    for level in range(halvings):
        parts, nodes = columns.reshape(3, 2**level, -1), np.arange(2**level)
        along = parts[np.ptp(parts, axis=2).argmax(axis=0), nodes]
        length = along.shape[1]
        halves = (along.argpartition(length // 2) + length * nodes[:, None]).ravel()
        order, columns = order[halves], columns.take(halves, axis=1)
    clusters = columns.reshape(3, -1, size).swapaxes(0, 1).copy()

    centered = clusters - origin[:, None]
    means, moments = [centered.mean(axis=2)], [centered @ centered.swapaxes(1, 2) / size]
    for _ in range(halvings):
        for levels in (means, moments):
            levels.insert(0, (levels[0][::2] + levels[0][1::2]) / 2)
    mean, moment = (np.concatenate([levels[0], *levels]) for levels in (means, moments))
    normals = np.linalg.eigh(moment - mean[:, :, None] * mean[:, None])[1][..., 0]
    return ClusterTree(clusters, order.reshape(-1, size), mean + origin, normals.copy())
