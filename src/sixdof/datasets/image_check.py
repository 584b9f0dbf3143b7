"""Checking one image of a data set: its files, its poses, and how they fit its depth."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sixdof.datasets.agreement import Agreement, agreement
from sixdof.datasets.findings import Findings
from sixdof.datasets.staleness import StatedInfo, derived_faults
from sixdof.datasets.statistics import InstanceRow, instance_row
from sixdof.datasets.target_images import check_image_units, read_scene_image
from sixdof.formats.dataset import Dataset
from sixdof.formats.images import read_rgb
from sixdof.formats.models import ModelFolder
from sixdof.formats.scene import Scene
from sixdof.geometry.model import Model

_MOST_SEEN_THROUGH = 0.5


@dataclass
class CheckedImage:
    faults: Findings = field(default_factory=Findings)
    of_poses: Findings = field(default_factory=Findings)
    """Those that a fault of the whole split's depth would explain."""
    agreements: list[Agreement] = field(default_factory=list)
    rows: list[InstanceRow] = field(default_factory=list)
    present: Counter[int] | None = None
    """The instances of each object, if the image's poses can be read."""


@dataclass(frozen=True)
class ImageCheck:
    dataset: Dataset
    folder: ModelFolder | None
    models: Mapping[int, Model]
    delta_mm: float

    def __call__(self, scene_id: int, scene: Scene, im_id: int) -> CheckedImage:
        found = CheckedImage()
        with found.faults.catching("images"):
            self._check(scene_id, scene, im_id, found)
        return found

    def _check(self, scene_id: int, scene: Scene, im_id: int, found: CheckedImage) -> None:
        faults, of_poses = found.faults, found.of_poses
        if path := scene.picture_path(im_id):
            read_rgb(path)
        if not scene.find("scene_gt.json"):
            if scene.images("depth"):
                scene.frame(im_id, rgb=False)
            return
        image = read_scene_image(self.dataset, scene_id, scene, im_id)
        (obj_ids, poses), place = image.annotations, f"{scene.find('scene_gt.json')} image {im_id}"
        found.present = Counter(obj_ids.tolist())
        for gt_id in np.flatnonzero(~poses.is_rigid()).tolist():
            R = poses.R[gt_id]
            drift = np.abs(R @ R.T - np.eye(3)).max() / 2
            fault = "mirrored" if np.linalg.det(R) < 0 else f"scaled or sheared by {drift:.1%}"
            # Some public data sets are a percent off, which moves no score much.
            (faults.warning if drift < 0.02 and fault != "mirrored" else faults.error)(
                "rotations",
                f"{place} instance {gt_id}: cam_R_m2c is {fault}; give a rotation, row by row",
            )
        depth = image.depth_mm()
        if not self.folder or (set(obj_ids.tolist()) & set(self.folder.files)) - set(self.models):
            return  # The mesh's own fault is reported already.
        with faults.catching("units"):
            check_image_units([image], self.models, self.folder.path)
        if faults and faults[-1].kind == "units":
            return
        stated = None
        with faults.catching("visibility"):
            if scene.find("scene_gt_info.json"):
                stated = scene.visible_fractions(im_id, len(obj_ids))
        infos = scene.entry("scene_gt_info.json", im_id, list[StatedInfo]) if stated else []
        for gt_id, one in enumerate(image.silhouettes(self.models, self.delta_mm, depth)):
            model, where = self.models[int(obj_ids[gt_id])], f"{place} instance {gt_id}"
            fraction = stated[gt_id] if stated else one.visible_fraction
            found.rows.append(instance_row(int(obj_ids[gt_id]), model, poses[gt_id], fraction))
            fit = agreement(one, depth, model.diameter_mm)
            found.agreements += [fit] if fit else []
            if fit and fit.seen_through > _MOST_SEEN_THROUGH:
                of_poses.warning(
                    "poses",
                    f"{where}: the camera sees through {fit.seen_through:.0%} of object "
                    f"{obj_ids[gt_id]} at this pose; correct it, or remove the instance",
                )
            if not one.uncut.area and poses[gt_id].apply(model.mesh.center)[2] < 0:
                of_poses.error(
                    "poses",
                    f"{where}: the object is behind the camera; give object-to-camera poses, with "
                    "z forward and y down",
                )
            shows = fit.fitting * one.full.area / one.uncut.area if fit else 0.0
            with faults.catching("masks"):
                for kind, message in derived_faults(
                    scene, im_id, gt_id, infos[gt_id] if infos else None, one, shows
                ):
                    faults.error(kind, message)
