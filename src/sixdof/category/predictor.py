"""The predictor that is built once and called for each frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Bools, Bytes, Floats, Floats32
from sixdof.category.appearance import appearance, crop_picture
from sixdof.category.crop import crop_object
from sixdof.category.recipe import Input, Solver
from sixdof.category.segment import standing_objects
from sixdof.category.shapes import TURNS, UPSIDE_DOWN
from sixdof.category.solving import Locator, rotations_of
from sixdof.category.storage import SHIPPED, load_model
from sixdof.datasets.nocs_maps import Box
from sixdof.errors import SixdofError, located, warn
from sixdof.estimate.plausibility import check_depth_range, checked_frame
from sixdof.formats.files import StrPath
from sixdof.geometry.boxes import box_iou
from sixdof.geometry.camera import Camera, checked_masks, checked_rgb
from sixdof.geometry.pose import Pose
from sixdof.parallel import run_jobs

MIN_SCORE = 0.3
"""Without masks, what stands on the table and scores less is taken to be something else."""
_USUALLY_UP = (0, -1, -0.8)  # For a camera that looks down on a table.
_SAME_OBJECT_IOU = 0.08


@dataclass(frozen=True, eq=False)
class ObjectBox:
    """An object's box: centred on `pose`, with y up and sides of `size_mm`."""

    category: str
    pose: Pose
    size_mm: Floats
    score: float
    """From 0 to 1: that the category, if it was not given, and the orientation are right."""
    mask: Bools
    index: int
    """The place of its mask among those that were given or found."""

    @property
    def box(self) -> Box:
        return Box(self.pose, self.size_mm)


class CategoryPredictor:
    """Finds the pose and size of objects from their category. Several threads may call one.

    `model` is a file from `train_categories`. The default knows bottles, bowls, cameras, cans,
    laptops and mugs. `solver` replaces the model's own.
    """

    def __init__(
        self, model: StrPath | None = None, *, solver: str | None = None, threads: int | None = None
    ) -> None:
        if solver is not None and solver not in list(Solver):
            raise SixdofError(f"the solver is {solver!r}, expected one of {', '.join(Solver)}")
        stored = load_model(model or SHIPPED)
        with located(model or SHIPPED):
            self._locator = Locator(stored, Solver(solver) if solver else None)
        self._input, self._threads = stored.description.recipe.input, threads
        self.needs_color = self._input is not Input.DEPTH
        self.categories = [category.name for category in self._locator.categories]

    def predict(
        self,
        depth: ArrayLike,
        camera: Camera | ArrayLike,
        masks: ArrayLike | None = None,
        category: str | Sequence[str | None] | None = None,
        *,
        rgb: ArrayLike | None = None,
        min_score: float | None = None,
        depth_units: str = "mm",
    ) -> list[ObjectBox]:
        """A box for each mask, in their order; without masks, for what stands on the table.

        `masks` is one mask, or a list of them. `category` names that of each mask, or of all.
        Without masks, it picks the objects to report, and the best come first.
        """
        depth_mm, sized = checked_frame(depth, camera, depth_units)
        check_depth_range(depth_mm)
        if self.needs_color and rgb is None:
            raise SixdofError("this model was trained with colour, so it needs the colour image")
        colors = checked_rgb(rgb, depth_mm.shape) if self.needs_color else None
        if masks is None:
            standing = standing_objects(depth_mm, sized)
            regions = standing.masks
            names = [category] if isinstance(category, str) else category or self.categories
            wanted = {self.label_of(name) for name in names}
            labels: list[int | None] = [None] * len(regions)
        else:
            regions = checked_masks(masks, depth_mm.shape)
            names = [category] * len(regions) if isinstance(category, str | None) else category
            if len(names) != len(regions):
                raise SixdofError(f"there are {len(regions)} masks, but {len(names)} categories")
            labels = [self.label_of(name) for name in names]

        def box(index: int) -> ObjectBox | None:
            return self.box_of(depth_mm, sized, colors, regions[index], labels[index], index)

        found = run_jobs(box, range(len(regions)), self._threads)
        boxes = [one for one in found if one]
        if masks is None:
            boxes = _merged(
                boxes, lambda mask, k: self.box_of(depth_mm, sized, colors, mask, None, k)
            )
            boxes = [
                one
                for one in boxes
                if self._has_usual_size(one) and standing.carries(one.box, one.mask, sized)
            ]
            boxes = [one for one in boxes if self.label_of(one.category) in wanted]
            boxes.sort(key=lambda one: -one.score)
        elif empty := [index for index, one in enumerate(found) if not one]:
            warn(f"mask {empty[0]} has too little depth for a pose ({len(empty)} such left out)")
        least = min_score if min_score is not None else MIN_SCORE if masks is None else 0
        return [one for one in boxes if one.score >= least]

    def _has_usual_size(self, found: ObjectBox) -> bool:
        category = self._locator.categories[self.categories.index(found.category)]
        least, most = category.diagonals_mm or (0, np.inf)
        return bool(least < np.linalg.norm(found.size_mm) < most)

    def label_of(self, name: str | None) -> int | None:
        known = [category.lower() for category in self.categories]
        if name is not None and str(name).strip().lower() not in known:
            raise SixdofError(f"the category is {name!r}; the model knows {', '.join(known)}")
        return None if name is None else known.index(name.strip().lower())

    def box_of(
        self,
        depth_mm: Floats32,
        camera: Camera,
        rgb: Bytes | None,
        mask: Bools,
        label: int | None,
        index: int,
    ) -> ObjectBox | None:
        """One object's box, from input that is already checked."""
        if not (crop := crop_object(depth_mm, mask, camera.K)):
            return None
        channels = crop.channels
        if rgb is not None and self.needs_color:
            looks = appearance([crop_picture(rgb, crop, self._input)], self._input)
            channels = np.concatenate([channels, looks[0]])
        found = self._locator.locate(channels, crop.picks, label)
        T = crop.T_cam_crop @ np.linalg.inv(np.r_[found.T_nocs_crop, [(0, 0, 0, 1)]])
        R = rotations_of(T[:3, :3].T).T
        if self._locator.categories[found.label].reversible and R[:, 1] @ _USUALLY_UP < 0:
            R = R @ TURNS[UPSIDE_DOWN]
        return ObjectBox(
            self.categories[found.label],
            Pose(R, T[:3, 3]),
            found.sizes * np.linalg.norm(T[:3, 0]),
            found.confidence * (float(found.chances[found.label]) if label is None else 1),
            mask,
            index,
        )


def _merged(
    boxes: list[ObjectBox], box_of: Callable[[Bools, int], ObjectBox | None]
) -> list[ObjectBox]:
    """Gaps in depth can cut an object, such as a bowl, in two. Its pieces' boxes then overlap."""
    kept: list[ObjectBox] = []
    for one in boxes:
        for k, other in enumerate(kept):
            if box_iou(*one.box, *other.box) > _SAME_OBJECT_IOU:
                whole = box_of(one.mask | other.mask, other.index)
                if whole and whole.score > min(one.score, other.score, 0.8):
                    kept[k] = whole
                    break
        else:
            kept.append(one)
    return kept
