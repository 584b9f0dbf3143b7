"""Vector algebra on tuples, for kernels: tuples stay in registers, where arrays are allocated.

Each function works in the precision of its arguments.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.jit import f32, leaf

Point = tuple[float, float, float]
Row = tuple[float, float, float, float]
Matrix = tuple[Row, Row, Row]
"""The top three rows of a 4x4 matrix."""


@leaf
def rows_of(T: NDArray[Any]) -> Matrix:
    return (
        (T[0, 0], T[0, 1], T[0, 2], T[0, 3]),
        (T[1, 0], T[1, 1], T[1, 2], T[1, 3]),
        (T[2, 0], T[2, 1], T[2, 2], T[2, 3]),
    )


@leaf
def transform(T: Matrix, p: Point) -> Point:
    return (
        T[0][0] * p[0] + T[0][1] * p[1] + T[0][2] * p[2] + T[0][3],
        T[1][0] * p[0] + T[1][1] * p[1] + T[1][2] * p[2] + T[1][3],
        T[2][0] * p[0] + T[2][1] * p[1] + T[2][2] * p[2] + T[2][3],
    )


@leaf
def compose(A: Matrix, B: Matrix) -> Matrix:
    return _row_times(A[0], B), _row_times(A[1], B), _row_times(A[2], B)


@leaf
def _row_times(row: Row, T: Matrix) -> Row:
    return (
        row[0] * T[0][0] + row[1] * T[1][0] + row[2] * T[2][0],
        row[0] * T[0][1] + row[1] * T[1][1] + row[2] * T[2][1],
        row[0] * T[0][2] + row[1] * T[1][2] + row[2] * T[2][2],
        row[0] * T[0][3] + row[1] * T[1][3] + row[2] * T[2][3] + row[3],
    )


@leaf
def rotate(T: Matrix, p: Point) -> Point:
    return (
        T[0][0] * p[0] + T[0][1] * p[1] + T[0][2] * p[2],
        T[1][0] * p[0] + T[1][1] * p[1] + T[1][2] * p[2],
        T[2][0] * p[0] + T[2][1] * p[1] + T[2][2] * p[2],
    )


@leaf
def invert(T: Matrix) -> Matrix:
    """The inverse of a rigid transform."""
    x, y, z = (T[0][0], T[1][0], T[2][0]), (T[0][1], T[1][1], T[2][1]), (T[0][2], T[1][2], T[2][2])
    return into_frame(x, y, z, origin_of(T))


@leaf
def into_frame(x: Point, y: Point, z: Point, origin: Point) -> Matrix:
    """The transform into the frame that has these axes and this origin."""
    return (
        (x[0], x[1], x[2], -dot(x, origin)),
        (y[0], y[1], y[2], -dot(y, origin)),
        (z[0], z[1], z[2], -dot(z, origin)),
    )


@leaf
def origin_of(T: Matrix) -> Point:
    """Where `T` puts the origin."""
    return T[0][3], T[1][3], T[2][3]


@leaf
def store(T: Matrix, out: NDArray[Any]) -> None:
    for column in range(4):
        out[0, column], out[1, column], out[2, column] = T[0][column], T[1][column], T[2][column]


@leaf
def dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@leaf
def cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@leaf
def add(a: Point, b: Point) -> Point:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@leaf
def subtract(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@leaf
def scaled(a: Point, factor: float) -> Point:
    return a[0] * factor, a[1] * factor, a[2] * factor


@leaf
def unit(a: Point) -> Point:
    """`a` at length 1, or zero if it is zero."""
    return scaled(a, f32(1) / np.sqrt(dot(a, a) + f32(1e-30)))
