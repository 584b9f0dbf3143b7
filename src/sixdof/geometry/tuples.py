"""Vector algebra on tuples, for kernels: tuples stay in registers, where arrays are allocated."""

from sixdof.arrays import Floats
from sixdof.jit import helper

Point = tuple[float, float, float]
Row = tuple[float, float, float, float]
Matrix = tuple[Row, Row, Row]
"""The top three rows of a 4x4 matrix."""


@helper
def rows_of(T: Floats) -> Matrix:
    return (
        (T[0, 0], T[0, 1], T[0, 2], T[0, 3]),
        (T[1, 0], T[1, 1], T[1, 2], T[1, 3]),
        (T[2, 0], T[2, 1], T[2, 2], T[2, 3]),
    )


@helper
def transform(T: Matrix, p: Point) -> Point:
    return (
        T[0][0] * p[0] + T[0][1] * p[1] + T[0][2] * p[2] + T[0][3],
        T[1][0] * p[0] + T[1][1] * p[1] + T[1][2] * p[2] + T[1][3],
        T[2][0] * p[0] + T[2][1] * p[1] + T[2][2] * p[2] + T[2][3],
    )


@helper
def compose(A: Matrix, B: Matrix) -> Matrix:
    return _row_times(A[0], B), _row_times(A[1], B), _row_times(A[2], B)


@helper
def _row_times(row: Row, T: Matrix) -> Row:
    return (
        row[0] * T[0][0] + row[1] * T[1][0] + row[2] * T[2][0],
        row[0] * T[0][1] + row[1] * T[1][1] + row[2] * T[2][1],
        row[0] * T[0][2] + row[1] * T[1][2] + row[2] * T[2][2],
        row[0] * T[0][3] + row[1] * T[1][3] + row[2] * T[2][3] + row[3],
    )
