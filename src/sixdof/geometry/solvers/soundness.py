"""Whether a fit is fixed by its correspondences, or could be anything, or could be chance."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sixdof.arrays import Bools, Floats, Ints
from sixdof.errors import SixdofError
from sixdof.geometry.solvers.least_squares import distance, squared_residuals
from sixdof.jit import kernel

Search: TypeAlias = Callable[[Floats, Floats, Floats, int, float], Floats]
"""From source and target columns, weights, the kind of fit and the noise, to a fit."""

# A fit must beat the best on mismatched correspondences by this many inliers, and this factor.
_CHANCE_MARGIN, _CHANCE_FACTOR = 1.6, 1.25
_MOST_SHUFFLES = 12


class RegistrationError(SixdofError):
    """Correspondences that fix no pose."""


def extents(points: Floats) -> Floats:
    """The standard deviations along the principal axes, the largest first."""
    centered = points - points.mean(axis=1, keepdims=True)
    return np.sqrt(np.linalg.eigvalsh(centered @ centered.T)[::-1].clip(0) / points.shape[1])


def distinct(P: Floats, Q: Floats, noise: float) -> Bools:
    """All but the repeats of a correspondence, which would pass for independent evidence."""
    spreads = [np.sort(np.abs(x - x[:, ::-1]).sum(axis=0))[x.shape[1] * 3 // 4] for x in (P, Q)]
    share = min(0.6 * noise / (spreads[1] + 1e-300), 0.02)
    return _distinct(P, Q, np.argsort(Q[0], kind="stable"), share * spreads[0], share * spreads[1])


@kernel
def _distinct(P: Floats, Q: Floats, order: Ints, near_p: float, near_q: float) -> Bools:
    is_first, kept, count = np.zeros(len(order), np.bool_), np.empty(len(order), np.int64), 0
    for i in order:
        is_first[i] = True
        for back in range(count - 1, -1, -1):
            j = kept[back]
            if Q[0, i] - Q[0, j] > near_q:
                break
            if (
                abs(Q[1, i] - Q[1, j]) <= near_q
                and distance(Q, i, j) <= near_q
                and distance(P, i, j) <= near_p
            ):
                is_first[i] = False
                break
        kept[count] = i
        count += is_first[i]
    return is_first


def check_spread(scaled_inliers: Floats, scatter: float, *, needs_depth: bool) -> None:
    long, wide, deep = extents(scaled_inliers)
    least = max(scatter / 2, 1e-6 * long)
    if wide <= least:
        raise RegistrationError(
            "the inliers lie on a line, within the noise, which fixes no rotation"
        )
    if needs_depth and deep <= least:
        raise RegistrationError("the inliers lie in a plane, which does not fix three scales")


def is_chance(
    search: Search, kind: int, fit: Floats, P: Floats, Q: Floats, weights: Floats, noise: float
) -> bool:
    """Whether the same search does about as well once the correspondences are mismatched."""
    squares, count = squared_residuals(fit, P, Q), len(weights)
    inliers = squares[squares <= noise**2]
    if len(inliers) == count:
        return False
    if len(inliers) < 4:  # Any three points fit some pose roughly.
        return True
    shifted = [
        np.roll(Q, k, axis=1) for k in range(1, min(count, 2 + 1500 // count, _MOST_SHUFFLES))
    ]
    # How many would fit as closely by luck, and by Chernoff's bound how seldom luck gives these.
    lucky = sum(int((squared_residuals(fit, P, other) <= noise**2).sum()) for other in shifted)
    expected = 2 * (lucky + 1) / len(shifted) * min(1.5 * inliers.max() / noise**2, 1) + 1e-30
    extra = len(inliers) - 3
    if extra > expected and extra - expected + extra * math.log(
        expected / extra
    ) < -6 - 3 * math.log(count):
        return False

    def support(own: Floats) -> float:
        return float((1 - own[own <= noise**2] / noise**2).sum())

    for other in shifted[: 1 + 600 // count]:
        level = support(squared_residuals(search(P, other, weights, kind, noise), P, other))
        if support(squares) < max(level + _CHANCE_MARGIN, level * _CHANCE_FACTOR, 4):
            return True
    return False


def explains_nothing(Q: Floats, weights: Floats, scatter: float) -> bool:
    """Least squares on N unrelated points explains about 3/N of their variance."""
    squares = ((Q - np.average(Q, 1, weights)[:, None]) ** 2).sum(axis=0)
    count = weights.sum() ** 2 / (weights @ weights)
    return bool(1 - scatter**2 / np.average(squares, weights=weights) < min(12 / count, 0.9))
