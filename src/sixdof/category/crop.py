"""What the networks see of an object: its masked depth, resampled on a small grid.

The grid belongs to a camera that is turned to face the object and rolled until the mask's long side
runs down the image. It is stretched to the mask's box, and lengths are in units of that box's half
diagonal. So neither the lens, nor the object's place and size, nor its roll is left to learn.
"""

from typing import NamedTuple

import numpy as np

from sixdof.arrays import Bools, Floats, Floats32, Ints
from sixdof.geometry.tuples import Point, cross, dot, rotate, rows_of, subtract, unit
from sixdof.jit import kernel, leaf

SIDE = 32
PICKS = 256
POINT, NORMAL, VALID, MASK, AROUND, CHANNELS = 0, 3, 6, 7, 8, 9
"""The first channel of each thing in a cell. `AROUND` is the depth outside the mask."""

FLIPS = np.array([(1, 1, 1), (-1, 1, 1), (1, -1, 1), (-1, -1, 1)], np.float32)
"""The four ways to lay a crop on the grid. The second and third show the object's mirror image."""

_FEWEST_PIXELS, _FEWEST_CELLS = 20, 16
_MARGIN = 1.16
_DEEPEST = 4.5  # Masked depth that is more units from the median than this is of something else.
_SPREAD = (np.arange(PICKS) * 0.6180339887498949) % 1


class Crop(NamedTuple):
    channels: Floats32
    """(CHANNELS, SIDE, SIDE)."""
    picks: Ints
    """Cells that have depth. Any first few are spread over the object."""
    T_cam_crop: Floats
    """4x4, with the unit of length as its scale."""
    to_pixel: Floats
    """The homography from the grid, as 0 to 1 across and down, to the image."""


def crop_object(depth_mm: Floats32, mask: Bools, K: Floats) -> Crop | None:
    """None if the mask has too little depth."""
    pixels = np.flatnonzero(mask)
    pixels = pixels[:: len(pixels) // 1500 + 1]
    rows, cols = np.divmod(pixels, mask.shape[1])
    depths = depth_mm[rows, cols]
    if np.count_nonzero(depths) < _FEWEST_PIXELS:
        return None
    to_ray = np.linalg.inv(K)
    rays = to_ray @ np.array([cols, rows, np.ones(len(rows))])
    R = _facing(rays)
    seen = R.T @ rays
    across = np.sort(seen[:2] / seen[2], axis=1)
    stray = across.shape[1] // 250
    low, high = across[:, stray] - 0.5 / K[0, 0], across[:, -1 - stray] + 0.5 / K[0, 0]
    distances = np.sort((seen[2] * depths)[depths > 0])
    distance, middle, sides = distances[len(distances) // 2], (low + high) / 2, high - low

    T_cam_crop = np.eye(4)
    T_cam_crop[:3, :3] = R * (distance * np.hypot(*sides) / 2)
    T_cam_crop[:3, 3] = R @ (*middle, 1) * distance
    (left, top), (wide, tall) = middle - sides * _MARGIN / 2, sides * _MARGIN
    to_pixel = K @ R @ np.array([[wide, 0, left], [0, tall, top], [0, 0, 1]])
    channels = _resample(depth_mm, mask, to_ray, to_pixel, np.linalg.inv(T_cam_crop))
    cells = np.flatnonzero(channels[VALID])
    if len(cells) < _FEWEST_CELLS:
        return None
    return Crop(channels, cells[(_SPREAD * len(cells)).astype(np.intp)], T_cam_crop, to_pixel)


def flipped(channels: Floats32, picks: Ints, flip: int | np.integer) -> tuple[Floats32, Ints]:
    """A batch of crops laid on the grid in another way, with x and y negated to match."""
    x, y, _ = FLIPS[flip].astype(int)
    out = channels[..., ::y, ::x].astype(np.float32)
    for first in (POINT, NORMAL):
        out[:, first : first + 3] *= FLIPS[flip, :, None, None]
    return out, picks ^ ((x < 0) * (SIDE - 1) + (y < 0) * (SIDE - 1) * SIDE)


def _facing(rays: Floats) -> Floats:
    """The axes of the camera that faces these rays, with y along their long side."""
    x, y, z = rays.mean(axis=1)
    forward = np.array([x, y, z]) / np.sqrt(x * x + y * y + z * z)
    right = np.array([z, 0, -x]) / np.hypot(x, z)
    down = np.array([-x * y, x * x + z * z, -y * z])
    down /= np.linalg.norm(down)
    u, v = np.array([right, down]) @ rays / (forward @ rays)
    roll = np.arctan2(2 * u @ v, v @ v - u @ u) / 2
    cos, sin = np.cos(roll), np.sin(roll)
    return np.array([cos * right - sin * down, sin * right + cos * down, forward]).T


@kernel
def _resample(
    depth_mm: Floats32,
    mask: Bools,
    to_ray: Floats,
    to_pixel: Floats,
    T_crop_cam: Floats,
) -> Floats32:
    out, taps = np.zeros((CHANNELS, SIDE, SIDE), np.float32), np.empty((9, 3))
    T, eye = rows_of(T_crop_cam), (T_crop_cam[0, 3], T_crop_cam[1, 3], T_crop_cam[2, 3])
    for row in range(SIDE):
        for col in range(SIDE):
            count = masked = beside = 0
            around = 0.0
            for tap in (4, 0, 8, 2, 6, 1, 7, 3, 5):  # Three by three, from the middle.
                a, b = (col + (tap % 3 + 0.5) / 3) / SIDE, (row + (tap // 3 + 0.5) / 3) / SIDE
                w = 1 / (to_pixel[2, 0] * a + to_pixel[2, 1] * b + to_pixel[2, 2])
                u = np.rint((to_pixel[0, 0] * a + to_pixel[0, 1] * b + to_pixel[0, 2]) * w)
                v = np.rint((to_pixel[1, 0] * a + to_pixel[1, 1] * b + to_pixel[1, 2]) * w)
                x = to_ray[0, 0] * u + to_ray[0, 1] * v + to_ray[0, 2]
                ray = rotate(T, (x, to_ray[1, 1] * v + to_ray[1, 2], 1.0))
                if tap == 4:  # A cell without depth still tells where it is.
                    for k in range(2):
                        out[POINT + k, row, col] = eye[k] - ray[k] * eye[2] / ray[2]
                if not (0 <= u < mask.shape[1] and 0 <= v < mask.shape[0]):
                    around, beside = around - 1, beside + 1  # The image's edge hides like a wall.
                    continue
                z, inside = depth_mm[int(v), int(u)], mask[int(v), int(u)]
                masked += inside
                if z > 0 and not inside:
                    around, beside = around + min(max(eye[2] + ray[2] * z, -2.0), 2.0), beside + 1
                elif z > 0 and abs(eye[2] + ray[2] * z) < _DEEPEST:
                    for k in range(3):
                        taps[count, k] = eye[k] + ray[k] * z
                    count += 1
            out[MASK, row, col] = masked / 9
            out[AROUND, row, col] = around / beside if beside else 2.0 * (masked < 5)
            if count >= 3:
                _average(taps, count, out, row, col)
    for row in range(SIDE):
        for col in range(SIDE):
            if out[VALID, row, col]:
                normal = unit(cross(_tangent(out, row, col, 1, 0), _tangent(out, row, col, 0, 1)))
                for k in range(3):
                    out[NORMAL + k, row, col] = normal[k]
    return out


@leaf
def _average(taps: Floats, count: int, out: Floats32, row: int, col: int) -> None:
    """The mean of the taps on the same surface as the first, so that edges stay sharp."""
    x = y = z = near = 0.0
    for tap in range(count):
        if abs(taps[tap, 2] - taps[0, 2]) < 0.25:
            x, y, z, near = x + taps[tap, 0], y + taps[tap, 1], z + taps[tap, 2], near + 1
    out[POINT, row, col], out[POINT + 1, row, col] = x / near, y / near
    out[POINT + 2, row, col], out[VALID, row, col] = z / near, 1


@leaf
def _tangent(cells: Floats32, row: int, col: int, down: int, right: int) -> Point:
    """From the neighbour before to the one after, without those that are across an edge."""
    here = before = after = _point(cells, row, col)
    for sign in (-1, 1):
        r, c = row + sign * down, col + sign * right
        if 0 <= r < SIDE and 0 <= c < SIDE and cells[VALID, r, c]:
            step = subtract(_point(cells, r, c), here)
            if dot(step, step) < 0.25**2:
                before = _point(cells, r, c) if sign < 0 else before
                after = _point(cells, r, c) if sign > 0 else after
    return subtract(after, before)


@leaf
def _point(cells: Floats32, row: int, col: int) -> Point:
    return cells[POINT, row, col], cells[POINT + 1, row, col], cells[POINT + 2, row, col]
