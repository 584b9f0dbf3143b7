"""Finding what is wrong with a BOP data set, each fault with its place and its mend."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from sixdof.datasets.agreement import Agreement, depth_bias
from sixdof.datasets.findings import Finding, Findings
from sixdof.datasets.image_check import ImageCheck
from sixdof.datasets.protocol import vsd_delta_mm
from sixdof.datasets.statistics import InstanceRow, summarise
from sixdof.errors import SixdofError
from sixdof.formats.coco import CocoTruth
from sixdof.formats.dataset import Dataset, splits_of
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import check_unique_keys, read_json
from sixdof.formats.models import MODELS_INFO, ModelFolder
from sixdof.formats.scene import Scene
from sixdof.formats.targets import read_targets, scenes_without_targets
from sixdof.geometry.model import Model
from sixdof.parallel import Progress, counted, run_jobs, spread_jobs
from sixdof.symmetry.labels import check_symmetries

_ANNOTATE = "sixdof dataset annotate"
_DIAMETER_TOLERANCE = 0.01


@dataclass
class DatasetCheck:
    findings: list[Finding] = field(default_factory=list)
    statistics: dict[str, dict[str, object]] = field(default_factory=dict)
    """By split."""

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return all(finding.severity != "error" for finding in self.findings)


def check_dataset(
    root: StrPath,
    split: str | None = None,
    *,
    sensor: str | None = None,
    every: int = 1,
    threads: int | None = None,
    progress: Progress | None = None,
) -> DatasetCheck:
    """Check the models and every split, or just `split`. With `every`, only each nth image."""
    if every < 1:
        raise SixdofError(f"every is {every}, expected at least 1")
    datasets, found, result = splits_of(root, split, sensor), Findings(), DatasetCheck()
    models: dict[int, Model] = {}
    folder = None
    with found.catching("models"):
        folder = datasets[0].models()
        models = _check_models(datasets[0], folder, found, threads)
    for dataset in datasets:
        check = _SplitCheck(dataset, folder, models, found)
        for scene_id in dataset.scene_ids:
            with found.catching("layout"):
                check.scene(scene_id, every, threads, progress)
        check.finish()
        result.statistics[dataset.split] = summarise(
            check.rows, len(dataset.scene_ids), check.images
        )
    result.findings = sorted(dict.fromkeys(found), key=lambda finding: finding.severity)
    return result


def _check_models(
    dataset: Dataset, folder: ModelFolder, found: Findings, threads: int | None
) -> dict[int, Model]:
    if not folder.info_path:
        found.warning("models", f"{folder.path / MODELS_INFO}: missing; run {_ANNOTATE}")
    light = dataset.models(for_scoring=True)
    if light.path == folder.path:
        found.warning("models", f"{dataset.root / 'models_eval'}: missing; run {_ANNOTATE}")

    def check(obj_id: int) -> tuple[Model | None, Findings]:
        own, model = Findings(), None
        with own.catching("models"):
            model = folder.load([obj_id])[obj_id]
            _check_labels(model, f"{folder.info_path or folder.files[obj_id]} object {obj_id}", own)
            if light.path != folder.path:
                _check_light_copy(model, light, obj_id, own)
        return model, own

    checked = dict(zip(folder.files, run_jobs(check, list(folder.files), threads), strict=True))
    found += [finding for _, own in checked.values() for finding in own]
    return {obj_id: model for obj_id, (model, _) in checked.items() if model}


def _check_labels(model: Model, place: str, found: Findings) -> None:
    if abs(model.diameter_mm / model.mesh.diameter_mm - 1) > _DIAMETER_TOLERANCE:
        found.warning(
            "models",
            f"{place}: the diameter is {model.diameter_mm:.5g}, but the mesh's is "
            f"{model.mesh.diameter_mm:.5g}; run {_ANNOTATE} --overwrite models",
        )
    labels = check_symmetries(model)
    for name, mm in labels.false_labels.items():
        # BOP's authors chose their labels by eye, so one a little over is no error.
        (found.error if mm > 1.5 * labels.tolerance_mm else found.warning)(
            "symmetries",
            f"{place}: {name} moves the surface by {mm:.3g} mm, over BOP's "
            f"{labels.tolerance_mm:.3g} mm, and inflates scores; remove it",
        )
    if labels.unlisted:
        found.warning(
            "symmetries",
            f"{place}: the shape has {len(labels.unlisted)} symmetries that are not listed, so "
            "right poses can score as wrong; see sixdof symmetries",
        )


def _check_light_copy(model: Model, light: ModelFolder, obj_id: int, found: Findings) -> None:
    copy, mend = light.load([obj_id])[obj_id], f"run {_ANNOTATE} --overwrite models"
    if (gap := np.abs(copy.mesh.bounds - model.mesh.bounds).max()) > 0.05 * model.diameter_mm:
        path = light.files[obj_id]
        found.error("models", f"{path}: its box is {gap:.3g} mm off the full mesh's; {mend}")
    poses = copy.symmetries.poses, model.symmetries.poses
    if len(poses[0]) != len(poses[1]) or not np.allclose(poses[0].R, poses[1].R, atol=0.01):
        place = f"{light.info_path} object {obj_id}"
        found.warning(
            "symmetries",
            f"{place}: scoring uses these symmetries, not the full mesh's; make them agree",
        )
        _check_labels(copy, place, found)


class _SplitCheck:
    def __init__(
        self,
        dataset: Dataset,
        folder: ModelFolder | None,
        models: Mapping[int, Model],
        found: Findings,
    ) -> None:
        self._dataset, self._found = dataset, found
        self._delta_mm = vsd_delta_mm(dataset.name)
        self._image_check = ImageCheck(dataset, folder, models, self._delta_mm)
        self._agreements: list[Agreement] = []
        self._of_poses = Findings()
        self._present: dict[tuple[int, int], Counter[int] | None] = {}
        self.rows: list[InstanceRow] = []
        self.images = 0

    def scene(
        self, scene_id: int, every: int, threads: int | None, progress: Progress | None
    ) -> None:
        scene, found = self._dataset.scene(scene_id), self._found
        self._check_files(scene)
        self._present |= {(scene_id, im_id): None for im_id in scene.im_ids}
        if not scene.find("scene_gt.json"):
            path = scene.path_for("scene_gt.json")
            found.warning(
                "layout", f"{path}: missing, so this scene cannot be scored; add its poses"
            )
            im_ids = scene.im_ids
        else:
            im_ids = sorted({*scene.im_ids, *scene.annotated_im_ids})

        im_ids, work = im_ids[::every], partial(self._image_check, scene_id, scene)
        shared = [self._image_check, *self._image_check.models.values()]
        checked = counted(spread_jobs(work, im_ids, threads, shared=shared), len(im_ids), progress)
        for im_id, one in zip(im_ids, checked, strict=True):
            found += one.faults
            self._of_poses += one.of_poses
            self._agreements += one.agreements
            self.rows += one.rows
            self._present[scene_id, im_id] = one.present
            self.images += 1

    def _check_files(self, scene: Scene) -> None:
        found = self._found
        for name in ("scene_camera.json", "scene_gt.json", "scene_gt_info.json"):
            with found.catching("layout"):
                if path := scene.find(name):
                    check_unique_keys(path)
        with found.catching("layout"):
            if path := scene.find("scene_gt_coco.json"):
                read_json(path, CocoTruth)
        for kind in ("depth", "rgb", "gray"):
            files, listed = set(scene.images(kind)), set(scene.im_ids)
            if stray := sorted(files - listed):
                found.warning(
                    "layout",
                    f"{scene.images(kind)[stray[0]]}: {len(stray)} images, from this one on, are "
                    "not in scene_camera.json; add them, or remove the files",
                )
            if files and kind != "depth" and (lacking := sorted(listed - files)):
                found.error(
                    "images",
                    f"{scene.find(kind)}: {len(lacking)} images are missing, from {lacking[0]:06d} "
                    "on; add them, or remove their entries",
                )

    def finish(self) -> None:
        """A fault of the whole split's depth explains each pose's, so those are then left out."""
        place, before = self._dataset.root / self._dataset.split, len(self._found)
        with self._found.catching("depth"):
            if complaint := depth_bias(place, self._agreements, self._delta_mm):
                self._found.warning("depth", f"{place}: {complaint}")
        if len(self._found) == before:
            self._found += self._of_poses
        if self._agreements and len(self._found) == before:
            self._check_overall_fit(place)
        with self._found.catching("targets"):
            if path := self._dataset.targets_path():
                self._check_targets(path)

    def _check_overall_fit(self, place: Path) -> None:
        if (fitting := float(np.mean([one.fitting for one in self._agreements]))) < 0.1:
            self._found.warning(
                "poses",
                f"{place}: only {fitting:.0%} of the annotated surfaces lie on the depth images; "
                "check cam_K, depth_scale, and that poses map object to camera",
            )

    def _check_targets(self, path: Path) -> None:
        mend = f"run {_ANNOTATE} --overwrite targets"
        targets = read_targets(path)
        for remark in scenes_without_targets(
            path, targets, sorted({i for (i, _), own in self._present.items() if own})
        ):
            self._found.warning("targets", remark)
        for scene_id, images in targets.items():
            for im_id, counts in images.items():
                place = f"{path} scene {scene_id} image {im_id}"
                if (scene_id, im_id) not in self._present:
                    self._found.error("targets", f"{place}: no such image; {mend}")
                elif (present := self._present[scene_id, im_id]) is not None:
                    for obj_id, extra in (Counter(counts or {}) - present).items():
                        self._found.error(
                            "targets",
                            f"{place}: asks for {extra} more of object {obj_id} than are "
                            f"annotated; {mend}",
                        )
