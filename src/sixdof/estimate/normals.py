"""Surface normals of a depth image, from planes fitted to inverse depth."""

import numpy as np

from sixdof.arrays import Floats32
from sixdof.estimate.pinhole import ONE, ZERO, Lens
from sixdof.geometry.tuples import unit
from sixdof.jit import f32, helper

RADIUS = 2

_STEEPEST_SLOPE = 2.5


@helper
def fit_normals(depth: Floats32, lens: Lens, noise: float) -> Floats32:
    """Unit normals (height, width, 3) that face the camera; zero where there is too little depth.

    A neighbour takes part unless a steep slope and `noise` (of 1/z) cannot explain its depth.
    """
    height, width = depth.shape
    normals = np.zeros((height, width, 3), np.float32)
    inverse = np.empty((height, width), np.float32)
    for row in range(height):
        for col in range(width):
            inverse[row, col] = ONE / depth[row, col] if depth[row, col] > 0 else ZERO
    inner = width - 2 * RADIUS
    line = np.empty((5, inner), np.float32)
    sums = np.empty((9, inner), np.float32)
    slope, slack = f32(_STEEPEST_SLOPE * RADIUS / lens[0]), f32(3 * noise)
    for row in range(RADIUS, height - RADIUS):
        for k in range(9):
            for col in range(inner):
                sums[k, col] = 0
        centres = inverse[row, RADIUS:]
        for dv in range(-RADIUS, RADIUS + 1):
            others, v = inverse[row + dv], f32(dv)
            for col in range(inner):
                centre = centres[col]
                n = su = suu = sw = suw = ZERO
                for tap in range(2 * RADIUS + 1):
                    w, u = others[col + tap] - centre, f32(tap - RADIUS)
                    use = ONE if abs(w) < centre * slope + slack else ZERO
                    n, su, suu = n + use, su + use * u, suu + use * (u * u)
                    sw, suw = sw + use * w, suw + use * w * u
                line[0, col], line[1, col], line[2, col] = n, su, suu
                line[3, col], line[4, col] = sw, suw
            # Sums of 1, u, uu, w, uw, then v, uv, vw and vv.
            for k in range(9):
                source = k if k < 5 else (0, 1, 3, 0)[k - 5]
                factor = ONE if k < 5 else v if k < 8 else v * v
                for col in range(inner):
                    sums[k, col] += factor * line[source, col]
        for col in range(inner):
            n = sums[0, col]
            if centres[col] > 0 and n >= 6:
                u, v, w = sums[1, col] / n, sums[5, col] / n, sums[3, col] / n
                uu, vv = sums[2, col] - n * u * u, sums[8, col] - n * v * v
                uv = sums[6, col] - n * u * v
                uw, vw = sums[4, col] - n * u * w, sums[7, col] - n * v * w
                scale = ONE / (uu * vv - uv * uv + f32(1e-3))
                a, b = (uw * vv - vw * uv) * scale, (vw * uu - uw * uv) * scale
                # The plane 1/z = a u + b v + c has the normal K' (a, b, c).
                across, down = lens[2] - f32(col + RADIUS), lens[3] - f32(row)
                axial = centres[col] + a * across + b * down
                x, y, z = unit((a * lens[0], a * lens[4] + b * lens[1], axial))
                at = col + RADIUS
                normals[row, at, 0], normals[row, at, 1], normals[row, at, 2] = -x, -y, -z
    return normals
