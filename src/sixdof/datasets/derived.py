"""BOP's derived ground truth of an image, from the silhouettes of its instances."""

from collections.abc import Iterable, Sequence

import numpy as np

from sixdof.arrays import Floats32
from sixdof.datasets.visibility import Silhouette
from sixdof.formats.bop_schema import InfoEntry
from sixdof.formats.coco import CocoAnnotation, encode_mask
from sixdof.formats.masks import Mask
from sixdof.formats.targets import MIN_VISIBLE_FRACTION


def info_entry(one: Silhouette, depth_mm: Floats32 | None) -> InfoEntry:
    """Without depth, every pixel in the image counts as valid."""
    seen = one.visible.area

    def box(mask: Mask) -> list[int]:
        x, y, width, height = mask.box()
        return [x, y, width - 1, height - 1] if seen else [-1] * 4

    valid = one.full.pixels if depth_mm is None else depth_mm[one.full.place][one.full.pixels]
    counts = one.uncut.area, int(np.count_nonzero(valid)), seen
    return InfoEntry(one.visible_fraction, box(one.uncut), box(one.visible), *counts)


def coco_annotations(
    im_id: int, obj_ids: Iterable[int], masks: Iterable[Sequence[Mask]], fractions: Iterable[float]
) -> list[CocoAnnotation]:
    """From each instance's full and visible mask. One that does not show is left out."""
    return [
        CocoAnnotation(
            image_id=im_id,
            category_id=int(obj_id),
            bbox=full.box(),
            segmentation=encode_mask(visible),
            area=visible.area,
            ignore=fraction < MIN_VISIBLE_FRACTION,
        )
        for obj_id, (full, visible), fraction in zip(obj_ids, masks, fractions, strict=True)
        if visible.area
    ]
