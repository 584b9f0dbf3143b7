"""ADD and the 2D projection error: mean distances over a mesh's vertices."""

import numpy as np

from sixdof.arrays import Floats
from sixdof.evaluate.max_distance import square_gap
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.tuples import rows_of, transform
from sixdof.jit import kernel, unordered_sum


def mean_distances(mesh: Mesh, est: Floats, gt: Floats, K: Floats | None = None) -> Floats:
    """ADD in millimetres between pairs of 4x4 poses; with `K`, of the projections in pixels."""
    E, G = (T[:, :3].copy() if K is None else K @ T[:, :3] for T in (est, gt))
    return _mean_distances(mesh.columns, E, G, K is not None)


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
