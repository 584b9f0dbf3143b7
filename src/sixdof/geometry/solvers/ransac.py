"""RANSAC (Fischler and Bolles 1981) on triples, refitting each new best to its inliers.

A triple is fitted only if its sides agree. Needs one correspondence in twenty to be right.
"""

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.solvers.graduated import polish, support
from sixdof.geometry.solvers.least_squares import RIGID, distance, fit_into
from sixdof.jit import kernel, leaf, u64

_MOST_TRIPLES = 100_000
_MISS = 1e-3


@kernel
def sample_consensus(
    source: Floats, target: Floats, weights: Floats, kind: int, noise: float
) -> Floats:
    """The points must be in random order. NaN if nothing fits."""
    count = source.shape[1]
    best, fit, best_score = np.full((4, 4), np.nan), np.zeros((4, 4)), 0.0
    triple, ones, squares = np.empty((2, 3, 3)), np.ones(3), np.empty(count)
    state, tried, needed = u64(1), 0, float(_MOST_TRIPLES)
    while tried < needed:
        tried += 1
        for corner in range(3):
            state = state * u64(6364136223846793005) + u64(1442695040888963407)
            pick = ((state >> u64(32)) * u64(count)) >> u64(32)
            for k in range(3):
                triple[0, k, corner], triple[1, k, corner] = source[k, pick], target[k, pick]
        if not _alike(triple[0], triple[1], kind, noise):
            continue
        fit_into(fit, triple[0], triple[1], ones, kind)
        if support(fit, source, target, weights, noise, squares)[0] > best_score:
            polish(fit, source, target, weights, kind, noise)
            score, share = support(fit, source, target, weights, noise, squares)
            if score > best_score:
                best, fit, best_score = fit, best, score
                needed = min(needed, 5 + np.log(_MISS) / np.log1p(-(share**3)))
    return best


@leaf
def _alike(source: Floats, target: Floats, kind: int, noise: float) -> bool:
    a, b, c = distance(source, 0, 1), distance(source, 1, 2), distance(source, 2, 0)
    d, e, f = distance(target, 0, 1), distance(target, 1, 2), distance(target, 2, 0)
    scale = 1.0 if kind == RIGID else (d + e + f) / (a + b + c)
    gap = max(abs(scale * a - d), abs(scale * b - e), abs(scale * c - f))
    return min(a, b, c) > 0 and gap < 2 * noise
