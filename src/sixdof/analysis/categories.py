"""Trials of category-level poses, in the scorer's variant `exact`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sixdof.analysis.trial import Offsets, Placed, Sweep, Trial, along_and_across
from sixdof.arrays import Floats, Ints
from sixdof.evaluate.matching import match, pair_up
from sixdof.evaluate.nocs import NocsScores, by_group, groups_of
from sixdof.formats.nocs_dataset import NocsDataset, NocsFrame
from sixdof.formats.nocs_results import Boxes, NocsResults

HEADLINE_DEG, HEADLINE_CM = 5.0, 5.0
_NAME = re.compile(r"(?:scene_)?(\d{1,9})_(\d{1,9})(?=\.\w+$)")


@dataclass(eq=False, kw_only=True)
class CategoryTrial(Trial):
    true_boxes: Boxes
    predictions: Boxes
    class_names: Sequence[str]
    pairs: Ints
    angles_deg: Floats
    """Of each of the `pairs`."""
    frames: list[NocsFrame | None]

    def name_of(self, obj_id: int) -> str:
        return self.class_names[obj_id - 1]

    def gaps(self, est: Ints, gt: Ints) -> Floats:
        return self._shifts_mm(est, gt)[1] / (self._sizes_mm(gt) / 2)

    def offsets(self, est: Ints, gt: Ints) -> Offsets:
        count = len(self.counted)
        rows = np.searchsorted(self.pairs @ (count, 1), est * count + gt)
        unknown, free = np.zeros(len(est), bool), np.full(len(est), 10 * HEADLINE_CM)
        angles = self.angles_deg[rows].clip(max=180)
        return Offsets(angles, unknown, *self._shifts_mm(est, gt), self._sizes_mm(gt), free)

    def _shifts_mm(self, est: Ints, gt: Ints) -> tuple[Floats, Floats]:
        centers = self.predictions.RTs[est, :3, 3], self.true_boxes.RTs[gt, :3, 3]
        return along_and_across(1000 * centers[0], 1000 * centers[1])

    def _sizes_mm(self, gt: Ints) -> Floats:
        scales = np.linalg.norm(self.true_boxes.RTs[gt, :3, :3], axis=1)
        return 1000 * np.linalg.norm(scales * self.true_boxes.scales[gt], axis=1)


def category_trial(
    data: NocsResults, scores: NocsScores, dataset: NocsDataset | None
) -> CategoryTrial:
    classes, measures = len(data.class_names), scores.pairs
    gt, pred = by_group(data.truth, classes, False), by_group(data.predictions, classes, True)
    pairs, count = pair_up(groups_of(pred, classes), groups_of(gt, classes)), len(pred.values)
    angles, cm = measures["degrees_exact"], measures["cm"]
    limits = np.array([[HEADLINE_DEG, HEADLINE_CM]])

    def sweep(name: str, axis: str, errors: Floats, thresholds: Floats, sign: int = 1) -> Sweep:
        taken = match(pairs, sign * errors, sign * thresholds, count, inclusive=sign > 0)
        return Sweep(name, axis, thresholds, taken)

    return CategoryTrial(
        images=_image_ids(data.places),
        truth=Placed(gt.images, gt.classes),
        counted=np.ones(len(gt.classes), bool),
        visible=np.full(len(gt.classes), np.nan),
        estimates=Placed(pred.images, pred.classes),
        ranking=np.argsort(-pred.values, kind="stable"),
        headline=[match(pairs, np.stack([angles, cm], axis=1), limits, count, inclusive=True)],
        sweeps=[
            sweep("3D IoU", "Least overlap", measures["iou_exact"], np.linspace(0, 1, 21), -1),
            sweep("rotation", "Degrees", angles, np.linspace(0, 60, 31)),
            sweep("translation", "Centimetres", cm, np.linspace(0, 10, 21)),
        ],
        by_precision=True,
        true_boxes=gt,
        predictions=pred,
        class_names=data.class_names,
        pairs=pairs,
        angles_deg=angles,
        frames=_frames(data.places, dataset),
    )


def _frames(places: list[str], dataset: NocsDataset | None) -> list[NocsFrame | None]:
    """The frame scene_3/0042 is that of results_test_scene_3_0042.pkl."""
    known = {f"{frame.stem.parent.name}_{frame.stem.name}": frame for frame in dataset or ()}
    return [known.get(name[0]) if (name := _NAME.search(place)) else None for place in places]


def _image_ids(places: list[str]) -> Ints:
    """From names like results_test_scene_3_0042.pkl. Without them, the images are one scene."""
    named = [match.groups() for place in places if (match := _NAME.search(place))]
    if len(named) == len(places):
        return np.array(named).astype(np.int64)
    return np.c_[np.zeros(len(places), np.int64), np.arange(len(places))]
