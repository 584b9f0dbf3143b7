"""Average precision, for every protocol."""

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Bools, Floats, Ints
from sixdof.jit import kernel

HIT, FALSE, IGNORED = 1, 0, -1

RECALLS_101 = np.linspace(0, 1, 101)
"""Where COCO and BOP sample the curve. These doubles are not all k / 100."""


def outcomes(taken: Ints, counted: Bools) -> NDArray[np.int8]:
    """From `match`'s answer. An estimate that takes ground truth that does not count is ignored."""
    return np.append(np.where(counted, HIT, IGNORED), FALSE).astype(np.int8)[taken]


def average_precision(
    outcome: NDArray[np.int8], ranking: Ints, gt_count: int, recalls: Floats | None = None
) -> Floats:
    """For each row of `outcome`, the AP of its columns `ranking` (best score first).

    Precision at a recall is the highest at that or any greater recall. AP is its mean at
    `recalls`, or without them its area over all recalls.
    """
    needed = np.arange(1, gt_count + 1)
    if recalls is not None:
        needed = 1 + np.searchsorted(needed / max(gt_count, 1), recalls)
    return _mean_precisions(np.ascontiguousarray(outcome), ranking.copy(), needed)


@kernel
def _mean_precisions(outcome: NDArray[np.int8], ranking: Ints, needed: Ints) -> Floats:
    """The mean over the rising numbers of hits `needed`."""
    means, seen_at = np.zeros(len(outcome)), np.empty(len(ranking) + 2, np.int64)
    for level in range(len(outcome)):
        hits = seen = 0
        for column in ranking:
            seen += outcome[level, column] != IGNORED
            seen_at[hits + 1] = seen
            hits += outcome[level, column] == HIT
        best = total = 0.0
        for k in range(len(needed) - 1, -1, -1):
            while hits >= needed[k]:
                best = max(best, hits / seen_at[hits])
                hits -= 1
            total += best
        means[level] = total / max(len(needed), 1)
    return means
