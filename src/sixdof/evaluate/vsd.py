"""Visible Surface Discrepancy: the share of visible pixels on which two renders disagree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Floats, Floats32, Ints
from sixdof.datasets.visibility import mark_visibility, without_skew
from sixdof.geometry.model import Model
from sixdof.geometry.tuples import rows_of, transform
from sixdof.jit import f32, helper, i64, kernel
from sixdof.render.raster import rasterize


def discrepancies(
    model: Model,
    matrices: Floats,
    pairs: Ints,
    depth: NDArray[np.uint16] | Floats32,
    depth_scale: float,
    K: Floats,
    delta_mm: float,
    taus: Floats,
    holes_show: bool = True,
) -> Floats:
    """VSD at each tau, for `pairs` of (estimate, ground truth) indices into 4x4 `matrices`."""
    mesh = model.mesh
    return _discrepancies(
        mesh.columns,
        mesh.faces,
        mesh.center,
        model.diameter_mm,
        matrices,
        pairs,
        depth,
        f32(depth_scale),
        without_skew(K),
        delta_mm,
        taus,
        holes_show,
    )


@kernel
def _discrepancies(
    columns: Floats,
    faces: Ints,
    center: Floats,
    diameter: float,
    matrices: Floats,
    pairs: Ints,
    depth: NDArray[Any],
    depth_scale: float,
    K: Floats,
    delta_mm: float,
    taus: Floats,
    holes_show: bool,
) -> Floats:
    """Renders each pose once, when a pair first needs it, and drops it after its last pair."""
    errors = np.empty((len(pairs), len(taus)))
    window = (i64(0), i64(0), depth.shape[1], depth.shape[0])
    nothing = np.empty((0, 0), np.float32)
    patches = [nothing for _ in range(len(matrices))]
    facts = np.empty((len(matrices), 4), np.int64)  # Left, top, visible pixels, last pair.
    for pair in range(len(pairs)):
        for side in range(2):
            facts[pairs[pair, side], 2], facts[pairs[pair, side], 3] = -1, pair
    for pair in range(len(pairs)):
        est, gt = pairs[pair, 0], pairs[pair, 1]
        for tau in range(len(taus)):
            errors[pair, tau] = 1
        if _may_overlap(matrices[est], matrices[gt], center, diameter):
            for pose in (est, gt):
                if facts[pose, 2] < 0:
                    patch, left, top = rasterize(columns, faces, K, matrices[pose], window, None)
                    facts[pose, 2] = mark_visibility(
                        patch, left, top, depth, depth_scale, K, delta_mm, holes_show
                    )
                    patches[pose], facts[pose, 0], facts[pose, 1] = patch, left, top
            _compare(patches[est], facts[est], patches[gt], facts[gt], diameter, taus, errors[pair])
        for pose in (est, gt):
            if facts[pose, 3] == pair:
                patches[pose] = nothing
    return errors


@helper
def _may_overlap(A: Floats, B: Floats, center: Floats, diameter: float) -> bool:
    """The protocol's shortcut: whether the projected bounding spheres meet."""
    ax, ay, az = transform(rows_of(A), (center[0], center[1], center[2]))
    bx, by, bz = transform(rows_of(B), (center[0], center[1], center[2]))
    if az == 0 or bz == 0:
        return False
    gap = np.sqrt((ax / az - bx / bz) ** 2 + (ay / az - by / bz) ** 2)
    return gap < diameter / 2 * (1 / az + 1 / bz)


@helper
def _compare(
    est: Floats32,
    est_facts: Ints,
    gt: Floats32,
    gt_facts: Ints,
    diameter: float,
    taus: Floats,
    errors: Floats,
) -> None:
    """Fill `errors` from two patches marked by `mark_visibility`.

    The estimate counts as visible wherever the ground truth is. So the intersection is the visible
    ground truth under the estimate's silhouette, and the union is what either shows by itself.
    """
    est_left, est_top, gt_left, gt_top = est_facts[0], est_facts[1], gt_facts[0], gt_facts[1]
    left, top = max(est_left, gt_left), max(est_top, gt_top)
    width = min(est_left + est.shape[1], gt_left + gt.shape[1]) - left
    height = min(est_top + est.shape[0], gt_top + gt.shape[0]) - top
    if width <= 0 or height <= 0:
        return
    union = est_facts[2] + gt_facts[2]
    gaps = np.empty(width * height, np.float32)
    for row in range(height):
        e = est[top + row - est_top, left - est_left :]
        g = gt[top + row - gt_top, left - gt_left :]
        out = gaps[row * width :]
        for col in range(width):
            union -= (g[col] > 0) & (e[col] > 0)
            shared = (g[col] > 0) & (e[col] != 0)
            out[col] = abs(g[col] - abs(e[col])) if shared else f32(np.inf)
    for tau in range(len(taus) if union else 0):
        tolerance, agreeing = taus[tau] * diameter, 0
        for pixel in range(len(gaps)):
            agreeing += gaps[pixel] < tolerance
        errors[tau] = (union - agreeing) / union
