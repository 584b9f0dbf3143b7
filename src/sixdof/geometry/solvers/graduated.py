"""Robust fitting by graduated non-convexity (Yang et al. 2020).

The cost of a residual r is `min(r^2, noise^2)`. It is approached through a series of smoother
costs that starts at least squares. Needs most of the points to be inliers.
"""

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.solvers.least_squares import fit_into, residuals_into
from sixdof.jit import helper, kernel

_GROWTH = 1.6
_POLISH_REACH = 1.8


@kernel
def graduated(source: Floats, target: Floats, weights: Floats, kind: int, noise: float) -> Floats:
    fit = np.zeros((4, 4))
    graduate_into(fit, source, target, weights, kind, noise)
    polish(fit, source, target, weights, kind, noise)
    return fit


@helper
def graduate_into(
    fit: Floats, source: Floats, target: Floats, weights: Floats, kind: int, noise: float
) -> None:
    """Uses the first `len(weights)` points."""
    squares, own = np.empty(len(weights)), np.empty(len(weights))
    fit_into(fit, source, target, weights, kind)
    residuals_into(squares, fit, source, target)
    worst = 0.0
    for i in range(len(squares)):
        worst = max(worst, squares[i] * (weights[i] > 0))
    if not worst > noise * noise:
        return
    control = noise * noise / (2 * worst - noise * noise)
    while control < 20:
        top, kept = noise * np.sqrt(control * (control + 1)), 0
        for i in range(len(squares)):
            own[i] = weights[i] * min(max(top / np.sqrt(squares[i] + 1e-300) - control, 0.0), 1.0)
            kept += own[i] > 0
        if kept < 3:
            return
        fit_into(fit, source, target, own, kind)
        residuals_into(squares, fit, source, target)
        control *= _GROWTH


@helper
def polish(
    fit: Floats, source: Floats, target: Floats, weights: Floats, kind: int, noise: float
) -> None:
    """Refit to all the points near the fit, with Tukey's weights so that none tips the balance."""
    squares, own = np.empty(len(weights)), np.empty(len(weights))
    before = 0.0
    for _ in range(30):
        residuals_into(squares, fit, source, target)
        total, kept = 0.0, 0
        for i in range(len(squares)):
            own[i] = weights[i] * max(1 - squares[i] / (_POLISH_REACH * noise) ** 2, 0.0) ** 2
            total, kept = total + own[i], kept + (own[i] > 0)
        if kept < 3 or abs(total - before) < 1e-5 * total:
            return
        before = total
        fit_into(fit, source, target, own, kind)


@helper
def support(
    fit: Floats, source: Floats, target: Floats, weights: Floats, noise: float, squares: Floats
) -> tuple[float, float]:
    """The inliers' weight, less as they near `noise`; and the chance of drawing one.

    Inliers whose targets all lie together count as none: any pose that shrinks enough fits them.
    """
    residuals_into(squares, fit, source, target)
    score = reach = heavy = total = 0.0
    count = first = 0
    for i in range(len(squares)):
        total += weights[i]
        if squares[i] <= noise * noise:
            first, count, heavy = first if count else i, count + 1, heavy + weights[i]
            score += weights[i] * (1 - squares[i] / (noise * noise))
            for k in range(3):
                reach += (target[k, i] - target[k, first]) ** 2
    if not reach > count * noise * noise:
        return 0.0, 0.0
    return score, min(count / len(squares), heavy / total)
