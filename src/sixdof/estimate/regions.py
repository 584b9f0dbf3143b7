"""Where to look: masks, boxes and 2D detections as regions of the image."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Bools
from sixdof.errors import SixdofError
from sixdof.formats.coco import CocoResult
from sixdof.geometry.camera import checked_mask
from sixdof.geometry.checks import numbers

# Detectors list many weak guesses. Beyond this many, they would cover the image.
_SPARE_DETECTIONS, _MOST_WITHOUT_COUNT = 3, 30


def region_from(
    mask: ArrayLike | None, box: ArrayLike | None, shape: tuple[int, ...]
) -> Bools | None:
    """The pixels in both the mask and the box, or None for the whole image."""
    if mask is None and box is None:
        return None
    region = np.ones(shape, bool) if box is None else _box_mask(box, shape)
    if mask is not None:
        region &= checked_mask(mask, shape)
    return region


def region_of_detections(
    detections: Iterable[CocoResult], count: int | None, shape: tuple[int, ...]
) -> Bools:
    """The union of one object's best detections: their masks, or else their boxes."""
    best = sorted(detections, key=lambda detection: -detection.score)
    region = np.zeros(shape, bool)
    for detection in best[: _MOST_WITHOUT_COUNT if count is None else count + _SPARE_DETECTIONS]:
        if mask := detection.mask():
            region |= mask.as_mask(shape)
        elif detection.bbox:
            region |= _box_mask(detection.bbox, shape)
    return region


def _box_mask(box: ArrayLike, shape: tuple[int, ...]) -> Bools:
    x, y, width, height = numbers("box", box, (4,))
    if min(width, height) < 0:
        raise SixdofError(f"box is {np.ravel(box).tolist()}, expected x, y, width and height")
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    return ((rows > y - 1) & (rows < y + height)) & ((cols > x - 1) & (cols < x + width))
