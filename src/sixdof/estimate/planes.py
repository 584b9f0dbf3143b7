"""The depth image's noise, and its large planes: tables, walls and the floors of bins.

Both come from planes fitted to blocks of pixels. The fits are to 1/z, in which a plane is linear in
the pixel coordinates and a triangulating camera's noise is the same at every distance.
"""

from typing import NamedTuple

import numpy as np

from sixdof.arrays import Bools, Floats, Floats32, Ints
from sixdof.estimate.pinhole import vector_in
from sixdof.estimate.segments import find_root
from sixdof.geometry.tuples import dot
from sixdof.jit import kernel, leaf

_BLOCK = 10
# Tolerances follow a plane's own roughness, since a sensor bends a table by more than its noise.
_GROW_WITHIN, _ROUGHEST = 2.8, 2.0
_PIXEL_WITHIN = 3.3
_NEAR_OBJECTS_WITHIN = 4.5  # In noise, for the blocks that a plane shares with something else.
_FLUSH_COSINE = 0.997


class Planes(NamedTuple):
    """Planes by falling area, from 1. Plane 0 stands for none."""

    noise: float
    """The standard deviation of 1/z, so that of depth is `noise * z**2`."""
    table: Floats32
    """Each plane's unit normal n and distance d, with n . p = d; and its area in mm2."""
    of_block: Ints
    equations: Floats
    """For each block, a, b and c of its plane `1/z = a col + b row + c`, and its tolerance."""


def find_planes(depth: Floats32, K: Floats) -> Planes:
    moments, residuals = _fit_blocks(depth)
    seeds = np.argsort(residuals, axis=None, kind="stable")[: np.isfinite(residuals).sum()]
    noise = 0.0
    if len(seeds):
        # Many blocks hold an edge or a curve, so take a low quantile. The floor is for renders.
        typical = seeds[len(seeds) // 3]
        count, _, _, inverse_depths = moments.reshape(-1, 10)[typical, :4]
        noise = float(max(residuals.flat[typical], 1e-4 * inverse_depths / count))
    labels, found = _grow(moments, seeds, noise)
    whole = found[labels, 4] > 0
    tight = np.minimum(found[:, :4], (np.inf, np.inf, np.inf, _NEAR_OBJECTS_WITHIN * noise))
    _spread(depth, labels, found[:, 4] > 0, tight)
    equations = np.where(whole[..., None], found[labels, :4], tight[labels])
    scaled_normals = found[:, :3] @ K
    nearness = np.linalg.norm(scaled_normals, axis=1) + 1e-30
    # A pixel's patch of a plane at the distance d has the area z^3 / (fx fy d).
    areas = found[:, 4] * nearness / (K[0, 0] * K[1, 1])
    table = np.c_[scaled_normals / nearness[:, None], 1 / nearness, areas]
    table[:, 4] = _joined_areas(labels, found, table)
    areas = table[:, 4]
    order = np.r_[0, 1 + np.argsort(-areas[1:], kind="stable")]
    return Planes(noise, table[order].astype(np.float32), np.argsort(order)[labels], equations)


@kernel
def _joined_areas(labels: Ints, equations: Floats, table: Floats) -> Floats:
    """A sensor bends a table into several planes. Each gets the area of all that it meets flush."""
    parents = np.empty(len(table), np.int32)
    for k in range(len(table)):
        parents[k] = k
    for row in range(labels.shape[0] - 1):
        for col in range(labels.shape[1] - 1):
            u, v, a = (col + 1) * _BLOCK, (row + 1) * _BLOCK, labels[row, col]
            for b in (labels[row, col + 1], labels[row + 1, col]):
                if a != b and min(table[a, 4], table[b, 4]) > 0:
                    w = equations[a, 0] * u + equations[a, 1] * v + equations[a, 2]
                    cosine = dot(vector_in(table.T, 0, a), vector_in(table.T, 0, b))
                    gap = equations[b, 0] * u + equations[b, 1] * v + equations[b, 2] - w
                    if cosine > _FLUSH_COSINE and abs(gap) < 0.7 * (
                        equations[a, 3] + equations[b, 3]
                    ):
                        parents[find_root(parents, a)] = find_root(parents, b)
    totals, areas = np.zeros(len(table)), np.empty(len(table))
    for k in range(len(table)):
        totals[find_root(parents, k)] += table[k, 4]
    for k in range(len(table)):
        areas[k] = totals[find_root(parents, k)]
    return areas


@kernel
def label_pixels(depth: Floats32, planes: Planes, step: float, start: float) -> Ints:
    """The plane that each pixel lies on. Pixel k is at `start + k step` in the fitted image."""
    labels = np.zeros(depth.shape, np.int32)
    rows, cols = planes.of_block.shape
    for row in range(depth.shape[0]):
        v = start + row * step
        block_row = min(max(int(v / _BLOCK), 0), rows - 1)
        blocks, equations = planes.of_block[block_row], planes.equations[block_row]
        for col in range(depth.shape[1]):
            u = start + col * step
            k = min(max(int(u * (1 / _BLOCK)), 0), cols - 1)
            labels[row, col] = blocks[k] * _lies_on(equations, k, u, v, depth[row, col])
    return labels


@leaf
def _lies_on(equations: Floats, k: int, u: float, v: float, z: float) -> bool:
    gap = (equations[k, 0] * u + equations[k, 1] * v + equations[k, 2]) * z - 1
    return abs(gap) < equations[k, 3] * z


@kernel
def _fit_blocks(depth: Floats32) -> tuple[Floats, Floats]:
    """Each block's sums of 1, u, v, w, uu, uv, vv, uw, vw, ww; and its plane's RMS residual."""
    rows, cols = -(-depth.shape[0] // _BLOCK), -(-depth.shape[1] // _BLOCK)
    moments, residuals = np.zeros((rows, cols, 10)), np.empty((rows, cols))
    for row in range(depth.shape[0]):
        for block in range(cols):
            n = u = w = uu = uw = ww = 0.0
            for col in range(block * _BLOCK, min((block + 1) * _BLOCK, depth.shape[1])):
                if depth[row, col] > 0:
                    x = 1.0 / depth[row, col]
                    n, u, w, uu, uw, ww = (
                        n + 1,
                        u + col,
                        w + x,
                        uu + col * col,
                        uw + col * x,
                        ww + x * x,
                    )
            sums = n, u, n * row, w, uu, u * row, n * row * row, uw, w * row, ww
            for k in range(10):
                moments[row // _BLOCK, block, k] += sums[k]
    for row in range(rows):
        for col in range(cols):
            m = moments[row, col]
            residuals[row, col] = _residual(m, _solve(m)) if m[0] > 0.7 * _BLOCK**2 else np.inf
    return moments, residuals


@leaf
def _solve(m: Floats) -> tuple[float, float, float]:
    u, v, w = m[1] / m[0], m[2] / m[0], m[3] / m[0]
    uu, uv, vv = m[4] - m[1] * u, m[5] - m[1] * v, m[6] - m[2] * v
    uw, vw = m[7] - m[1] * w, m[8] - m[2] * w
    a, b = (uw * vv - vw * uv) / (uu * vv - uv * uv), (vw * uu - uw * uv) / (uu * vv - uv * uv)
    return a, b, w - a * u - b * v


@leaf
def _residual(m: Floats, plane: tuple[float, float, float]) -> float:
    a, b, c = plane
    fit = (
        a * a * m[4]
        + b * b * m[6]
        + c * c * m[0]
        + 2 * (a * b * m[5] + a * c * m[1] + b * c * m[2])
    )
    return np.sqrt(max(m[9] + fit - 2 * (a * m[7] + b * m[8] + c * m[3]), 0.0) / m[0])


@kernel
def _grow(moments: Floats, seeds: Ints, noise: float) -> tuple[Ints, Floats]:
    """Each block's plane (0 for none); and each plane's a, b, c, tolerance and sum of z^3."""
    rows, cols, _ = moments.shape
    labels = np.zeros((rows, cols), np.int64)
    table = np.zeros((len(seeds) + 2, 5))
    queue, total = np.empty(rows * cols, np.int64), np.empty(10)
    label = 0
    for seed in seeds:
        first = moments[seed // cols, seed % cols]
        plane = _solve(first)
        if labels[seed // cols, seed % cols] or _residual(first, plane) > 2 * noise:
            continue
        label += 1
        labels[seed // cols, seed % cols], queue[0], head, tail, volume = label, seed, 0, 1, 0.0
        for k in range(10):
            total[k] = 0
        while head < tail:
            row, col = queue[head] // cols, queue[head] % cols
            head += 1
            m = moments[row, col]
            for k in range(10):
                total[k] += m[k]
            plane = _solve(total)
            roughness = max(_residual(total, plane), noise)
            tolerance = _GROW_WITHIN * min(roughness, _ROUGHEST * noise)
            volume += m[0] * (m[0] / m[3]) ** 3
            for r in range(max(row - 1, 0), min(row + 2, rows)):
                for c in range(max(col - 1, 0), min(col + 2, cols)):
                    usable = not labels[r, c] and moments[r, c, 0] > 0.3 * _BLOCK**2
                    if usable and _residual(moments[r, c], plane) < tolerance:
                        labels[r, c], queue[tail] = label, r * cols + c
                        tail += 1
        table[label, 0], table[label, 1], table[label, 2] = plane
        table[label, 3], table[label, 4] = _PIXEL_WITHIN * roughness, volume if tail > 8 else 0
    return labels, table[: label + 2]


@kernel
def _spread(depth: Floats32, labels: Ints, real: Bools, equations: Floats) -> None:
    """Carry each plane on into the blocks that it fills in part, such as gaps between objects."""
    rows, cols = labels.shape
    queue, tail = np.empty(rows * cols, np.int64), 0
    for block in range(rows * cols):
        if real[labels[block // cols, block % cols]]:
            queue[tail] = block
            tail += 1
    head = 0
    while head < tail:
        row, col = queue[head] // cols, queue[head] % cols
        head += 1
        for r in range(max(row - 1, 0), min(row + 2, rows)):
            for c in range(max(col - 1, 0), min(col + 2, cols)):
                if real[labels[r, c]]:
                    continue
                fitting = 0
                for v in range(r * _BLOCK, min((r + 1) * _BLOCK, depth.shape[0]), 2):
                    for u in range(c * _BLOCK, min((c + 1) * _BLOCK, depth.shape[1]), 2):
                        fitting += _lies_on(equations, labels[row, col], u, v, depth[v, u])
                if fitting >= 3:
                    labels[r, c], queue[tail] = labels[row, col], r * cols + c
                    tail += 1
