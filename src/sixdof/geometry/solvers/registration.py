"""The solvers as users call them: checked, batched, and honest about failure."""

import math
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
from sixdof.geometry.solvers.soundness import (
    RegistrationError,
    Search,
    check_spread,
    distinct,
    explains_nothing,
    extents,
    is_chance,
)
from sixdof.parallel import run_jobs

_POINTS_FOR_THREADS = 20_000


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
    search: Search | None,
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
    search: Search | None, kind: int, source: Floats, target: Floats, weights: Floats, noise: float
) -> tuple[Floats, Bools]:
    # In random order, but with the heavier first.
    used = np.flatnonzero(weights)
    used = used[np.argsort(np.random.default_rng(0).exponential(size=len(used)) / weights[used])]
    P, Q, w = source[used].T.copy(), target[used].T.copy(), weights[used]
    fewest = 4 if kind == ANISOTROPIC else 3
    for name, points in (("source", P), ("target", Q)):
        if len(used) < fewest:
            raise RegistrationError(f"{len(used)} correspondences are too few; it takes {fewest}")
        if not np.abs(points).max() <= LARGEST_VALUE:
            row = used[~(np.abs(points) <= LARGEST_VALUE).all(axis=0)].min()
            raise RegistrationError(f"{name}[{row}] is NaN or infinite; drop it, or weigh it 0")
        long, wide, _ = extents(points)
        if wide <= 1e-6 * long:
            raise RegistrationError(f"the {name} points lie on a line, which fixes no rotation")
    if search and noise > 2 * long:
        raise RegistrationError(
            f"the noise, {noise:g}, exceeds the whole target; give it in the target's units"
        )
    if search:
        own = distinct(P, Q, noise)
        P, Q, w = P[:, own].copy(), Q[:, own].copy(), w[own]

    fit = search(P, Q, w, kind, noise) if search else least_squares(P, Q, w, kind)
    squares = squared_residuals(fit, P, Q)
    within = squares <= noise**2
    if within.sum() < fewest or not fit[3, :3].min() > 0:
        raise RegistrationError(
            f"no pose brings {fewest} correspondences within {noise:g}; they are wrong or "
            "mirrored, or the noise is too small"
        )
    fitted = within if search else slice(None)
    scatter = float(np.sqrt(np.average(squares[fitted], weights=w[fitted])))
    if is_chance(search, kind, fit, P, Q, w, noise) if search else explains_nothing(Q, w, scatter):
        raise RegistrationError(
            "the best pose fits no better than chance would; the correspondences are all wrong, "
            "or the noise is set wrongly"
        )
    # Least squares may be given many outliers, and then its scatter says nothing of the noise.
    scaled = P[:, fitted] * fit[3, :3, None]
    check_spread(scaled, min(scatter, 0.1 * long), needs_depth=kind == ANISOTROPIC)
    everywhere = squared_residuals(fit, source.T.copy(), target.T.copy())
    return fit, (everywhere <= noise**2) & (weights > 0)
