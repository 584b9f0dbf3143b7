"""The weighted least-squares fit of `target = R S source + t`.

For S = s I this is Umeyama's problem (1991). The rotation is Horn's (1987): the top eigenvector of
a 4x4 matrix, which as a quaternion can never be a reflection. A diagonal S is found by alternating
between it and R. Needs three points that are not on a line.

Points are (3, N) columns. A fit is a 4x4 array: `[R | t]`, and S's diagonal in its last row.
"""

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.tuples import Point, cross, dot, subtract
from sixdof.jit import helper, kernel, leaf

RIGID, SIMILAR, ANISOTROPIC = 0, 1, 2

_MOST_ALTERNATIONS = 200


@kernel
def least_squares(source: Floats, target: Floats, weights: Floats, kind: int) -> Floats:
    fit = np.zeros((4, 4))
    fit_into(fit, source, target, weights, kind)
    return fit


@kernel
def squared_residuals(fit: Floats, source: Floats, target: Floats) -> Floats:
    squares = np.empty(source.shape[1])
    residuals_into(squares, fit, source, target)
    return squares


@helper
def residuals_into(squares: Floats, fit: Floats, source: Floats, target: Floats) -> None:
    for i in range(len(squares)):
        squares[i] = 0
    for row in range(3):
        a, b, c = fit[row, 0] * fit[3, 0], fit[row, 1] * fit[3, 1], fit[row, 2] * fit[3, 2]
        x, y, z, shift, wanted = source[0], source[1], source[2], fit[row, 3], target[row]
        for i in range(len(squares)):
            squares[i] += (a * x[i] + b * y[i] + c * z[i] + shift - wanted[i]) ** 2


@helper
def fit_into(fit: Floats, source: Floats, target: Floats, weights: Floats, kind: int) -> None:
    """Uses the first `len(weights)` points. A degenerate problem leaves NaN or a scale of 0."""
    work = np.zeros((5, 4, 4))
    means, across, own = work[0], work[1], work[2]
    total = 0.0
    for i in range(len(weights)):
        if weights[i] > 0:
            total += weights[i]
            for k in range(3):
                means[0, k] += weights[i] * source[k, i]
                means[1, k] += weights[i] * target[k, i]
    for k in range(3):
        means[0, k], means[1, k] = means[0, k] / total, means[1, k] / total
    for i in range(len(weights)):
        if weights[i] > 0:
            for a in range(3):
                p = weights[i] * (source[a, i] - means[0, a])
                for b in range(3):
                    across[a, b] += p * (target[b, i] - means[1, b])
                    own[a, b] += p * (source[b, i] - means[0, b])
    spread = own[0, 0] + own[1, 1] + own[2, 2]
    fit[3, 0] = fit[3, 1] = fit[3, 2] = 1.0
    if kind == ANISOTROPIC:
        _start_from_affine(fit, across, own)
    for _ in range(_MOST_ALTERNATIONS if kind == ANISOTROPIC else 1):
        _rotation(fit, across, work[3], work[4])
        gains = _gain(fit, across, 0), _gain(fit, across, 1), _gain(fit, across, 2)
        common, change = (gains[0] + gains[1] + gains[2]) / spread, 0.0
        for k in range(3):
            apart = kind == ANISOTROPIC and own[k, k] > 1e-9 * spread
            scale = 1.0 if kind == RIGID else max(gains[k] / own[k, k] if apart else common, 0.0)
            change, fit[3, k] = max(change, abs(scale - fit[3, k])), scale
        if change < 1e-9 * common:
            break
    for row in range(3):
        fit[row, 3] = means[1, row]
        for k in range(3):
            fit[row, 3] -= fit[row, k] * fit[3, k] * means[0, k]


@leaf
def _row(M: Floats, k: int) -> Point:
    return M[k, 0], M[k, 1], M[k, 2]


@leaf
def _gain(fit: Floats, across: Floats, k: int) -> float:
    return dot((fit[0, k], fit[1, k], fit[2, k]), _row(across, k))


@leaf
def _start_from_affine(fit: Floats, across: Floats, own: Floats) -> None:
    """Take the scales of the best affine map, unless the points are flat and so have none."""
    volume = dot(_row(own, 0), cross(_row(own, 1), _row(own, 2)))
    if volume > 1e-9 * (own[0, 0] + own[1, 1] + own[2, 2]) ** 3:
        for k in range(3):
            inverse, square = cross(_row(own, (k + 1) % 3), _row(own, (k + 2) % 3)), 0.0
            for b in range(3):
                square += dot(inverse, (across[0, b], across[1, b], across[2, b])) ** 2
            fit[3, k] = np.sqrt(square) / volume


@helper
def _rotation(fit: Floats, across: Floats, N: Floats, vectors: Floats) -> None:
    """Horn's matrix of the scaled source against the target, and its top quaternion."""
    trace = 0.0
    for a in range(3):
        b, c = (a + 1) % 3, (a + 2) % 3
        trace += fit[3, a] * across[a, a]
        N[0, 1 + a] = N[1 + a, 0] = fit[3, b] * across[b, c] - fit[3, c] * across[c, b]
        for k in range(3):
            N[1 + a, 1 + k] = fit[3, a] * across[a, k] + fit[3, k] * across[k, a]
    N[0, 0] = trace
    for a in range(1, 4):
        N[a, a] -= trace
    top = _diagonalise(N, vectors)
    w, v = vectors[0, top], (vectors[1, top], vectors[2, top], vectors[3, top])
    for a in range(3):
        b, c = (a + 1) % 3, (a + 2) % 3
        fit[a, a] = 1 - 2 * (v[b] * v[b] + v[c] * v[c])
        fit[a, b], fit[b, a] = 2 * (v[a] * v[b] - w * v[c]), 2 * (v[a] * v[b] + w * v[c])


@leaf
def _diagonalise(N: Floats, vectors: Floats) -> int:
    """Jacobi's method. Leaves the eigenvectors in columns, and gives that of the top value."""
    size = 0.0
    for a in range(4):
        for b in range(4):
            size, vectors[a, b] = size + N[a, b] ** 2, a == b
    for _ in range(12):
        turned = False
        for p in range(3):
            for q in range(p + 1, 4):
                if N[p, q] ** 2 > 1e-32 * size:
                    turned, ratio = True, (N[q, q] - N[p, p]) / (2 * N[p, q])
                    tan = np.copysign(1 / (abs(ratio) + np.sqrt(ratio * ratio + 1)), ratio)
                    c = 1 / np.sqrt(tan * tan + 1)
                    s = tan * c
                    for k in range(4):
                        N[k, p], N[k, q] = c * N[k, p] - s * N[k, q], s * N[k, p] + c * N[k, q]
                        u, v = vectors[k, p], vectors[k, q]
                        vectors[k, p], vectors[k, q] = c * u - s * v, s * u + c * v
                    for k in range(4):
                        N[p, k], N[q, k] = c * N[p, k] - s * N[q, k], s * N[p, k] + c * N[q, k]
        if not turned:
            break
    top = 0
    for k in range(1, 4):
        top = k if N[k, k] > N[top, top] else top
    return top


@leaf
def distance(points: Floats, i: int, j: int) -> float:
    step = subtract(
        (points[0, i], points[1, i], points[2, i]), (points[0, j], points[1, j], points[2, j])
    )
    return np.sqrt(dot(step, step))
