"""Pairs of oriented points. Two pairs of like shape give a pose (Winkelbach et al. 2006)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Floats32, Ints
from sixdof.estimate.pinhole import HALF, ONE, vector_in
from sixdof.estimate.views import NORMAL, POINT, Views
from sixdof.geometry.pose import Pose
from sixdof.geometry.tuples import (
    Matrix,
    Point,
    add,
    cross,
    dot,
    into_frame,
    scaled,
    subtract,
    unit,
)
from sixdof.jit import f32, kernel, leaf

SHORTEST, LONGEST = 0.12, 0.8
"""The lengths of the pairs in use, in diameters."""

_LENGTH_BINS, _TILT_BINS, _TWIST_BINS = 16, 13, 21
SHAPES = _LENGTH_BINS * _TILT_BINS**2 * _TWIST_BINS
_SPACING = 0.05
_MOST_POINTS = 2500


class PairTable(NamedTuple):
    """An object's pairs that can be seen together, sorted by shape and shuffled within one."""

    points: Floats32
    """(6, points): position and normal."""
    pairs: NDArray[np.uint16]
    starts: NDArray[np.int32]
    """Where each shape's pairs start."""


def build_pair_table(views: Views, diameter: float, symmetries: Pose) -> PairTable:
    """`symmetries` are in the centred frame. Of pairs that they map together, one is kept."""
    from scipy.spatial import KDTree

    view_count, _, samples = views.surface.shape
    oriented = views.surface[:, :6].swapaxes(1, 2).reshape(-1, 6)
    usable = np.flatnonzero(oriented[:, 3:].any(axis=1))
    spacing = _SPACING * diameter
    while True:
        # One point for each cell of space and main direction of the normal.
        cells = np.floor(oriented[usable, :3] / spacing).astype(np.int64) + 64
        facing = np.c_[oriented[usable, 3:], -oriented[usable, 3:]].argmax(axis=1)
        keys = np.c_[cells, facing] @ (1 << 24, 1 << 16, 1 << 8, 1)
        _, cell_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if (counts >= 4).sum() <= _MOST_POINTS:
            break
        spacing *= 1.15
    means = np.stack([np.bincount(cell_of, column) for column in oriented[usable].T]) / counts
    seen = np.zeros((len(counts), view_count), np.float32)
    seen[cell_of, usable // samples] = 1
    points, seen = means[:, counts >= 4], seen[counts >= 4]
    points[3:] /= np.linalg.norm(points[3:], axis=0)

    # A first point whose image under a symmetry is an earlier first point adds nothing.
    is_first = np.ones(len(seen), bool)
    if len(symmetries) > 1 and len(seen):
        moves = symmetries[:: max(len(symmetries) // 100, 1)]
        tree = KDTree(np.c_[points[:3].T, points[3:].T * 2 * spacing])
        images = np.dstack(
            [moves.apply(points[:3].T), points[3:].T @ moves.R.swapaxes(1, 2) * 2 * spacing]
        )
        gaps, twins = tree.query(images, distance_upper_bound=0.8 * spacing)
        for k in range(len(seen)):
            if is_first[k]:
                later = twins[np.isfinite(gaps[:, k]), k]
                is_first[later[later > k]] = False

    pairs = np.argwhere((seen @ seen.T >= 2) & is_first[:, None]).astype(np.uint16)
    pairs = pairs[np.random.default_rng(0).permutation(len(pairs))]
    table = np.ascontiguousarray(points, np.float32)
    shapes = _shapes(table, pairs, f32(diameter))
    order = np.argsort(shapes, kind="stable")[(shapes < 0).sum() :]
    starts = np.searchsorted(shapes[order], np.arange(SHAPES + 1)).astype(np.int32)
    return PairTable(table, pairs[order], starts)


@kernel
def _shapes(points: Floats32, pairs: NDArray[np.uint16], diameter: float) -> Ints:
    shapes = np.empty(len(pairs), np.int64)
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        shapes[k] = pair_shape(
            vector_in(points, POINT, i),
            vector_in(points, NORMAL, i),
            vector_in(points, POINT, j),
            vector_in(points, NORMAL, j),
            diameter,
        )
    return shapes


@leaf
def pair_shape(p: Point, m: Point, q: Point, n: Point, diameter: float) -> int:
    """The bin of a pair's length, its normals' tilts and their twist about it; -1 if not in use."""
    line = subtract(q, p)
    length = np.sqrt(dot(line, line)) / diameter
    if not SHORTEST <= length < LONGEST:
        return -1
    line = unit(line)
    along_m, along_n = dot(m, line), dot(n, line)
    if not (abs(along_m) < 0.97 and abs(along_n) < 0.97):  # The twist is not defined.
        return -1
    # Bins need only be about even, so polynomials and ratios stand in for the angles.
    sine, cosine = dot(cross(m, n), line), dot(m, n) - along_m * along_n
    turn = (ONE - cosine / (abs(sine) + abs(cosine) + f32(1e-9))) * f32(0.2499)
    shape = int((length - SHORTEST) * (_LENGTH_BINS / (LONGEST - SHORTEST)))
    for along in (along_m, along_n):
        tilt = along * (f32(0.36) + f32(0.15) * along**4)
        shape = shape * _TILT_BINS + int((tilt + HALF) * f32(_TILT_BINS))
    return shape * _TWIST_BINS + int((HALF + np.copysign(turn, sine)) * f32(_TWIST_BINS))


@leaf
def pair_frame(p: Point, m: Point, q: Point, n: Point) -> Matrix:
    """The transform into a frame at the pair's middle, with x along it and z by its normals."""
    x = unit(subtract(q, p))
    y = unit(cross(add(m, n), x))
    return into_frame(x, y, cross(x, y), scaled(add(p, q), HALF))
