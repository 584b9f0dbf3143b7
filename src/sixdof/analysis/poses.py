"""Trials of 6D localization and 6D detection."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sixdof.analysis.trial import Offsets, Placed, Sweep, Trial, along_and_across
from sixdof.arrays import Floats, Ints
from sixdof.datasets.protocol import FRACTIONS, PIXELS, vsd_delta_mm
from sixdof.datasets.target_images import TargetImage, derive_fractions, read_target_images
from sixdof.evaluate.comparison import PoseMatches
from sixdof.evaluate.ground_truth import GroundTruth
from sixdof.evaluate.pose_distance import angles_and_shifts
from sixdof.evaluate.precision import RECALLS_101
from sixdof.evaluate.tasks import ERRORS
from sixdof.formats.dataset import Dataset
from sixdof.formats.results import Results
from sixdof.formats.targets import Targets
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose
from sixdof.symmetry.finder import find_symmetries

TURNED_DEG = 25.0
"""Rotations this far apart are different ones, rather than one rough one."""

_THRESHOLDS = {"vsd": FRACTIONS, "mssd": FRACTIONS, "mspd": PIXELS}


def with_visibility(
    dataset: Dataset, ids: Ints, size: tuple[int, int] | None, threads: int | None
) -> dict[tuple[int, int], TargetImage]:
    """The images of these scene and image ids, each with the visible fraction of every instance."""
    wanted: Targets = {}
    for scene_id, im_id in ids.tolist():
        wanted.setdefault(scene_id, {})[im_id] = None
    images = read_target_images(dataset, wanted, size)
    derive_fractions(dataset, images, vsd_delta_mm(dataset.name), threads, None)
    return {(image.scene_id, image.im_id): image for image in images}


class Annotated:
    """Every annotated instance of the target images, those that are scored first."""

    def __init__(self, dataset: Dataset, truth: GroundTruth) -> None:
        self.images, self.models = truth.images, truth.models
        self.ids = np.array([(image.scene_id, image.im_id) for image in self.images])
        camera = self.images[0].camera
        seen = with_visibility(dataset, self.ids, (camera.width, camera.height), truth.threads)
        counts = [len(image.annotations.obj_ids) for image in self.images]
        objects = np.concatenate([image.annotations.obj_ids for image in self.images])
        scored = np.cumsum([0, *counts])[truth.image_indices] + truth.gt_ids
        others = np.setdiff1d(np.flatnonzero(np.isin(objects, list(self.models))), scored)
        order = np.r_[scored, others]
        self.placed = Placed(np.repeat(np.arange(len(counts)), counts)[order], objects[order])
        self.counted = np.r_[truth.counted, np.zeros(len(others), bool)]
        fractions = [seen[image.scene_id, image.im_id].fractions or [] for image in self.images]
        self.visible: Floats = np.concatenate(fractions)[order]
        poses = Pose.stack([image.annotations.poses for image in self.images])
        self.matrices = poses.as_matrix()[order]
        self.centers = self.centers_of(self.matrices, self.placed.objects)
        self.sizes = np.array([self.models[i].diameter_mm for i in self.placed.objects.tolist()])
        self._near_symmetries: dict[int, Pose] = {}

    def centers_of(self, matrices: Floats, objects: Ints) -> Floats:
        centers = np.array([np.append(model.mesh.center, 1) for model in self.models.values()])
        own = centers[np.searchsorted(list(self.models), objects)]
        return np.einsum("nij,nj->ni", matrices[:, :3], own)

    def near_symmetries(self, obj_id: int) -> Pose:
        """The turns that nearly or wholly keep the object's shape, whatever its labels say."""
        if obj_id not in self._near_symmetries:
            found = find_symmetries(self.models[obj_id].mesh, color=False)
            nearly = [
                turn.axis.turns([turn.angle_deg] if turn.angle_deg else np.arange(0, 360, 5))
                for turn in found.near_misses
            ]
            self._near_symmetries[obj_id] = Pose.stack([found.model.symmetries.poses, *nearly])
        return self._near_symmetries[obj_id]


@dataclass(eq=False, kw_only=True)
class PoseTrial(Trial):
    annotated: Annotated
    matrices: Floats
    """The estimates' poses."""

    @cached_property
    def _centers(self) -> Floats:
        return self.annotated.centers_of(self.matrices, self.estimates.objects)

    def model_of(self, obj_id: int) -> Model:
        return self.annotated.models[obj_id]

    def gaps(self, est: Ints, gt: Ints) -> Floats:
        across = along_and_across(self._centers[est], self.annotated.centers[gt])[1]
        return across / (self.annotated.sizes[gt] / 2)

    def offsets(self, est: Ints, gt: Ints) -> Offsets:
        truth, objects = self.annotated, self.truth.objects[gt]
        angles, near = np.zeros(len(est)), np.zeros(len(est), bool)
        for obj_id in np.unique(objects).tolist():
            own = np.flatnonzero(objects == obj_id)
            poses = self.matrices[est[own]], truth.matrices[gt[own]]
            angles[own] = angles_and_shifts(*poses, self.model_of(obj_id).symmetries.poses)[0]
            if angles[own].max() > TURNED_DEG:
                rest = angles_and_shifts(*poses, truth.near_symmetries(obj_id))[0]
                near[own] = (rest < TURNED_DEG) & (rest < angles[own] / 2)
        shifts = along_and_across(self._centers[est], truth.centers[gt])
        return Offsets(angles, near, *shifts, truth.sizes[gt], FRACTIONS[0] * truth.sizes[gt])


def pose_trial(annotated: Annotated, results: Results, matches: PoseMatches) -> PoseTrial:
    compared, truth = matches.compared, matches.compared.truth
    # The score drops surplus estimates and those of absent objects, but they explain misses.
    ids = results.ids
    images = truth.images_of(results)
    outscored = matches.ranking is None and ~np.isin(np.arange(len(ids)), compared.positions)
    known = (images >= 0) & np.isin(ids[:, 2], list(truth.models))
    dropped = known & (outscored | (truth.groups_of(results, images) < 0))
    by_score = np.argsort(-compared.scores, kind="stable")
    return PoseTrial(
        images=annotated.ids,
        truth=annotated.placed,
        counted=annotated.counted,
        visible=annotated.visible,
        estimates=Placed(
            np.r_[truth.group_images[compared.groups], images[dropped]],
            np.r_[truth.group_objects[compared.groups], ids[dropped, 2]],
        ),
        ranking=by_score if matches.ranking is None else matches.ranking,
        headline=list(matches.taken.values()),
        sweeps=[
            Sweep(*ERRORS[name], _THRESHOLDS[name], taken) for name, taken in matches.taken.items()
        ],
        by_precision=matches.ranking is not None,
        recalls=RECALLS_101,
        annotated=annotated,
        matrices=np.concatenate([compared.matrices, results.poses_of(dropped).as_matrix()]),
    )
