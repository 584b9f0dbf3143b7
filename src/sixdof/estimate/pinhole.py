"""Projection inside kernels. Pixel centres are at whole coordinates, as in OpenCV."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Floats
from sixdof.geometry.tuples import Point
from sixdof.jit import f32, i32, leaf, u32

Lens = tuple[float, float, float, float, float]
"""fx, fy, cx, cy and skew, in single precision."""

BORDER = 3
"""Images have this many empty pixels on each side, so that kernels need not test for edges."""

ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)


def lens_of(K: Floats) -> Lens:
    fx, fy, cx, cy, skew = K[[0, 1, 0, 1, 0], [0, 1, 2, 2, 1]].astype(np.float32)
    return fx, fy, cx, cy, skew


@leaf
def project(lens: Lens, p: Point) -> tuple[float, float]:
    """Points behind the camera land far outside the image."""
    w = ONE / max(p[2], f32(1e-6))
    return (lens[0] * p[0] + lens[4] * p[1]) * w + lens[2], lens[1] * p[1] * w + lens[3]


@leaf
def backproject(lens: Lens, col: float, row: float, z: float) -> Point:
    y = (f32(row) - lens[3]) / lens[1]
    return (f32(col) - lens[2] - lens[4] * y) / lens[0] * z, y * z, z


@leaf
def nearest_pixel(image: NDArray[Any], u: float, v: float) -> tuple[int, int]:
    """Row and column, clamped to the image. Levels have an empty border for what falls outside."""
    last_row, last_col = f32(image.shape[0] - 1), f32(image.shape[1] - 1)
    u, v = u if u > ZERO else ZERO, v if v > ZERO else ZERO
    u, v = u if u < last_col else last_col, v if v < last_row else last_row
    return u32(i32(v + HALF)), u32(i32(u + HALF))


@leaf
def in_image(image: NDArray[Any], row: int, col: int) -> bool:
    """Whether a pixel is inside the border."""
    return BORDER <= row < image.shape[0] - BORDER and BORDER <= col < image.shape[1] - BORDER


@leaf
def vector_at(image: NDArray[Any], row: int, col: int) -> Point:
    return image[row, col, 0], image[row, col, 1], image[row, col, 2]


@leaf
def vector_in(table: NDArray[Any], first_row: int, index: int) -> Point:
    return table[first_row, index], table[first_row + 1, index], table[first_row + 2, index]
