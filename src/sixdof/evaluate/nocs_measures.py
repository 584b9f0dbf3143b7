"""How far a predicted box is from a true one: exactly, and as the published NOCS code has it.

Each function takes pairs of [sR | t] matrices in metres. `round_` marks the pairs whose turn about
their y axis does not count.
"""

from itertools import product

import numpy as np

from sixdof.arrays import Bools, Floats
from sixdof.geometry.boxes import best_ious, box_matrices
from sixdof.geometry.pose import Pose
from sixdof.geometry.tuples import Matrix, compose, rows_of, transform
from sixdof.jit import kernel, leaf

_TURNS = Pose.from_axis_angle((0, 1, 0), 18 * np.arange(20)).as_matrix()
_CORNERS = np.array(list(product((1.0, -1.0), repeat=3)))


def exact_ious(
    pred: Floats, pred_scales: Floats, gt: Floats, gt_scales: Floats, round_: Bools
) -> Floats:
    """The volume ratio. Round pairs take the best of ten turns from where their x axes agree."""
    lengths = np.linalg.norm(pred[:, :3, :3], axis=1)
    frames = pred.copy()
    frames[:, :3, :3] /= np.where(lengths > 0, lengths, 1)[:, None]
    sizes, boxes = pred_scales * lengths, box_matrices(gt, gt_scales)
    ious = np.empty(len(pred))
    ious[~round_] = best_ious(box_matrices(frames, sizes)[~round_, None], boxes[~round_])
    x, _, z = np.einsum("nij,ni->jn", frames[round_, :3, :3], gt[round_, :3, 0])
    aligned = (
        frames[round_] @ Pose.from_axis_angle((0, 1, 0), np.degrees(np.arctan2(-z, x))).as_matrix()
    )
    ious[round_] = best_ious(
        box_matrices(aligned[:, None] @ _TURNS[:10], sizes[round_, None]), boxes[round_]
    )
    return ious


def published_ious(
    pred: Floats, pred_scales: Floats, gt: Floats, gt_scales: Floats, round_: Bools
) -> Floats:
    """(2, pairs): the NOCS code's value, and CATRE's IoU of camera-aligned hulls. In float32.

    NOCS takes minima and maxima over the wrong axis. So it multiplies eight intervals, each from
    the least to the greatest coordinate of one corner, which is no volume.
    """
    ious = _published(pred, pred_scales, gt, gt_scales, round_, _TURNS, _CORNERS)
    return ious.astype(np.float32).astype(np.float64)


def degrees_and_cm(pred: Floats, gt: Floats, round_: Bools, *, exact: bool) -> Floats:
    """(pairs, 2). The published code takes one scale out of each matrix, and `exact` one an axis.

    A singular prediction is infinitely far turned, and with `exact` so is a mirrored one.
    """
    determinants = np.linalg.det(pred[:, :3, :3])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        A, B = (
            M
            / (
                np.linalg.norm(M, axis=1)[:, None]
                if exact
                else np.cbrt(np.linalg.det(M))[:, None, None]
            )
            for M in (pred[:, :3, :3], gt[:, :3, :3])
        )
        a, b = A[:, :, 1], B[:, :, 1]
        tilt = (a * b).sum(axis=1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))
        cosines = np.where(round_, tilt, ((A * B).sum(axis=(1, 2)) - 1) / 2)
        degrees = np.degrees(np.arccos(cosines.clip(-1, 1)))
    usable = np.isfinite(degrees) & (determinants > 0 if exact else determinants != 0)
    cm = 100 * np.linalg.norm(pred[:, :3, 3] - gt[:, :3, 3], axis=1)
    return np.stack([np.where(usable, degrees, np.inf), cm], axis=1)


@kernel
def _published(
    pred: Floats,
    pred_scales: Floats,
    gt: Floats,
    gt_scales: Floats,
    round_: Bools,
    turns: Floats,
    corners: Floats,
) -> Floats:
    ious, own, true = np.zeros((2, len(pred))), np.empty((11, 2)), np.empty((11, 2))
    for pair in range(len(pred)):
        _intervals(rows_of(gt[pair]), gt_scales[pair], corners, true)
        for turn in range(len(turns) if round_[pair] else 1):
            _intervals(
                compose(rows_of(pred[pair]), rows_of(turns[turn])), pred_scales[pair], corners, own
            )
            for kind, (first, last) in enumerate(((0, 8), (8, 11))):
                shared = a = b = 1.0
                for k in range(first, last):
                    shared *= max(min(own[k, 1], true[k, 1]) - max(own[k, 0], true[k, 0]), 0.0)
                    a, b = a * (own[k, 1] - own[k, 0]), b * (true[k, 1] - true[k, 0])
                if shared / (a + b - shared) > ious[kind, pair]:
                    ious[kind, pair] = shared / (a + b - shared)
    return ious


@leaf
def _intervals(T: Matrix, scales: Floats, corners: Floats, out: Floats) -> None:
    """Rows 0-7: each corner's range over the axes. Rows 8-10: each axis's over the corners."""
    for axis in range(3):
        out[8 + axis, 0], out[8 + axis, 1] = np.inf, -np.inf
    for k in range(8):
        p = transform(
            T,
            (
                corners[k, 0] * scales[0] / 2,
                corners[k, 1] * scales[1] / 2,
                corners[k, 2] * scales[2] / 2,
            ),
        )
        out[k, 0], out[k, 1] = min(p[0], p[1], p[2]), max(p[0], p[1], p[2])
        for axis in range(3):
            out[8 + axis, 0] = min(out[8 + axis, 0], p[axis])
            out[8 + axis, 1] = max(out[8 + axis, 1], p[axis])
