"""The solvers as users call them: checked, batched, and honest about failure."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sixdof.arrays import Bools, Floats
from sixdof.errors import SixdofError
from sixdof.geometry.checks import LARGEST_VALUE, positive
from sixdof.geometry.pose import Pose
from sixdof.geometry.solvers.consistency import consistent_set
from sixdof.geometry.solvers.graduated import graduated
from sixdof.geometry.solvers.least_squares import (
    ANISOTROPIC,
    RIGID,
    SIMILAR,
    least_squares,
    squared_residuals,
)
from sixdof.geometry.solvers.ransac import sample_consensus
from sixdof.parallel import run_jobs

_Search = Callable[[Floats, Floats, Floats, int, float], Floats]

# A fit must beat the best on shuffled correspondences by this many inliers, and this factor.
_CHANCE_MARGIN, _CHANCE_FACTOR = 1.6, 1.25
_POINTS_FOR_THREADS = 20_000


class RegistrationError(SixdofError):
    """Correspondences that fix no pose."""


@dataclass(frozen=True, eq=False)
class Registration:
    """`target = R (s * source) + t`. For a batch, each field has a leading axis."""

    R: Floats
    t: Floats
    s: Any
    """One number, or from `fit_anisotropic` one for each axis of the source."""
    inliers: Bools
    """The correspondences that lie within `noise`."""

    @property
    def solved(self) -> Bools:
        """False where `strict=False` left NaN in place of an error."""
        return np.asarray(self.inliers.any(axis=-1))

    @property
    def pose(self) -> Pose:
        """R and t: the pose of the scaled source."""
        return Pose(self.R, self.t)


def register(
    source: ArrayLike,
    target: ArrayLike,
    noise: float,
    scale: bool = True,
    *,
    weights: ArrayLike | None = None,
    strict: bool = True,
) -> Registration:
    """The similarity, or without `scale` the rigid move, that most correspondences agree on.

    `source` and `target` are (N, 3), or (B, N, 3) for a batch. `noise` bounds an inlier's distance,
    in the target's units. Nearly all may be wrong. A weight of 0 leaves a correspondence out. Where
    no pose is fixed, this raises `RegistrationError`; with `strict=False` it gives NaN.
    """
    return _solve(consistent_set, _kind(scale), source, target, noise, weights, strict)


def fit_ransac(
    source: ArrayLike,
    target: ArrayLike,
    noise: float,
    scale: bool = True,
    *,
    weights: ArrayLike | None = None,
    strict: bool = True,
) -> Registration:
    """As `register`, by RANSAC on up to 100,000 triples."""
    return _solve(sample_consensus, _kind(scale), source, target, noise, weights, strict)


def fit_umeyama(
    source: ArrayLike,
    target: ArrayLike,
    noise: float | None = None,
    scale: bool = True,
    *,
    weights: ArrayLike | None = None,
    strict: bool = True,
) -> Registration:
    """As `register`, by weighted least squares on all. `noise` only marks the inliers."""
    return _solve(None, _kind(scale), source, target, noise, weights, strict)


def fit_anisotropic(
    source: ArrayLike,
    target: ArrayLike,
    noise: float | None = None,
    *,
    weights: ArrayLike | None = None,
    strict: bool = True,
) -> Registration:
    """With a scale for each axis of the source. With `noise`, up to half may be wrong."""
    search = None if noise is None else graduated
    return _solve(search, ANISOTROPIC, source, target, noise, weights, strict)


def _kind(scale: bool) -> int:
    return SIMILAR if scale else RIGID


def _solve(
    search: _Search | None,
    kind: int,
    source: ArrayLike,
    target: ArrayLike,
    noise: float | None,
    weights: ArrayLike | None,
    strict: bool,
) -> Registration:
    bound = math.inf if noise is None and search is None else positive("noise", noise)  # type: ignore[arg-type]
    P, Q, W = _broadcast(source, target, weights)
    batch = P.shape[:-2]
    fits, inliers = np.full((*batch, 4, 4), np.nan), np.zeros(W.shape, bool)

    def solve(k: tuple[int, ...]) -> None:
        try:
            fits[k], inliers[k] = _solve_one(search, kind, P[k], Q[k], W[k], bound)
        except RegistrationError as error:
            if strict:
                raise RegistrationError(f"problem {k[0]}: {error}" if k else error) from None

    run_jobs(solve, list(np.ndindex(batch)), None if W.size > _POINTS_FOR_THREADS else 1)
    s = fits[..., 3, :3] if kind == ANISOTROPIC else fits[..., 3, 0][()]
    return Registration(fits[..., :3, :3], fits[..., :3, 3], s, inliers)


def _broadcast(
    source: ArrayLike, target: ArrayLike, weights: ArrayLike | None
) -> tuple[NDArray[Any], ...]:
    try:
        P, Q, W = (
            np.asarray(x, np.float64) for x in (source, target, 1 if weights is None else weights)
        )
    except (TypeError, ValueError) as error:
        raise SixdofError(f"the correspondences are not arrays of numbers ({error})") from None
    if not (P.size or Q.size or max(P.ndim, Q.ndim) > 2):
        P = Q = np.empty((0, 3))
    try:
        if {P.ndim, Q.ndim} - {2, 3} or P.shape[-2:] != Q.shape[-2:] or P.shape[-1] != 3:
            raise ValueError
        P, Q = np.broadcast_arrays(P, Q)
        W = np.broadcast_to(W, P.shape[:-1])
    except ValueError:
        raise SixdofError(
            f"source has shape {P.shape}, target {Q.shape} and weights {W.shape}; "
            "expected (N, 3), (N, 3) and (N,), or a batch of them"
        ) from None
    if not ((W >= 0) & (W <= LARGEST_VALUE)).all():
        raise SixdofError("the weights must be finite and not negative")
    return P, Q, W


def _solve_one(
    search: _Search | None, kind: int, source: Floats, target: Floats, weights: Floats, noise: float
) -> tuple[Floats, Bools]:
    random = np.random.default_rng(0)
    used = random.permutation(np.flatnonzero(weights))
    if len(used) < (fewest := 4 if kind == ANISOTROPIC else 3):
        raise RegistrationError(f"{len(used)} correspondences are too few; it takes {fewest}")
    P, Q, w = source[used].T.copy(), target[used].T.copy(), weights[used]
    for name, points in (("source", P), ("target", Q)):
        if not np.abs(points).max() <= LARGEST_VALUE:
            row = used[~(np.abs(points) <= LARGEST_VALUE).all(axis=0)].min()
            raise RegistrationError(f"{name}[{row}] is NaN or infinite; drop it, or weigh it 0")
        if _extents(points)[1] <= 1e-6 * _extents(points)[0]:
            raise RegistrationError(f"the {name} points lie on a line, which fixes no rotation")

    fit = search(P, Q, w, kind, noise) if search else least_squares(P, Q, w, kind)
    squares = squared_residuals(fit, P, Q)
    within = squares <= noise**2
    if within.sum() < fewest or not fit[3, :3].min() > 0:
        raise RegistrationError(
            f"no pose brings {fewest} correspondences within {noise:g}; they are wrong or "
            "mirrored, or the noise is too small"
        )
    fitted = within if search else slice(None)
    long, wide, _ = _extents(P[:, fitted] * fit[3, :3, None])
    scatter = np.sqrt(np.average(squares[fitted], weights=w[fitted]))
    if search and wide <= max(scatter / 2, 1e-6 * long):
        raise RegistrationError(
            "the inliers lie on a line, within the noise, which fixes no rotation"
        )
    if kind == ANISOTROPIC and np.ptp(P[:, fitted], axis=1).min() * fit[3, :3].min() <= 1e-6 * long:
        raise RegistrationError("the source is flat along one axis, which so has no scale")
    if search:
        by_chance = not (within.all() or _beyond_doubt(fit, P, Q, within, noise)) and _support(
            squares, noise
        ) < _chance_level(search, P, Q[:, np.roll(np.arange(len(w)), 1)], w, kind, noise)
    else:
        by_chance = _explains_nothing(Q, w, scatter)
    if by_chance:
        raise RegistrationError(
            f"the best pose fits {within.sum() if search else 'the'} correspondences no better "
            "than chance would; they are all wrong, or the noise is set wrongly"
        )
    inliers = np.zeros(len(weights), bool)
    inliers[used[within]] = True
    return fit, inliers


def _extents(points: Floats) -> Floats:
    """The standard deviations along the principal axes, the largest first."""
    centered = points - points.mean(axis=1, keepdims=True)
    return np.sqrt(np.linalg.eigvalsh(centered @ centered.T)[::-1].clip(0) / points.shape[1])


def _support(squares: Floats, noise: float) -> float:
    return float((1 - squares[squares <= noise**2] / noise**2).sum())


def _beyond_doubt(fit: Floats, P: Floats, Q: Floats, within: Bools, noise: float) -> bool:
    """Whether chance would give this many inliers less than once in all the triples there are."""
    count, found = len(within), int(within.sum())
    shifts = range(1, min(count, 2 + 8000 // count))
    twice = np.tile(Q, 2)
    mismatched = sum(
        int((squared_residuals(fit, P, twice[:, k : k + count].copy()) <= noise**2).sum())
        for k in shifts[:8]
    )
    expected, extra = 2 * (mismatched + 2) / len(shifts[:8]), found - 3
    # Chernoff's bound on the tail of a Poisson distribution.
    tail = extra - expected + extra * math.log(expected / extra) if extra > expected else 0
    return tail + 3 * math.log(count) < -5


def _chance_level(
    search: _Search, P: Floats, shuffled: Floats, w: Floats, kind: int, noise: float
) -> float:
    """The support that a fit needs, given what the same search finds in mismatched points."""
    Q = np.ascontiguousarray(shuffled)
    level = _support(squared_residuals(search(P, Q, w, kind, noise), P, Q), noise)
    return max(level + _CHANCE_MARGIN, level * _CHANCE_FACTOR)


def _explains_nothing(Q: Floats, w: Floats, scatter: float) -> bool:
    """Least squares on N unrelated points explains about 3/N of their variance."""
    variance = np.average(((Q - np.average(Q, 1, w)[:, None]) ** 2).sum(axis=0), weights=w)
    count = w.sum() ** 2 / (w @ w)
    return bool(1 - scatter**2 / variance < min(12 / count, 0.7))
