"""A data set's ground truth in the shape of a method's results, to test a pipeline with."""

from sixdof.datasets.coco_truth import read_coco_truth
from sixdof.datasets.protocol import vsd_delta_mm
from sixdof.datasets.target_images import derive_fractions, read_target_images
from sixdof.formats.coco import CocoResult
from sixdof.formats.dataset import Dataset, as_dataset
from sixdof.formats.files import StrPath
from sixdof.formats.results import Estimate, Results
from sixdof.formats.targets import read_targets


def truth_as_results(dataset: Dataset | StrPath) -> Results:
    """Each instance of the target images, scored by its visibility so that the targets lead."""
    dataset = as_dataset(dataset)
    path = dataset.targets_path()
    wanted = (
        {i: dict.fromkeys(images) for i, images in read_targets(path).items()} if path else None
    )
    images, rows = read_target_images(dataset, wanted, None), []
    derive_fractions(dataset, images, vsd_delta_mm(dataset.name), None, None)
    for image in images:
        columns = image.annotations.obj_ids.tolist(), image.fractions or [], image.annotations.poses
        rows += [Estimate(image.scene_id, image.im_id, *row) for row in zip(*columns, strict=True)]
    return Results.from_rows(rows)


def truth_as_detections(dataset: Dataset | StrPath) -> list[CocoResult]:
    """The boxes and visible masks of the target images' instances that count."""
    images, _ = read_coco_truth(as_dataset(dataset), None, False, None, None)
    return [
        CocoResult(
            scene_id=image.scene_id,
            image_id=image.im_id,
            category_id=one.category_id,
            score=1.0,
            bbox=one.bbox,
            segmentation=one.segmentation,
        )
        for image in images
        for one in image.annotations
        if not one.ignore
    ]
