"""A solver for nearly all-wrong correspondences, after TEASER++ (Yang, Shi and Carlone 2020).

Two right correspondences keep the distance between them, up to the scale. TEASER++ votes for the
scale with the length ratios of all pairs, finds the largest set that agree with each other, and
fits it by graduated non-convexity. Here that is done around one correspondence, the anchor, at a
time. If the anchor is right, a share w of its pairs are right, where of all pairs only w^2 are. So
the scale stands out, the graph is small, and a few anchors do unless w is tiny.
"""

import numpy as np

from sixdof.arrays import Bytes, Floats, Floats32, Ints
from sixdof.geometry.solvers.graduated import graduate_into, polish, support
from sixdof.geometry.solvers.least_squares import RIGID
from sixdof.jit import f32, helper, i32, kernel, leaf, u32

_MOST_POINTS, _MOST_ANCHORS, _MOST_NEIGHBOURS = 8192, 2000, 256
_MISS = 1e-3
# A pair's length is off by at most twice the noise, and nearly always by less than this many times.
_PAIR_NOISE = 1.25
# The top bits of a float32 are a logarithm of it, here with 64 bins for each doubling.
_SHIFT, _BINS, _SHOULDER, _BIN_WIDTH = 17, 2**14, 12, 0.008
_STARTS = 3


@kernel
def consistent_set(
    source: Floats, target: Floats, weights: Floats, kind: int, noise: float
) -> Floats:
    """The points must be in random order. NaN if nothing fits."""
    total = source.shape[1]
    count, tolerance = min(total, _MOST_POINTS), f32(_PAIR_NOISE * noise)
    best, fit, best_score = np.full((4, 4), np.nan), np.zeros((4, 4)), 0.0
    lengths, votes = np.empty((4, count), np.float32), np.zeros(_BINS + 2, np.int32)
    members, near = np.empty(count + 1, np.int32), np.zeros((6, _MOST_NEIGHBOURS), np.float32)
    graph = np.empty((_MOST_NEIGHBOURS + 2, _MOST_NEIGHBOURS), np.uint8)
    degrees, squares = np.empty(_MOST_NEIGHBOURS, np.int32), np.empty(total)
    chosen, ones = np.empty((2, 3, _MOST_NEIGHBOURS + 1)), np.ones(_MOST_NEIGHBOURS + 1)
    anchor, needed = 0, float(min(count, _MOST_ANCHORS))
    largest = best_anchor = 0
    while anchor < needed:
        _lengths_from(anchor, source, lengths[0])
        _lengths_from(anchor, target, lengths[1])
        scale = f32(1) if kind == RIGID else _voted_scale(lengths, tolerance, votes)
        slack = f32(0 if kind == RIGID else _BIN_WIDTH)
        size = _agreeing(lengths, scale, tolerance, slack, members)
        for k in range(3):
            for m in range(size):
                near[k, m] = scale * (source[k, members[m]] - source[k, anchor])
                near[3 + k, m] = target[k, members[m]] - target[k, anchor]
        _connect(near, size, tolerance, slack, graph, degrees)
        for _ in range(min(_STARTS, size)):
            clique = _grow_clique(graph, size, degrees)
            if clique < max(2, 0.6 * largest * (weights[anchor] <= 2 * weights[best_anchor])):
                continue
            kept = 0
            for m in range(-1, size):
                if m < 0 or graph[-1, m]:
                    for k in range(3):
                        index = anchor if m < 0 else members[m]
                        chosen[0, k, kept], chosen[1, k, kept] = source[k, index], target[k, index]
                    kept += 1
            graduate_into(fit, chosen[0], chosen[1], ones[:kept], kind, noise)
            if support(fit, source, target, weights, noise, squares)[0] > 0.8 * best_score:
                polish(fit, source, target, weights, kind, noise)
                score, share = support(fit, source, target, weights, noise, squares)
                if score > best_score:
                    best, fit, best_score = fit, best, score
                    largest, best_anchor = clique, anchor
                    needed = min(needed, 2 + np.log(_MISS) / np.log1p(-share))
                if share * total > 20:  # The other starts would find the same.
                    break
        anchor += 1
    return best


@helper
def _lengths_from(anchor: int, points: Floats, out: Floats32) -> None:
    x, y, z = points[0], points[1], points[2]
    a, b, c = x[anchor], y[anchor], z[anchor]
    for i in range(len(out)):
        out[i] = np.sqrt(f32((x[i] - a) ** 2 + (y[i] - b) ** 2 + (z[i] - c) ** 2))


@helper
def _voted_scale(lengths: Floats32, tolerance: float, votes: Ints) -> float:
    """Each pair votes for the ratios that it allows. The sharpest peak wins, not the highest."""
    before, after, lows, highs = lengths[0], lengths[1], lengths[2], lengths[3]
    for i in range(len(before)):
        lows[i], highs[i] = (after[i] - tolerance) / before[i], (after[i] + tolerance) / before[i]
    low_bits, high_bits = lows.view(np.uint32), highs.view(np.uint32)
    first, last = _BINS, 0
    for i in range(len(before)):
        if after[i] > 2 * tolerance and 1e-30 < lows[i] < 1e30:
            low, high = i32(low_bits[i] >> _SHIFT), i32(high_bits[i] >> _SHIFT)
            votes[u32(low)] += 1
            votes[u32(high + 1)] -= 1
            first, last = min(first, low), max(last, high + 1)
    for k in range(first, last):
        votes[k + 1] += votes[k]
    peak, height = 0, -_BINS
    for k in range(first, last):
        rise = 5 * votes[k] - 2 * (votes[u32(k - _SHOULDER)] + votes[u32(k + _SHOULDER)])
        if rise > height:
            peak, height = k, rise
    for k in range(first, last):
        votes[k] = 0
    low_bits[0] = (peak << _SHIFT) + (1 << _SHIFT - 1)
    return lows[0]


@leaf
def _agreeing(
    lengths: Floats32, scale: float, tolerance: float, slack: float, members: Ints
) -> int:
    """List the points that keep their distance from the anchor, as many as there is room for."""
    size = 0
    for i in range(lengths.shape[1]):
        before, after = lengths[0, i], lengths[1, i]
        members[u32(size)] = i
        size += (abs(after - scale * before) < tolerance + slack * after) & (before * after > 0)
    return min(size, _MOST_NEIGHBOURS)


@helper
def _connect(
    near: Floats32, size: int, tolerance: float, slack: float, graph: Bytes, degrees: Ints
) -> None:
    """Join the pairs that keep their distance, and each point to itself."""
    x, y, z, u, v, w = near[0], near[1], near[2], near[3], near[4], near[5]
    for i in range(size):
        a, b, c, d, e, f, row = x[i], y[i], z[i], u[i], v[i], w[i], graph[i]
        degree = i32(0)
        for j in range(size):
            before = np.sqrt((x[j] - a) ** 2 + (y[j] - b) ** 2 + (z[j] - c) ** 2)
            after = np.sqrt((u[j] - d) ** 2 + (v[j] - e) ** 2 + (w[j] - f) ** 2)
            joined = abs(after - before) < tolerance + slack * after
            row[j], degree = joined, i32(degree + joined)
        degrees[i] = degree


@helper
def _grow_clique(graph: Bytes, size: int, degrees: Ints) -> int:
    """From the best-joined point not yet tried, keep taking the best-joined among the neighbours.

    Leaves the members in the graph's last row, and gives their number.
    """
    alive, taken, pick = graph[-1], graph[-2], 0
    for i in range(size):
        alive[i], taken[i] = 1, 0
        pick = i if degrees[i] > degrees[pick] else pick
    degrees[pick] = -1
    for _ in range(6):  # What agrees with six points is as good as a clique.
        taken[pick], row, left = 1, graph[pick], 0
        for j in range(size):
            alive[j] &= row[j]
            left += alive[j]
        most = 0
        for i in range(size):
            if alive[i] > taken[i]:
                row, shared = graph[i], i32(0)
                for j in range(size):
                    shared = i32(shared + (alive[j] & row[j]))
                if shared > most:
                    pick, most = i, shared
        if not most:
            break
    return left
