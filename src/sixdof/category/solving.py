"""From a crop to a box: propose coordinates, solve for poses, refine them, and keep the best.

Poses here are 3x4 similarities from the crop into the object's frame, where its box has a diagonal
of 1.
"""

from typing import Any, NamedTuple

import numpy as np

from sixdof.arrays import Floats, Floats32, Ints
from sixdof.category.crop import CHANNELS, FLIPS, PICKS, POINT, VALID, flipped
from sixdof.category.recipe import Category, Recipe, Solver, SymmetryHandling
from sixdof.category.shapes import TURNS, UPSIDE_DOWN
from sixdof.category.storage import CategoryModel
from sixdof.errors import SixdofError
from sixdof.geometry.solvers.registration import fit_anisotropic, fit_ransac, fit_umeyama, register

INLIER_DISTANCE = 0.06
PROPOSED_POINTS = 128

_SOLVERS: dict[Solver, Any] = {
    Solver.UMEYAMA: fit_umeyama,
    Solver.ANISOTROPIC: fit_anisotropic,
    Solver.RANSAC: fit_ransac,
    Solver.TEASER: register,
}
_MIRRORED = FLIPS.prod(axis=1) < 0
_MIRROR = np.array([[1], [1], [-1]], np.float32)
_SAME_POSE = 1 + 2 * np.cos(np.radians(30))  # As the trace of the turn between two.
_ROUGH_STEPS, _FINE_STEPS = 3, 3
_UNPROPOSED = 0.08  # How likely a pose is beforehand that no proposal supports.


class Located(NamedTuple):
    label: int
    chances: Floats32
    """Of each category, and last of none of them."""
    T_nocs_crop: Floats
    sizes: Floats
    confidence: float


def proposal_count(recipe: Recipe) -> int:
    """One for each way to lay the crop, or two samples of each."""
    return len(FLIPS) * (2 if recipe.symmetry is SymmetryHandling.DIFFUSION else 1)


class Locator:
    """Runs a model's graphs, each call on one thread. `solver` replaces the recipe's."""

    def __init__(self, model: CategoryModel, solver: Solver | None = None) -> None:
        self.categories, self.recipe = model.description.categories, model.description.recipe
        self._solver = solver or self.recipe.solver
        self._proposer = _Graph(model.proposer)
        self._refiner = _Graph(model.refiner) if model.refiner else None
        self._flips = np.arange(proposal_count(self.recipe)) % len(FLIPS)
        shape = len(self._flips), PROPOSED_POINTS, 3
        self._noise = np.random.default_rng(0).standard_normal(shape, np.float32)

    def locate(self, channels: Floats32, picks: Ints, label: int | None = None) -> Located:
        laid = [flipped(channels[None], picks[None, :PROPOSED_POINTS], k) for k in self._flips]
        chances, coordinates, log_errors, sizes, direct = self._proposer(
            channels=np.concatenate([one for one, _ in laid]),
            picks=np.concatenate([cells for _, cells in laid]).astype(np.int64),
            mirrored=_MIRRORED[self._flips].astype(np.int64),
            label=np.array(-1 if label is None else label, np.int64),
            noise=self._noise,
        )
        if len(chances) != len(self.categories) + 1:
            raise SixdofError("the model's network does not fit its list of categories")
        label = int(chances[:-1].argmax()) if label is None else label
        category = self.categories[label]
        coordinates[_MIRRORED[self._flips], :, 2] *= -1
        cells = channels[:CHANNELS].reshape(CHANNELS, -1).T.astype(np.float32)
        points = cells[picks[:PROPOSED_POINTS], POINT : POINT + 3]
        poses, sizes, support = self._solve(
            points, coordinates, log_errors, sizes, _unflipped(direct, self._flips)
        )
        votes = _alike(poses, poses, category) @ support
        best = int((votes + support).argmax())
        if not self._refiner:
            weights = support * _alike(poses[best, None], poses, category)[0]
            pose, size = _mean(poses, sizes, weights, best, category)
            return Located(label, chances, pose, size, float(votes[best] / len(votes)))

        # Each proposal, and the likeliest one turned in the ways that a shape is mistaken.
        turns = TURNS[[1, UPSIDE_DOWN]] if category.round else TURNS[1:]
        rough = np.concatenate([poses, turns @ poses[best]])
        rough, _, logits = self._refine(cells[picks][None], rough, 2 * label, _ROUGH_STEPS)
        prior = _alike(rough, poses, category) @ support / support.sum()
        best = int((logits + np.log(prior + _UNPROPOSED)).argmax())
        pose, size, logit = self._finish(channels, rough[best], label)
        return Located(label, chances, pose, size, float(1 / (1 + np.exp(-logit))))

    def _solve(
        self,
        points: Floats32,
        coordinates: Floats32,
        log_errors: Floats32,
        sizes: Floats32,
        direct: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        """Each proposal's pose, size and inlier rate. The regressed pose replaces a failure."""
        poses, sides = direct.astype(np.float64), sizes.astype(np.float64)
        weights = np.exp(-2 * log_errors.astype(np.float64))
        if self._solver is not Solver.REGRESSION:
            noise = INLIER_DISTANCE / np.linalg.norm(direct[:, 0, :3], axis=1).mean()
            bound = 4 * noise if self._solver is Solver.UMEYAMA else noise
            found = _SOLVERS[self._solver](
                coordinates, points, bound, weights=weights, strict=False
            )
            ok = found.solved
            lengths = sides[ok] * found.s.reshape(len(ok), -1)[ok]
            diagonals = np.linalg.norm(lengths, axis=1)
            A = found.R[ok].swapaxes(1, 2) / diagonals[:, None, None]
            poses[ok] = np.concatenate([A, -A @ found.t[ok, :, None]], axis=2)
            sides[ok] = lengths / diagonals[:, None]
        misfit = np.linalg.norm(
            points @ poses[:, :, :3].swapaxes(1, 2) + poses[:, None, :, 3] - coordinates, axis=2
        )
        rates = (misfit < INLIER_DISTANCE).mean(axis=1) + 1e-3
        sureness = 1 / np.sqrt(1 + np.exp(2 * log_errors.mean(axis=1)) / INLIER_DISTANCE**2)
        return poses, sides, rates * sureness

    def _refine(self, cells: Floats32, poses: Floats, kinds: Any, steps: int) -> list[Any]:
        assert self._refiner
        inputs = {
            "cells": np.broadcast_to(cells, (len(poses), *cells.shape[1:])).copy(),
            "kinds": np.broadcast_to(kinds, len(poses)).astype(np.int64),
        }
        found = [poses.astype(np.float32)]
        for _ in range(steps):
            found = self._refiner(T_nocs_crop=found[0], **inputs)
        return found

    def _finish(self, channels: Floats32, pose: Floats, label: int) -> tuple[Floats, Floats, float]:
        """The mean of several runs of the refiner, on other cells and on the mirror image."""
        flips = np.arange(len(FLIPS))
        valid = np.flatnonzero(channels[VALID])
        cells = []
        for flip in flips:
            picks = valid[((np.arange(PICKS) + flip / len(flips)) * len(valid) / PICKS).astype(int)]
            laid, picks = flipped(channels[None, :CHANNELS], picks, flip)
            cells.append(laid.reshape(CHANNELS, -1).T[picks])
        starts = _unflipped(np.repeat(pose[None], len(flips), axis=0), flips)
        poses, sizes, logits = self._refine(
            np.array(cells), starts, 2 * label + _MIRRORED, _FINE_STEPS
        )
        weights, category = np.ones(len(flips)), self.categories[label]
        return *_mean(_unflipped(poses, flips), sizes, weights, 0, category), float(logits.mean())


class _Graph:
    def __init__(self, graph: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # The runtime has a kind of exception for each cause.
            raise SixdofError(f"the model's network cannot be loaded ({error})") from None
        self._graph, self._names = graph, [one.name for one in self._session.get_inputs()]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Graph, (self._graph,)

    def __call__(self, **inputs: Any) -> list[Any]:
        try:
            return self._session.run(None, {name: inputs[name] for name in self._names})
        except Exception as error:
            raise SixdofError(f"the model's network cannot be run ({error!r:.200})") from None


def _unflipped(poses: Floats, flips: Ints) -> Floats:
    """Poses of flipped crops as poses of the crop itself, or the reverse."""
    out = poses * np.c_[FLIPS[flips], np.ones(len(flips))][:, None]
    return np.where(_MIRRORED[flips, None, None], out * _MIRROR, out)


def rotations_of(poses: Floats) -> Floats:
    """The object's axes in the crop, as rows."""
    return poses[..., :3] / np.linalg.norm(poses[..., :3], axis=-1, keepdims=True)


def _alike(a: Floats, b: Floats, category: Category) -> Floats:
    """1 for each pair of poses that are turned the same, as far as the category shows it."""
    cosines = np.einsum("aik,bik->iab", rotations_of(a), rotations_of(b))
    if not category.round:
        return (cosines.sum(axis=0) > _SAME_POSE) * 1.0
    return (1 + 2 * (np.abs(cosines[1]) if category.reversible else cosines[1]) > _SAME_POSE) * 1.0


def _mean(
    poses: Floats, sizes: Floats, weights: Floats, best: int, category: Category
) -> tuple[Floats, Floats]:
    """A round object keeps the best pose's turn about y."""
    axes, weights = rotations_of(poses), weights / weights.sum()
    scales = np.linalg.norm(poses[:, 0, :3], axis=1)
    origin = -np.einsum("n,nik,ni->k", weights / scales, axes, poses[:, :, 3])
    y = (weights * np.sign(axes[:, 1] @ axes[best, 1])) @ axes[:, 1]
    y /= np.linalg.norm(y)
    x = axes[best, 0] if category.round else weights @ axes[:, 0]
    x = x - y * (x @ y)
    x /= np.linalg.norm(x)
    sides = weights @ (sizes / scales[:, None])
    A = np.array([x, y, np.cross(x, y)]) / np.linalg.norm(sides)
    return np.c_[A, -A @ origin], sides / np.linalg.norm(sides)
