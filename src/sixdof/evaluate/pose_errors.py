"""The pose errors for one pair or a batch. One pose against a batch is repeated."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats, Ints
from sixdof.datasets.protocol import FRACTIONS
from sixdof.datasets.visibility import DELTA_MM
from sixdof.errors import SixdofError
from sixdof.evaluate.max_distance import projection_distances, surface_distances
from sixdof.evaluate.mean_distance import mean_distances
from sixdof.evaluate.nearest_distance import nearest_distances
from sixdof.evaluate.pose_distance import angles_and_shifts
from sixdof.evaluate.vsd import discrepancies
from sixdof.geometry.camera import Camera, camera_for, intrinsic_matrix
from sixdof.geometry.checks import numbers
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model, as_model
from sixdof.geometry.pose import Pose, PoseLike, as_pose
from sixdof.parallel import run_jobs

_PAIRS_PER_JOB = 256


def mssd(
    estimate: PoseLike,
    truth: PoseLike,
    model: Model | Mesh,
    *,
    shortcut: bool = True,
    threads: int | None = None,
) -> Floats:
    """Maximum Symmetry-aware Surface Distance in millimetres: a number, or one for each pair.

    As in BOP it is infinite where the centres are a diameter or more apart, unless `shortcut` is
    false.
    """
    model = as_model(model)
    return _for_pairs(
        lambda T, pairs: surface_distances(model, *T[pairs.T], shortcut=shortcut),
        estimate,
        truth,
        threads,
    )


def mspd(
    estimate: PoseLike,
    truth: PoseLike,
    model: Model | Mesh,
    camera: Camera | ArrayLike,
    *,
    threads: int | None = None,
) -> Floats:
    """Maximum Symmetry-aware Projection Distance, in pixels of `camera` (or a 3x3 matrix)."""
    model = as_model(model)
    K = _matrix(camera)
    return _for_pairs(
        lambda T, pairs: projection_distances(model, T[pairs[:, 0]], T[pairs[:, 1]], K),
        estimate,
        truth,
        threads,
    )


def vsd(
    estimate: PoseLike,
    truth: PoseLike,
    model: Model | Mesh,
    camera: Camera | ArrayLike,
    depth_mm: ArrayLike,
    *,
    delta_mm: float = DELTA_MM,
    taus: ArrayLike = FRACTIONS,
    threads: int | None = None,
) -> Floats:
    """Visible Surface Discrepancy in one depth image, from 0 to 1, with a last axis for `taus`.

    `taus` are depth tolerances as fractions of the diameter: by default 0.05, 0.1, ... 0.5.
    """
    model = as_model(model)
    camera = camera_for(camera, depth_mm)
    depth, K = camera.checked_depth(depth_mm), camera.K
    delta = float(numbers("delta_mm", delta_mm, ()))
    tolerances = numbers("taus", taus, (), batch=True).flatten()
    return _for_pairs(
        lambda T, pairs: discrepancies(model, T, pairs, depth, 1.0, K, delta, tolerances),
        estimate,
        truth,
        threads,
    )


def add(
    estimate: PoseLike, truth: PoseLike, model: Model | Mesh, *, threads: int | None = None
) -> Floats:
    """ADD: the mean distance in millimetres between each vertex's two places."""
    mesh = _mesh(model)
    return _for_pairs(lambda T, pairs: mean_distances(mesh, *T[pairs.T]), estimate, truth, threads)


def add_s(
    estimate: PoseLike, truth: PoseLike, model: Model | Mesh, *, threads: int | None = None
) -> Floats:
    """ADD-S: the mean distance in mm from each true vertex to the nearest estimated one."""
    mesh = _mesh(model)
    return _for_pairs(
        lambda T, pairs: nearest_distances(mesh, *T[pairs.T]), estimate, truth, threads
    )


def projection_error(
    estimate: PoseLike,
    truth: PoseLike,
    model: Model | Mesh,
    camera: Camera | ArrayLike,
    *,
    threads: int | None = None,
) -> Floats:
    """The mean distance in pixels between each vertex's two projections."""
    mesh, K = _mesh(model), _matrix(camera)
    return _for_pairs(
        lambda T, pairs: mean_distances(mesh, T[pairs[:, 0]], T[pairs[:, 1]], K),
        estimate,
        truth,
        threads,
    )


def rotation_error(estimate: PoseLike, truth: PoseLike, model: Model | None = None) -> Floats:
    """The angle in degrees between the rotations; with a `model`, the least over its symmetries."""
    moves = model.symmetries.poses if model else None
    return _for_pairs(
        lambda T, pairs: angles_and_shifts(T[pairs[:, 0]], T[pairs[:, 1]], moves)[0],
        estimate,
        truth,
        1,
    )


def translation_error(estimate: PoseLike, truth: PoseLike) -> Floats:
    """The distance in millimetres between the translations."""
    return _for_pairs(lambda T, pairs: angles_and_shifts(*T[pairs.T])[1], estimate, truth, 1)


def _mesh(model: Model | Mesh) -> Mesh:
    return model if isinstance(model, Mesh) else as_model(model).mesh


def _matrix(camera: Camera | ArrayLike) -> Floats:
    return camera.K if isinstance(camera, Camera) else intrinsic_matrix(camera)


def _for_pairs(
    measure: Callable[[Floats, Ints], Floats],
    estimate: PoseLike,
    truth: PoseLike,
    threads: int | None,
) -> Floats:
    """Call `measure(matrices, index pairs)` on chunks of the pairs."""
    est, gt = as_pose(estimate), as_pose(truth)
    try:
        shape = np.broadcast_shapes(est.shape, gt.shape)
    except ValueError:
        raise SixdofError(f"there are {len(est)} estimates, but {len(gt)} true poses") from None
    matrices = Pose.stack([est, gt]).as_matrix()
    sides = np.split(np.arange(len(matrices)), [est.t.size // 3])
    pairs = np.stack(np.broadcast_arrays(*sides), axis=1)

    def work(chunk: Ints) -> Floats:
        used, local = np.unique(chunk, return_inverse=True)
        return measure(matrices[used], local.reshape(-1, 2))

    chunks = np.array_split(pairs, len(pairs) // _PAIRS_PER_JOB + 1)
    errors = np.concatenate(run_jobs(work, chunks, threads))
    return errors if shape else errors[0]
