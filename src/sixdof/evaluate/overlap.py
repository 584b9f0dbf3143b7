"""Intersection over union of 2D boxes and of run-length masks."""

from collections.abc import Sequence

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.jit import kernel


def box_ious(a: Floats, b: Floats) -> Floats:
    """For pairs of rows of x, y, width and height. Boxes without area overlap nothing."""
    sides = np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    return ratios(sides.clip(0).prod(axis=1), a[:, 2:].prod(axis=1), b[:, 2:].prod(axis=1))


def mask_ious(masks: Sequence[Ints], pairs: Ints) -> tuple[Floats, Floats]:
    """For index pairs into the run lengths of masks of one size; also each mask's area."""
    starts = np.cumsum([0, *map(len, masks)])
    areas, shared = _shared_pixels(np.concatenate([np.empty(0, np.int64), *masks]), starts, pairs)
    return ratios(shared, *areas[pairs.T]), areas


def ratios(shared: Floats, a: Floats, b: Floats) -> Floats:
    """From the sizes of the intersection and of both shapes."""
    return np.divide(shared, a + b - shared, out=np.zeros(shared.shape), where=shared > 0)


@kernel
def _shared_pixels(runs: Ints, starts: Ints, pairs: Ints) -> tuple[Floats, Floats]:
    ends, areas = np.empty(len(runs), np.int64), np.zeros(len(starts) - 1)
    for mask in range(len(areas)):
        position = 0
        for k in range(starts[mask], starts[mask + 1]):
            position += runs[k]
            ends[k] = position
            areas[mask] += runs[k] * ((k - starts[mask]) % 2)
    shared = np.zeros(len(pairs))
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        i, j = starts[a] + 1, starts[b] + 1  # Odd runs are the object's.
        while i < starts[a + 1] and j < starts[b + 1]:
            shared[pair] += max(min(ends[i], ends[j]) - max(ends[i - 1], ends[j - 1]), 0)
            i, j = (i + 2, j) if ends[i] < ends[j] else (i, j + 2)
    return areas, shared
