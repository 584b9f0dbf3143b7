"""COCO's run-length masks: column by column, starting with a run of background."""

import numpy as np

from sixdof.arrays import Bools, Ints
from sixdof.errors import SixdofError


def encode_runs(mask: Bools) -> list[int]:
    pixels = mask.ravel(order="F")
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    return np.diff(changes, prepend=0, append=len(pixels)).tolist()


def decode_runs(runs: Ints, height: int, width: int) -> Bools:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def parse_runs(counts: str | list[int], height: int, width: int) -> Ints:
    """Run lengths from either form of `counts`, checked against the mask's size."""
    runs = _unpack(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if (
        not len(runs)
        or runs.min() < 0
        or runs.max() > height * width
        or runs.sum() != height * width
    ):
        raise SixdofError(f"the mask's run lengths do not add up to its size of {height}x{width}")
    return runs


def _unpack(text: str) -> Ints:
    """Each number is groups of 5 bits, low first, in characters from '0' on. Bit 5 says that more
    follow, and the last group's top bit is the sign. From the fourth on, a number is the difference
    from the one two places before.
    """
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    if not len(ends) or ends[-1] != len(codes) - 1 or (codes >> 6).any() or lengths.max() > 7:
        raise SixdofError("the mask's counts are not a COCO run-length string")
    starts = ends - lengths + 1
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, lengths))
    runs = np.add.reduceat((codes & 31) << shifts, starts) - (
        (codes[ends] & 16) << (5 * lengths - 4)
    )
    runs[1::2], runs[2::2] = np.cumsum(runs[1::2]), np.cumsum(runs[2::2])
    return runs
