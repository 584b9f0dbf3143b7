"""The 2D ground truth of a data set's target images, read or derived."""

from pathlib import Path
from typing import NamedTuple

from sixdof.datasets.derived import coco_annotations
from sixdof.datasets.protocol import vsd_delta_mm
from sixdof.datasets.target_images import TargetImage, annotated_models, read_target_images
from sixdof.errors import SixdofError, located
from sixdof.formats.coco import CocoAnnotation, CocoTruth
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import read_json
from sixdof.formats.masks import MASK_KINDS, Mask, mask_name, read_instance_mask
from sixdof.formats.rle import decode_runs
from sixdof.formats.scene import Scene
from sixdof.formats.targets import read_targets
from sixdof.geometry.model import Model
from sixdof.parallel import Progress, counted, spread_jobs


class CocoImageTruth(NamedTuple):
    scene_id: int
    im_id: int
    shape: tuple[int, int]
    annotations: list[CocoAnnotation]
    source: Path


def read_coco_truth(
    dataset: Dataset,
    targets: StrPath | None,
    modal: bool,
    threads: int | None,
    progress: Progress | None,
) -> tuple[list[CocoImageTruth], list[str]]:
    """The images, by scene in the targets' order and then by id; and notes on what was derived."""
    path = dataset.targets_path(targets)
    wanted = read_targets(path) if path else None
    images: list[CocoImageTruth] = []
    notes = {} if path else {"No targets file: every annotated image counts.": None}
    models: dict[int, Model] = {}
    for scene_id in wanted or dataset.scene_ids:
        scene = dataset.scene(scene_id)
        im_ids = sorted(wanted[scene_id]) if wanted else None
        own = scene.find("scene_gt_coco_modal.json") if modal else None
        if file := own or scene.find("scene_gt_coco.json"):
            found = _from_file(file, scene_id, im_ids)
        else:
            counts = dict.fromkeys(im_ids or scene.annotated_im_ids)
            annotated = read_target_images(dataset, {scene_id: counts}, None)
            models |= annotated_models(dataset, annotated, without=models)
            found = _derived(dataset, scene, annotated, models, threads, progress)
            how = "mask_visib" if scene.find("mask_visib") else "renders of the annotated poses"
            notes[f"No scene_gt_coco.json: masks and boxes were derived from {how}."] = None
        if modal and not own:
            _shrink_boxes_to_masks(found)
        images += found
    return images, list(notes)


def _from_file(path: Path, scene_id: int, im_ids: list[int] | None) -> list[CocoImageTruth]:
    content = read_json(path, CocoTruth)
    images = {
        one.id: CocoImageTruth(scene_id, one.id, (one.height, one.width), [], path)
        for one in content.images
    }
    for im_id in [*(im_ids or ()), *(annotation.image_id for annotation in content.annotations)]:
        if im_id not in images:
            raise SixdofError(f"{path}: image {im_id} is not among the file's images")
    for annotation in content.annotations:
        images[annotation.image_id].annotations.append(annotation)
    return [images[im_id] for im_id in im_ids or sorted(images)]


def _shrink_boxes_to_masks(images: list[CocoImageTruth]) -> None:
    for image in images:
        for annotation in image.annotations:
            with located(f"{image.source} image {image.im_id}"):
                mask = decode_runs(annotation.runs(image.shape), *image.shape)
            annotation.bbox = Mask.of(mask).box()


def _derived(
    dataset: Dataset,
    scene: Scene,
    images: list[TargetImage],
    models: dict[int, Model],
    threads: int | None,
    progress: Progress | None,
) -> list[CocoImageTruth]:
    """The scene's own masks and visibility where it has them, and renders for the rest."""
    delta_mm = vsd_delta_mm(dataset.name)

    def derive(image: TargetImage) -> CocoImageTruth:
        shown = list(image.silhouettes(models, delta_mm, image.depth_mm()))
        masks = [
            [
                read_instance_mask(folder / mask_name(image.im_id, gt_id), rendered.shape)
                if (folder := scene.find(kind))
                else rendered
                for kind, rendered in zip(MASK_KINDS, (one.full, one.visible), strict=True)
            ]
            for gt_id, one in enumerate(shown)
        ]
        fractions = image.fractions or [one.visible_fraction for one in shown]
        found = coco_annotations(image.im_id, image.annotations.obj_ids, masks, fractions)
        shape = image.camera.height, image.camera.width
        return CocoImageTruth(image.scene_id, image.im_id, shape, found, scene.path)

    found = spread_jobs(derive, images, threads, shared=models.values())
    return list(counted(found, len(images), progress))
