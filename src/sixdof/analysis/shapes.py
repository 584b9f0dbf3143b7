"""Trials of 2D boxes and masks."""

from dataclasses import dataclass, field

import numpy as np

from sixdof.analysis.poses import with_visibility
from sixdof.analysis.trial import Placed, Sweep, Trial
from sixdof.arrays import Floats, Ints
from sixdof.errors import SixdofError
from sixdof.evaluate.coco import IOUS, CocoMatches
from sixdof.evaluate.overlap import box_ious
from sixdof.evaluate.precision import RECALLS_101
from sixdof.formats.coco import CocoAnnotation, CocoResult
from sixdof.formats.dataset import Dataset
from sixdof.formats.masks import Mask
from sixdof.formats.rle import decode_runs

_LEAST_IOU = 0.25


@dataclass(eq=False, kw_only=True)
class ShapeTrial(Trial):
    matches: CocoMatches
    masks: bool
    _boxes: dict[int, list[int]] = field(default_factory=dict)

    def mask_of(self, shape: CocoResult | CocoAnnotation, image: int) -> Mask:
        size = self.matches.images[image].shape
        return Mask.of(decode_runs(shape.runs(size), *size))

    def box_of(self, shape: CocoResult | CocoAnnotation, image: int) -> list[float] | list[int]:
        """What is scored: the box as given, or that around the mask."""
        if not self.masks:
            return list(shape.bbox or (0, 0, 0, 0))
        if id(shape) not in self._boxes:
            self._boxes[id(shape)] = self.mask_of(shape, image).box()
        return self._boxes[id(shape)]

    def gaps(self, est: Ints, gt: Ints) -> Floats:
        def boxes(shapes: list[CocoResult] | list[CocoAnnotation], own: Placed, k: Ints) -> Floats:
            distinct, places = np.unique(k, return_inverse=True)
            rows = [self.box_of(shapes[one], own.images[one]) for one in distinct.tolist()]
            return np.array(rows, np.float64).reshape(-1, 4)[places]

        ious = box_ious(
            boxes(self.matches.detections, self.estimates, est),
            boxes(self.matches.truth, self.truth, gt),
        )
        return (1 - ious) / (1 - _LEAST_IOU)


def _image_ids(matches: CocoMatches) -> Ints:
    return np.array([(image.scene_id, image.im_id) for image in matches.images])


def visible_fractions(dataset: Dataset, matches: CocoMatches, threads: int | None) -> Floats:
    """BOP lists an image's 2D ground truth in the order of its poses, less what is unseen."""
    try:
        size = matches.images[0].shape[::-1]
        posed = with_visibility(dataset, _image_ids(matches), size, threads)
    except SixdofError:  # The 2D tasks need no poses.
        return np.full(len(matches.truth), np.nan)
    fraction_of: dict[int, float] = {}
    for image in matches.images:
        own = posed[image.scene_id, image.im_id]
        instances = list(zip(own.annotations.obj_ids.tolist(), own.fractions or [], strict=True))
        for listed in (instances, [one for one in instances if one[1] > 0]):
            if [i for i, _ in listed] == [one.category_id for one in image.annotations]:
                fraction_of |= zip(map(id, image.annotations), [f for _, f in listed], strict=True)
    return np.array([fraction_of.get(id(one), np.nan) for one in matches.truth])


def shape_trial(matches: CocoMatches, visible: Floats, *, masks: bool) -> ShapeTrial:
    truth, detections = matches.truth, matches.detections
    objects = np.array([one.category_id for one in detections], np.int64)
    return ShapeTrial(
        images=_image_ids(matches),
        truth=Placed(matches.gt_images, np.array([one.category_id for one in truth])),
        counted=~np.array([one.ignore for one in truth]),
        visible=visible,
        estimates=Placed(matches.est_images, objects),
        ranking=np.argsort([-one.score for one in detections], kind="stable"),
        headline=[matches.taken],
        sweeps=[Sweep("mask IoU" if masks else "box IoU", "Least overlap", IOUS, matches.taken)],
        by_precision=True,
        recalls=RECALLS_101,
        matches=matches,
        masks=masks,
    )
