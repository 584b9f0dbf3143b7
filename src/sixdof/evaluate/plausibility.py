"""Mistakes that would pass for a poor method: wrong units, and matrices that are no rotations."""

from collections.abc import Callable

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.datasets.units import median
from sixdof.errors import SixdofError, warn
from sixdof.formats.dataset import Dataset
from sixdof.formats.results import Results
from sixdof.geometry.units import likely_unit

_TIME_TOLERANCE_S = 0.001
_ROWS_AT_ONCE = 4096


def check_result_units(source: str, est_t: Floats, gt_t: Floats) -> None:
    """Stop if the estimates of these pairs are a change of unit away from the ground truth."""
    est, gt = np.linalg.norm(est_t, axis=1), np.linalg.norm(gt_t, axis=1)
    usable = (est > 0) & (gt > 0)  # Some methods write zeros where they fail.
    if not usable.any():
        return
    factor = median(gt[usable] / est[usable])
    unit, exact = likely_unit(factor)
    # A method that is merely bad is never 1000 times off, but it may be 10 times off.
    slack = 3.0 if exact in (1000, 0.001) else 1.1
    if exact / slack < factor < exact * slack and (slack == 3 or usable.sum() >= 5):
        raise SixdofError(
            f"{source}: t is about {median(est[usable]):.3g} where the ground truth is about "
            f"{median(gt[usable]):.0f} mm, so it looks like {unit}; multiply t by {exact:g}"
        )


def warn_of_poses(results: Results, scored: int, dataset: Dataset) -> list[str]:
    """Issue and return the warnings about results that were scored all the same."""
    rigid, complaints = np.empty(len(results), bool), []
    for start in range(0, len(results), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        rigid[rows] = results.poses_of(rows).is_rigid()
    if len(odd := np.flatnonzero(~rigid)):
        mirrored = int((np.linalg.det(results.poses_of(odd).R) < 0).sum())
        complaints.append(
            f"{results.place(odd[0])}: R is not a rotation in {len(odd)} of {len(results)} "
            f"estimates ({mirrored} mirrored, {len(odd) - mirrored} scaled or sheared); "
            "scored as given, as in BOP"
        )
    if not scored:
        complaints.append(
            f"{results.source}: none of the {len(results)} estimates is for a target of "
            f"{dataset.name}/{dataset.split}, so every score is 0"
        )
    return warn(*complaints)


def average_time(images: Ints | Floats, times: Floats, place: Callable[[int], str]) -> float:
    """Mean seconds over the (scene, image) ids in the results, or -1 if any time is negative."""
    if not len(times) or times.min() < 0:
        return -1.0
    first, image = first_appearances(images)
    expected = times[first[image]]
    if len(wrong := np.flatnonzero(np.abs(times - expected) > _TIME_TOLERANCE_S)):
        raise SixdofError(
            f"{place(wrong[0])}: time is {times[wrong[0]]:g}, but {expected[wrong[0]]:g} earlier "
            "for this image; give the whole image's time in each row, or -1 "
            "(or is the row cut short?)"
        )
    return float(times[np.sort(first)].mean())


def first_appearances(images: Ints | Floats) -> tuple[Ints, Ints]:
    """Of rows of (scene, image) ids: each image's first row, and each row's image."""
    # An image's rows mostly lie together, so only the first of each run is sorted.
    starts = np.flatnonzero(np.r_[True, (images[1:] != images[:-1]).any(axis=1)][: len(images)])
    _, first, image = np.unique(
        images[starts, 0] + 1j * images[starts, 1], return_index=True, return_inverse=True
    )
    return starts[first], np.repeat(image, np.diff(starts, append=len(images)))
