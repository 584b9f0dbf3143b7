"""What the depth image shows where a pose puts the object's outline."""

import numpy as np

from sixdof.estimate.pinhole import HALF, ZERO, nearest_pixel, project, vector_at
from sixdof.estimate.scene import Level
from sixdof.geometry.tuples import Point, dot, subtract, unit
from sixdof.jit import leaf

UNSEEN, EDGE, CONTACT, CONTINUES, ABSENT = range(5)
"""Hidden or missing; a step down; a crease; the same surface goes on; no surface at all."""


@leaf
def probe_outline(
    level: Level, point: Point, outward: Point, size: float, reach: float
) -> tuple[int, float]:
    """Walk `reach` (mm) to either side of an outline point: what is there, and how far out (mm)."""
    depth, z = level.depth, point[2]
    pixel_mm = max(z, np.float32(1e-3)) / level.lens[0]
    steps = int(min(reach / pixel_mm, np.float32(12))) + 2
    u, v = project(level.lens, point)
    du, dv, _ = unit((outward[0], outward[1], ZERO))
    noise = np.float32(level.noise) * z * z
    band = np.float32(0.12) * size + 2 * noise
    least_step = np.float32(2) * pixel_mm + np.float32(3) * noise

    best, where = ZERO, ZERO
    last, last_k, touched, far = ZERO, 0, False, 0
    for k in range(-steps, steps + 1):
        row, col = nearest_pixel(depth, u + np.float32(k) * du, v + np.float32(k) * dv)
        here = depth[row, col]
        on_object = last > 0 and abs(last - z) < band
        if here == 0:
            inside = 0 < row < depth.shape[0] - 4 and 3 < col < depth.shape[1] - 4 and row > 3
            if on_object and inside and k == steps and k - last_k > 1 and best == 0:
                best, where = least_step, np.float32(last_k + 1)  # The sensor's shadow.
            continue
        if on_object:
            touched = True
            step = abs(here) - last
            if here < 0 and step > -least_step:
                step = max(step, ZERO) + least_step
            if step >= least_step:
                middle = np.float32(last_k) + min(np.float32(k - last_k) * HALF, np.float32(1))
                strength = min(step, band) / (np.float32(1) + abs(middle) / np.float32(steps))
                if strength > best:
                    best, where = strength, middle
        far += k <= 0 and (abs(here) - z > band or (here < 0 and -here > z - least_step))
        last, last_k = here, k
    if best > 0:
        return EDGE, where * pixel_mm
    if not touched:
        return (ABSENT if far > steps // 2 else UNSEEN), ZERO

    gap = np.float32(min(steps, 3))
    inner = nearest_pixel(depth, u - gap * du, v - gap * dv)
    outer = nearest_pixel(depth, u + gap * du, v + gap * dv)
    z_inner, z_outer = depth[inner[0], inner[1]], abs(depth[outer[0], outer[1]])
    if z_inner <= 0 or z_outer == 0 or abs(z_inner - z) > band or z_inner - z_outer > 3 * least_step:
        return UNSEEN, ZERO
    turn = subtract(vector_at(level.normals, outer[0], outer[1]), vector_at(level.normals, inner[0], inner[1]))
    return (CONTACT if dot(turn, outward) < -0.4 else CONTINUES), ZERO
