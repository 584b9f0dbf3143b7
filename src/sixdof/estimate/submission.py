"""Running the estimator over a data set. Reads no ground truth and no masks."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sixdof.errors import SixdofError, located
from sixdof.estimate.detection import Detection
from sixdof.estimate.estimator import Estimator
from sixdof.estimate.regions import region_of_detections
from sixdof.formats.coco import CocoLike, CocoResult, encode_mask, read_coco_results
from sixdof.formats.dataset import Dataset, as_dataset
from sixdof.formats.files import StrPath
from sixdof.formats.masks import Mask
from sixdof.formats.results import Estimate, Results
from sixdof.formats.targets import Targets, read_targets
from sixdof.parallel import Progress


@dataclass(frozen=True, eq=False)
class Submission:
    results: Results
    images: int
    time_per_image: float
    coco: list[CocoResult]
    """The boxes and masks of the poses, if they were asked for."""
    notes: list[str]


def estimate_dataset(
    dataset: Dataset | StrPath,
    *,
    task: Literal["localization", "detection"] = "localization",
    targets: StrPath | None = None,
    mesh_units: str | None = None,
    detections: CocoLike | None = None,
    min_score: float | None = None,
    color: bool = True,
    coco: bool = False,
    effort: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Submission:
    """Poses for a data set's target images. Each image's time is all that follows reading it.

    In `localization` the targets file gives the objects and their counts; in `detection` every
    model is looked for. `detections` confine the search of the objects that they name.
    """
    if task not in ("localization", "detection"):
        raise SixdofError(f"the task is {task!r}, expected localization or detection")
    dataset = as_dataset(dataset)
    wanted, notes = _wanted(dataset, targets, task == "detection")
    hints: dict[tuple[int, int], dict[int, list[CocoResult]]] = defaultdict(dict)
    for hint in read_coco_results(detections) if detections is not None else ():
        hints[hint.scene_id, hint.image_id].setdefault(hint.category_id, []).append(hint)

    folder = dataset.models()
    images = [counts for scene in wanted.values() for counts in scene.values()]
    obj_ids = None if None in images else sorted({i for counts in images for i in counts or ()})
    models = folder.load(obj_ids, mesh_units)
    given = models if folder.info_path else {i: model.mesh for i, model in models.items()}
    estimator = Estimator(given, effort=effort, seed=seed, threads=threads)
    notes += (
        folder.notes()
        if folder.info_path
        else ["No models_info.json: symmetries were found on the meshes."]
    )

    rows, outlines, times = [], [], []
    for scene_id, scene_targets in wanted.items():
        scene = dataset.scene(scene_id)
        for im_id, counts in scene_targets.items():
            frame = scene.frame(im_id, rgb=color)
            start = time.perf_counter()
            with located(f"the detections of scene {scene_id}, image {im_id}"):
                masks = {
                    i: region_of_detections(
                        own, counts.get(i) if counts else None, frame.depth_mm.shape
                    )
                    for i, own in hints.pop((scene_id, im_id), {}).items()
                    if i in (counts or estimator.models)
                }
            with located(scene.depth_path(im_id)):
                found = estimator.estimate(
                    frame.depth_mm,
                    frame.camera,
                    frame.rgb,
                    count=counts,
                    mask=masks,
                    min_score=min_score,
                )
            times.append(time.perf_counter() - start)
            rows += [Estimate(scene_id, im_id, d.obj_id, d.score, d.pose, times[-1]) for d in found]
            outlines += as_coco(found, scene_id, im_id, times[-1]) if coco else []
            if progress:
                progress(len(times), len(images))
    mean_time = sum(times) / max(len(times), 1)
    return Submission(Results.from_rows(rows), len(times), mean_time, outlines, notes)


def as_coco(
    found: Sequence[Detection], scene_id: int, im_id: int, seconds: float
) -> list[CocoResult]:
    return [
        CocoResult(
            scene_id=scene_id,
            image_id=im_id,
            category_id=d.obj_id,
            score=d.score,
            bbox=list(d.box),
            segmentation=encode_mask(Mask.of(d.mask)),
            time=seconds,
        )
        for d in found
    ]


def _wanted(
    dataset: Dataset, targets: StrPath | None, detection: bool
) -> tuple[Targets, list[str]]:
    path = dataset.targets_path(targets, detection=detection)
    wanted: Targets = (
        read_targets(path)
        if path
        else {i: dict.fromkeys(dataset.scene(i).im_ids) for i in dataset.scene_ids}
    )
    if detection:
        return {i: dict.fromkeys(images) for i, images in wanted.items()}, []
    unknown = any(None in images.values() for images in wanted.values())
    return wanted, [
        "No targets file gives counts: looked for every object in each image."
    ] * unknown
