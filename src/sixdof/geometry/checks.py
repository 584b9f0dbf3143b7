"""Checks that turn what callers pass into arrays that kernels can trust."""

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats
from sixdof.errors import SixdofError

LARGEST_VALUE = 1e40
"""Beyond any real length, and small enough that no product in a kernel overflows."""
SMALLEST_SIZE = 1e-30
"""Below any real size, and large enough to square and to divide by."""


def numbers(name: str, values: ArrayLike, shape: tuple[int, ...], *, batch: bool = False) -> Floats:
    """A read-only, finite float64 copy of `values`, of `shape` or, with `batch`, (N, *shape)."""
    try:
        array = np.asarray(values, dtype=np.float64).copy()
    except (TypeError, ValueError, OverflowError) as error:
        raise SixdofError(f"{name} is not an array of numbers ({error})") from None
    if array.shape != shape and not (batch and array.ndim and array.shape[1:] == shape):
        raise SixdofError(f"{name} has shape {array.shape}, expected {shape}" + batch * " each")
    usable = np.abs(array) <= LARGEST_VALUE
    if not usable.all():
        first = tuple(np.argwhere(~usable)[0])
        place = f"{name}[{first[0]}]" if array.shape != shape else name
        raise SixdofError(f"{place} holds {array[first]}, expected a finite number")
    array.flags.writeable = False
    return array


def positive(name: str, value: float) -> float:
    """`value` as a float, if it is finite and above zero."""
    if not numbers(name, value, ()) > 0:
        raise SixdofError(f"{name} is {value}, expected a positive number")
    return float(value)
