"""Masks and GT info that do not belong to the poses beside them, as after a pose was edited."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from sixdof.datasets.visibility import Silhouette
from sixdof.formats.masks import MASK_KINDS, mask_name, read_instance_mask
from sixdof.formats.scene import Scene
from sixdof.formats.targets import MIN_VISIBLE_FRACTION

_MEND = "run sixdof dataset annotate"
_PLAINLY_SEEN, _LEAST_OVERLAP, _FEWEST_PIXELS = 0.5, 0.6, 100


class StatedInfo(Struct, gc=False):
    visib_fract: float
    bbox_obj: list[float] = []


def derived_faults(
    scene: Scene, im_id: int, gt_id: int, info: StatedInfo | None, one: Silhouette, shows: float
) -> Iterator[tuple[str, str]]:
    """Kinds and messages. `shows` is the share of the instance that the depth image confirms."""
    proof = f"though {shows:.0%} of the instance agrees with the depth image"
    if info:
        place = f"{scene.find('scene_gt_info.json')} image {im_id} instance {gt_id}"
        mend, box = f"{_MEND} --overwrite info,coco,targets", one.uncut.box()
        hidden = shows > _PLAINLY_SEEN and info.visib_fract < MIN_VISIBLE_FRACTION
        has_box = len(info.bbox_obj) == 4 and info.bbox_obj[2] > 0 and one.visible.area
        if hidden or not 0 <= info.visib_fract <= 1:
            yield "visibility", f"{place}: visib_fract is {info.visib_fract:.2g}, {proof}; {mend}"
        elif has_box and np.abs(np.subtract(info.bbox_obj, box)).max() > 4 + 0.15 * max(box[2:]):
            yield "visibility", f"{place}: bbox_obj is not where the pose has it, {box}; {mend}"
    for kind in filter(scene.find, MASK_KINDS):
        path, mend = (
            scene.path_for(kind) / mask_name(im_id, gt_id),
            f"{_MEND} --overwrite masks,coco",
        )
        if not path.exists():
            yield "masks", f"{path}: missing; {_MEND}"
            continue
        mask = read_instance_mask(path, one.full.shape)
        shared = np.count_nonzero(mask.pixels[one.full.place] & one.full.pixels)
        whole = max(mask.area, one.full.area * (kind == "mask"))
        if not mask.area and shows > _PLAINLY_SEEN:
            yield "masks", f"{path}: the mask is empty, {proof}; {mend}"
        elif whole > _FEWEST_PIXELS and shared < _LEAST_OVERLAP * whole:
            yield "masks", f"{path}: the mask is not where the pose has the object; {mend}"
