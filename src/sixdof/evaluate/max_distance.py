"""MSSD and MSPD: the least, over an object's symmetries, of the largest vertex distance.

An axis of symmetry means 315 candidates, but few need a pass over the mesh. Any one vertex bounds
every candidate's distance from below. So we measure the candidate with the lowest bound, tighten
all bounds with the vertex that was worst for it, and stop when no bound is under the best distance.
The result is exact.
"""

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.model import Model
from sixdof.geometry.tuples import Point, compose, rows_of, transform
from sixdof.jit import helper, kernel


def surface_distances(
    model: Model, est: Floats, gt: Floats, *, shortcut: bool = True, limit_mm: float = np.inf
) -> Floats:
    """MSSD in millimetres between pairs of 4x4 poses; infinite from `limit_mm` on.

    With the protocol's `shortcut`, also infinite where the centres are a diameter or more apart.
    """
    limits = np.full(len(est), float(limit_mm))
    if shortcut:
        apart = np.linalg.norm((est - gt)[:, :3] @ np.append(model.mesh.center, 1), axis=1)
        limits[apart >= model.diameter_mm] = 0
    return _distances(model, est[:, :3], gt[:, :3], limits, project=False)


def projection_distances(
    model: Model, est: Floats, gt: Floats, K: Floats, limit_px: Floats | float = np.inf
) -> Floats:
    """MSPD in pixels between pairs of 4x4 poses; infinite from `limit_px` on."""
    limits = np.full(len(est), limit_px, np.float64)
    return _distances(model, K @ est[:, :3], K @ gt[:, :3], limits, project=True)


def _distances(model: Model, est: Floats, gt: Floats, limits: Floats, *, project: bool) -> Floats:
    symmetries = model.symmetries.poses.as_matrix()
    return _search(model.mesh.columns, symmetries, est.copy(), gt.copy(), limits, project)


@kernel
def _search(
    columns: Floats, symmetries: Floats, est: Floats, gt: Floats, limits: Floats, project: bool
) -> Floats:
    distances = np.empty(len(est))
    bounds = np.empty(len(symmetries))
    squares = np.empty(columns.shape[1])
    # Non-negative floats sort like their bits, and an integer maximum vectorises.
    bits = squares.view(np.int64)
    for pair in range(len(est)):
        E, G = rows_of(est[pair]), rows_of(gt[pair])
        best, distances[pair] = limits[pair] ** 2, np.inf
        for s in range(len(bounds)):
            bounds[s] = 0
        witness = 0
        while best > 0:
            vertex = columns[0, witness], columns[1, witness], columns[2, witness]
            target, chosen, lowest = transform(E, vertex), -1, best
            for s in range(len(bounds)):
                if bounds[s] < best:
                    moved = transform(G, transform(rows_of(symmetries[s]), vertex))
                    bounds[s] = max(bounds[s], square_gap(target, moved, project))
                    if bounds[s] < lowest:
                        chosen, lowest = s, bounds[s]
            if chosen < 0:
                break
            GS = compose(G, rows_of(symmetries[chosen]))
            for i in range(len(squares)):
                vertex = columns[0, i], columns[1, i], columns[2, i]
                squares[i] = square_gap(transform(E, vertex), transform(GS, vertex), project)
            largest = 0
            for i in range(len(bits)):
                largest = max(largest, bits[i])
            witness = 0
            while bits[witness] != largest:
                witness += 1
            bounds[chosen] = np.inf
            if squares[witness] < best:
                best, distances[pair] = squares[witness], np.sqrt(squares[witness])
    return distances


@helper
def square_gap(a: Point, b: Point, project: bool) -> float:
    if project:
        square = (a[0] / a[2] - b[0] / b[2]) ** 2 + (a[1] / a[2] - b[1] / b[2]) ** 2
    else:
        square = (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2
    return square if square < np.inf else np.inf  # A vertex at z = 0 gives NaN.
