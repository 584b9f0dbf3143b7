"""What the depth image shows where a pose puts the object's outline."""

from sixdof.estimate.pinhole import HALF, ZERO, in_image, nearest_pixel, project, vector_at
from sixdof.estimate.scene import Level
from sixdof.geometry.tuples import Point, dot, subtract, unit
from sixdof.jit import f32, leaf

UNSEEN, EDGE, RIM, CREASE, CONTINUES = range(5)
"""Nothing to tell; a step down; the table's start without a step; a crease; more surface."""


@leaf
def probe_outline(
    level: Level, point: Point, outward: Point, size: float, reach: float
) -> tuple[int, float]:
    """Walk `reach` (mm) to either side of an outline point: what is there, and how far out (mm)."""
    if dot(outward, outward) == 0:
        return UNSEEN, ZERO
    depth, z = level.depth, point[2]
    pixel_mm = max(z, f32(1e-3)) / level.lens[0]
    steps = int(min(reach / pixel_mm, f32(12))) + 2
    u, v = project(level.lens, point)
    du, dv, _ = unit((outward[0], outward[1], ZERO))
    noise = f32(level.noise) * z * z
    band = f32(0.12) * size + 2 * noise
    least_step = f32(2) * pixel_mm + f32(3) * noise

    best, where, kind = ZERO, ZERO, EDGE
    last, last_k = ZERO, 0
    for k in range(-steps, steps + 1):
        row, col = nearest_pixel(depth, u + f32(k) * du, v + f32(k) * dv)
        here = depth[row, col]
        on_object = last > 0 and abs(last - z) < band
        if here == 0:
            inside = in_image(depth, row, col)
            if on_object and inside and k == steps and k - last_k > 1 and best == 0:
                best, where = least_step, f32(last_k + 1)  # The sensor's shadow.
            continue
        if on_object:
            step = abs(here) - last
            is_step = step >= least_step
            if here < 0 and step > -least_step:
                step = max(step, ZERO) + least_step
            if step >= least_step:
                middle = f32(last_k) + min(f32(k - last_k) * HALF, f32(1))
                strength = min(step, band) / (f32(1) + abs(middle) / f32(steps))
                if strength > best:
                    best, where, kind = strength, middle, EDGE if is_step else RIM
        last, last_k = here, k
    if best > 0:
        return kind, where * pixel_mm

    gap = f32(min(steps, 3))
    inner = nearest_pixel(depth, u - gap * du, v - gap * dv)
    outer = nearest_pixel(depth, u + gap * du, v + gap * dv)
    z_inner, z_outer = depth[inner[0], inner[1]], abs(depth[outer[0], outer[1]])
    if (
        z_inner <= 0
        or z_outer == 0
        or abs(z_inner - z) > band
        or z_inner - z_outer > 3 * least_step
    ):
        return UNSEEN, ZERO
    turn = subtract(
        vector_at(level.normals, outer[0], outer[1]), vector_at(level.normals, inner[0], inner[1])
    )
    return (CREASE if dot(turn, outward) < -0.4 else CONTINUES), ZERO
