"""Greedy matching of estimates to ground truth, for every protocol."""

import numpy as np

from sixdof.arrays import Bools, Floats, Ints
from sixdof.jit import kernel

_AT_ONCE = 2**14


def pair_up(est_groups: Ints, gt_groups: Ints) -> Ints:
    """The (estimate, ground truth) pairs within each group, by estimate. `gt_groups` is sorted."""
    first = np.searchsorted(gt_groups, est_groups)
    counts = np.searchsorted(gt_groups, est_groups, side="right") - first
    est = np.repeat(np.arange(len(est_groups)), counts)
    return np.stack([est, np.arange(len(est)) + (first - np.cumsum(counts) + counts)[est]], axis=1)


def find_pairs(known_a: Ints, known_b: Ints, a: Ints | Floats, b: Ints | Floats) -> Ints:
    """Where each pair of ids (a, b) stands among the known pairs, which are distinct; or -1."""
    known = known_a + 1j * known_b  # Complex numbers sort as pairs, and hold ids exactly.
    order, found = np.argsort(known), np.empty(len(a), np.int64)
    known, order = np.append(known[order], np.inf), np.append(order, -1)
    for start in range(0, len(a), _AT_ONCE):
        rows = slice(start, start + _AT_ONCE)
        wanted = a[rows] + 1j * b[rows]
        places = np.searchsorted(known, wanted)
        found[rows] = np.where(known[places] == wanted, order[places], -1)
    return found


def rank_in_groups(groups: Ints, scores: Floats) -> tuple[Ints, Ints]:
    """The order by group, then by falling score with ties as given; and the ranks in that order."""
    order = np.lexsort((-scores, groups))
    return order, np.arange(len(order)) - np.searchsorted(groups[order], groups[order])


def match(
    pairs: Ints,
    errors: Floats,
    limits: Floats,
    est_count: int,
    *,
    inclusive: bool = False,
    costs: Floats | None = None,
) -> Ints:
    """For each limit, the ground truth that each estimate takes, or -1.

    In the order of `pair_up`'s pairs, an estimate takes the free ground truth of least cost among
    those whose error is under the limit. Errors and limits may be pairs of numbers, which must both
    hold. The cost is by default their sum. Ties go to the earlier pair, and NaN never matches.
    """
    errors, limits = (
        np.array(x if x.ndim == 2 else x[:, None], np.float64) for x in (errors, limits)
    )
    limits = limits if inclusive else np.nextafter(limits, -np.inf)
    costs = errors.sum(axis=1) if costs is None else costs.astype(np.float64)
    hopeful = (errors <= limits.max(axis=0)).all(axis=1)
    taken = np.full((len(limits), est_count), -1, np.int32)
    gt_count = int(pairs[:, 1].max(initial=0)) + 1
    _match(pairs[hopeful], errors[hopeful], costs[hopeful], limits, gt_count, taken)
    return taken


def found_by(taken: Ints, gt_count: int) -> Bools:
    """From `match`'s answer: for each limit, whether each ground truth is taken."""
    found = np.zeros((len(taken), gt_count), bool)
    mark_found(found, taken)
    return found


def mark_found(found: Bools, taken: Ints) -> None:
    for hits, own in zip(found, taken, strict=True):
        hits[own[own >= 0]] = True


@kernel
def _match(
    pairs: Ints, errors: Floats, costs: Floats, limits: Floats, gt_count: int, taken: Ints
) -> None:
    last_taken_at = np.zeros(gt_count, np.int64)
    for level in range(len(limits)):
        best, least = -1, np.inf
        first_limit, second_limit = limits[level, 0], limits[level, -1]
        for pair in range(len(pairs)):
            est, gt = pairs[pair, 0], pairs[pair, 1]
            within = (errors[pair, 0] <= first_limit) & (errors[pair, -1] <= second_limit)
            if within & (costs[pair] < least) & (last_taken_at[gt] <= level):
                best, least = gt, costs[pair]
            if best >= 0 and (pair + 1 == len(pairs) or pairs[pair + 1, 0] != est):
                taken[level, est], last_taken_at[best] = best, level + 1
                best, least = -1, np.inf
