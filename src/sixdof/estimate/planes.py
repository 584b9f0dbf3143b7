"""The depth image's noise, and its large planes: tables, walls and the floors of bins.

Both come from planes fitted to blocks of pixels. The fits are to 1/z, in which a plane is linear in
the pixel coordinates and a triangulating camera's noise is the same at every distance.
"""

from typing import NamedTuple

import numpy as np

from sixdof.arrays import Floats, Floats32, Ints
from sixdof.jit import helper, kernel, leaf

_BLOCK = 10
_GROW_WITHIN = 3.0
_PIXEL_WITHIN = 3.5


class Planes(NamedTuple):
    noise: float
    """The standard deviation of 1/z, so that of depth is `noise * z**2`."""
    of_block: Floats32
    """For each block, a plane `1/z = a col + b row + c` in it, as a, b, c and its area in mm2."""


def find_planes(depth: Floats32, K: Floats) -> Planes:
    moments, residuals = _fit_blocks(depth)
    fitted = np.sort(residuals[np.isfinite(residuals)])
    # Many blocks hold an edge or a curve, so take a low quantile. The floor is for renders.
    typical_z = float(np.median(depth[::4, ::4][depth[::4, ::4] > 0])) if len(fitted) else 1.0
    noise = max(float(fitted[len(fitted) // 3]) if len(fitted) else 0.0, 1e-4 / typical_z)
    seeds = np.argsort(residuals, axis=None, kind="stable")[: len(fitted)]
    labels, table = _grow(depth, moments, seeds, noise, K[0, 0], K[1, 1], K[0, 2], K[1, 2])
    return Planes(noise, table[labels].astype(np.float32))


@kernel
def plane_areas(depth: Floats32, planes: Floats32, noise: float, step: float, start: float) -> Floats32:
    """The area of the plane under each pixel, or 0. Pixel k lies at `start + k step` in the fit."""
    areas = np.zeros(depth.shape, np.float32)
    for row in range(depth.shape[0]):
        v = start + row * step
        blocks = planes[min(max(int(v / _BLOCK), 0), planes.shape[0] - 1)]
        for col in range(depth.shape[1]):
            u, z = start + col * step, depth[row, col]
            k = min(max(int(u * (1 / _BLOCK)), 0), planes.shape[1] - 1)
            gap = (blocks[k, 0] * u + blocks[k, 1] * v + blocks[k, 2]) * z - 1
            areas[row, col] = blocks[k, 3] * (abs(gap) < _PIXEL_WITHIN * noise * z)
    return areas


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
                    n, u, w, uu, uw, ww = n + 1, u + col, w + x, uu + col * col, uw + col * x, ww + x * x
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
    fit = a * a * m[4] + b * b * m[6] + c * c * m[0] + 2 * (a * b * m[5] + a * c * m[1] + b * c * m[2])
    return np.sqrt(max(m[9] + fit - 2 * (a * m[7] + b * m[8] + c * m[3]), 0.0) / m[0])


@kernel
def _grow(
    depth: Floats32,
    moments: Floats,
    seeds: Ints,
    noise: float,
    fx: float,
    fy: float,
    cx: float,
    cy: float,
) -> tuple[Ints, Floats]:
    """Each block's plane (0 for none), and the table of planes."""
    rows, cols, _ = moments.shape
    labels = np.zeros((rows, cols), np.int64)
    table = np.zeros((len(seeds) + 1, 4))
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
            volume += m[0] * (m[0] / m[3]) ** 3
            for r in range(max(row - 1, 0), min(row + 2, rows)):
                for c in range(max(col - 1, 0), min(col + 2, cols)):
                    usable = not labels[r, c] and moments[r, c, 0] > 0.3 * _BLOCK**2
                    if usable and _residual(moments[r, c], plane) < _GROW_WITHIN * noise:
                        labels[r, c], queue[tail] = label, r * cols + c
                        tail += 1
        a, b, offset = plane
        # A pixel's patch of the plane has the area z^3 / (fx fy d), d being the plane's distance.
        nearness = np.sqrt((a * fx) ** 2 + (b * fy) ** 2 + (a * cx + b * cy + offset) ** 2)
        table[label, 0], table[label, 1], table[label, 2] = plane
        table[label, 3] = volume * nearness / (fx * fy) if tail > 8 else 0
    _spread(depth, labels, table, noise, queue)
    return labels, table


@helper
def _spread(depth: Floats32, labels: Ints, table: Floats, noise: float, queue: Ints) -> None:
    """Carry each plane on into the blocks that it fills in part, such as gaps between objects."""
    rows, cols = labels.shape
    tail = 0
    for block in range(rows * cols):
        if table[labels[block // cols, block % cols], 3] > 0:
            queue[tail] = block
            tail += 1
    head = 0
    while head < tail:
        row, col = queue[head] // cols, queue[head] % cols
        head += 1
        plane = table[labels[row, col]]
        for r in range(max(row - 1, 0), min(row + 2, rows)):
            for c in range(max(col - 1, 0), min(col + 2, cols)):
                if table[labels[r, c], 3] > 0:
                    continue
                fitting = 0
                for v in range(r * _BLOCK, min((r + 1) * _BLOCK, depth.shape[0]), 2):
                    for u in range(c * _BLOCK, min((c + 1) * _BLOCK, depth.shape[1]), 2):
                        gap = (plane[0] * u + plane[1] * v + plane[2]) * depth[v, u] - 1
                        fitting += abs(gap) < _PIXEL_WITHIN * noise * depth[v, u]
                if fitting >= 3:
                    labels[r, c], queue[tail] = labels[row, col], r * cols + c
                    tail += 1
