"""Greedy matching of estimates to ground truth."""

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.jit import kernel


def pair_up(est_groups: Ints, gt_groups: Ints) -> Ints:
    """The (estimate, ground truth) pairs within each group, by estimate. `gt_groups` is sorted."""
    first = np.searchsorted(gt_groups, est_groups)
    counts = np.searchsorted(gt_groups, est_groups, side="right") - first
    est = np.repeat(np.arange(len(est_groups)), counts)
    return np.stack([est, np.arange(len(est)) + (first - np.cumsum(counts) + counts)[est]], axis=1)


def rank_in_groups(groups: Ints, scores: Floats) -> tuple[Ints, Ints]:
    """The order by group, then by falling score with ties as given; and the ranks in that order."""
    order = np.lexsort((-scores, groups))
    return order, np.arange(len(order)) - np.searchsorted(groups[order], groups[order])


def match(pairs: Ints, errors: Floats, thresholds: Floats, gt_count: int) -> Ints:
    """For each threshold, the estimate that takes each ground truth, or -1.

    In the order of `pair_up`'s pairs, an estimate takes the free ground truth of least error, if
    that is under the threshold. Ties go to the earlier ground truth.
    """
    taken_by = np.full((len(thresholds), gt_count), -1, np.int32)
    _match(pairs, errors.copy(), thresholds.copy(), taken_by)
    return taken_by


@kernel
def _match(pairs: Ints, errors: Floats, thresholds: Floats, taken_by: Ints) -> None:
    for level in range(len(thresholds)):
        best, least = -1, thresholds[level]
        for pair in range(len(pairs)):
            est, gt = pairs[pair, 0], pairs[pair, 1]
            if errors[pair] < least and taken_by[level, gt] < 0:
                best, least = gt, errors[pair]
            if pair + 1 == len(pairs) or pairs[pair + 1, 0] != est:
                if best >= 0:
                    taken_by[level, best] = est
                best, least = -1, thresholds[level]
