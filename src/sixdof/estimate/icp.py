"""The one ICP: projective point-to-plane, with the outline pulled to the image's depth edges.

The outline term holds flat parts and boxes, which the surface alone lets slide.
"""

import numpy as np

from sixdof.arrays import Floats, Floats32
from sixdof.estimate.outline import EDGE, RIM, probe_outline
from sixdof.estimate.pinhole import ONE, backproject, nearest_pixel, project, vector_at, vector_in
from sixdof.estimate.scene import Level
from sixdof.estimate.views import NORMAL, POINT, Views, nearest_view
from sixdof.geometry.tuples import (
    Point,
    cross,
    dot,
    origin_of,
    rotate,
    rows_of,
    scaled,
    subtract,
    transform,
)
from sixdof.jit import f32, kernel, leaf, unordered_sum

_OUTLINE_WEIGHT = 0.3
_DAMPING = 2e-3
_LANES = 16  # Sums are padded to whole vectors.


@kernel
def align(
    level: Level,
    views: Views,
    own_views: bool,
    size_mm: float,
    poses: Floats32,
    samples: int,
    reaches: Floats,
) -> Floats32:
    """Refine 3x4 poses, in one step for each of `reaches`: the largest residual, in sizes.

    With `own_views` each pose has the view of its own index, else the nearest stored one.
    """
    out = poses.copy()
    rows = np.empty((7, samples + views.outline.shape[2] + _LANES), np.float32)
    system = np.empty((6, 7))
    size = f32(size_mm)
    for index in range(len(out)):
        for reach in reaches:
            view = index if own_views else nearest_view(rows_of(out[index]))
            noise = level.noise * out[index, 2, 3] ** 2
            limit = f32(reach * size + 2 * noise)
            count = _constraints(
                level,
                views.surface[view],
                views.outline[view],
                out[index],
                size,
                limit,
                samples,
                rows,
            )
            if count < 6:
                break
            _solve(rows, count, system)
            _move(out[index], system, size)
    return out


@leaf
def _constraints(
    level: Level,
    surface: Floats32,
    outline: Floats32,
    pose: Floats32,
    size: float,
    limit: float,
    samples: int,
    rows: Floats32,
) -> int:
    """Fill columns of `rows` with weighted Jacobians and residuals; return how many."""
    T = rows_of(pose)
    center, count = origin_of(T), 0
    for k in range(samples):
        point = transform(T, vector_in(surface, POINT, k))
        normal = rotate(T, vector_in(surface, NORMAL, k))
        u, v = project(level.lens, point)
        row, col = nearest_pixel(level.depth, u, v)
        z = level.depth[row, col]
        residual = dot(subtract(backproject(level.lens, col, row, z), point), normal)
        usable = (z > 0) & (abs(residual) < limit) & (abs(z - point[2]) < f32(2.5) * limit)
        usable &= dot(normal, vector_at(level.normals, row, col)) > 0.5
        weight = ONE - (residual / limit) ** 2
        _set_row(rows, count, scaled(subtract(point, center), ONE / size), normal, residual, weight)
        count += usable
    rim = min(samples // 4, outline.shape[1])
    share = f32(np.sqrt(_OUTLINE_WEIGHT * samples / (4 * rim)))
    for k in range(rim):
        point = transform(T, vector_in(outline, POINT, k))
        outward = rotate(T, vector_in(outline, NORMAL, k))
        kind, offset = probe_outline(level, point, outward, size, limit)
        if kind in (EDGE, RIM):
            weight = share / np.sqrt(ONE + (f32(2) * offset / limit) ** 2)
            _set_row(
                rows, count, scaled(subtract(point, center), ONE / size), outward, offset, weight
            )
            count += 1
    return count


@leaf
def _set_row(
    rows: Floats32, k: int, arm: Point, direction: Point, residual: float, weight: float
) -> None:
    """`weight` is the square root of the constraint's weight."""
    rows[0, k], rows[1, k], rows[2, k] = scaled(cross(arm, direction), weight)
    rows[3, k], rows[4, k], rows[5, k] = scaled(direction, weight)
    rows[6, k] = residual * weight


@leaf
def _solve(rows: Floats32, count: int, system: Floats) -> None:
    """Leave the damped least-squares step in the last column of `system`."""
    padded = -(-count // _LANES) * _LANES
    for i in range(7):
        for k in range(count, padded):
            rows[i, k] = 0
    for i in range(6):
        for j in range(i, 7):
            system[i, j] = _inner(rows[i], rows[j], padded)
            if j < 6:
                system[j, i] = system[i, j]
    damping = _DAMPING * (system[3, 3] + system[4, 4] + system[5, 5]) + 1e-9
    for i in range(6):
        system[i, i] += damping * (0.1 if i < 3 else 1.0)
    for i in range(6):
        for j in range(6):
            if j != i:
                factor = system[j, i] / system[i, i]
                for k in range(i, 7):
                    system[j, k] -= factor * system[i, k]
    for i in range(6):
        system[i, 6] /= system[i, i]


@unordered_sum
def _inner(a: Floats32, b: Floats32, count: int) -> float:
    total = f32(0)
    for k in range(count):
        total += a[k] * b[k]
    return total


@leaf
def _move(pose: Floats32, system: Floats, size: float) -> None:
    """Turn about the object's centre by the step's first half, and shift by its second."""
    half = scaled((system[0, 6], system[1, 6], system[2, 6]), 0.5 / size)
    factor = 2 / (1 + dot(half, half))
    for axis in range(3):
        column = np.float64(pose[0, axis]), np.float64(pose[1, axis]), np.float64(pose[2, axis])
        once = cross(half, column)
        twice = cross(half, once)
        for k in range(3):
            pose[k, axis] += factor * (once[k] + twice[k])
        pose[axis, 3] += system[3 + axis, 6]
