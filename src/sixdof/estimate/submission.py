"""Running the estimator over a data set. Reads no ground truth and no masks."""

import time
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.estimate.detection import Detection
from sixdof.estimate.estimator import Estimator
from sixdof.estimate.regions import region_of_detections
from sixdof.formats.coco import (
    CocoLike,
    CocoResult,
    encode_mask,
    read_coco_results,
    write_coco_results,
)
from sixdof.formats.dataset import Dataset, as_dataset
from sixdof.formats.files import StrPath, check_outputs
from sixdof.formats.journal import journal_for
from sixdof.formats.masks import Mask
from sixdof.formats.results import COLUMNS, Estimate, Results
from sixdof.formats.results_csv import write_results
from sixdof.formats.scene import Scene
from sixdof.formats.targets import Targets, read_targets
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.parallel import Progress, counted, spread_jobs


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
    out: StrPath | None = None,
    task: Literal["localization", "detection"] = "localization",
    targets: StrPath | None = None,
    mesh_units: str | None = None,
    detections: CocoLike | None = None,
    min_score: float | None = None,
    color: bool = True,
    coco: bool | StrPath = False,
    effort: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Submission:
    """Poses for a data set's target images. Each image's time is all that follows reading it.

    In `localization` the targets file gives the objects and their counts; in `detection` every
    model is looked for. `detections` confine the search of the objects that they name.

    With `out`, the poses go to that CSV file, and after an interruption the same call goes on where
    it stopped. `coco` asks for boxes and masks too; if it is a path, they go there.
    """
    if task not in ("localization", "detection"):
        raise SixdofError(f"the task is {task!r}, expected localization or detection")
    check_outputs(Path(path) for path in (out, coco) if path and path is not True)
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
    estimator = _Unprepared(given, effort, seed, threads)
    notes += (
        folder.notes()
        if folder.info_path
        else ["No models_info.json: symmetries were found on the meshes."]
    )

    def jobs() -> Iterator[_Image]:
        for scene_id, scene_targets in wanted.items():
            scene = dataset.scene(scene_id)
            for im_id, counts in scene_targets.items():
                yield _Image(scene, scene_id, im_id, counts, hints.pop((scene_id, im_id), {}))

    def identity(image: _Image) -> tuple[str, object]:
        inputs = image.scene.frame_inputs(image.im_id, rgb=color), image.counts, image.hints
        return f"{image.scene_id}/{image.im_id}", inputs

    options = min_score, color, bool(coco)
    # Here the estimator has all threads, so that an image's time is that of a user's call.
    work = partial(_find, estimator, *options)
    run = partial(spread_jobs, work, threads=1, shared=[estimator])
    table, outlines, seconds = array("d"), [], 0.0
    with journal_for(Path(out) if out else None, given, effort, seed, options) as journal:
        results = journal.resumed(run, jobs(), identity, _Found)
        for _, found in counted(results, len(images), progress):
            table.extend(found.rows)
            outlines += found.coco
            seconds += found.seconds
        poses = Results(np.reshape(table, (-1, sum(COLUMNS.values()))))
        if out:
            write_results(out, poses)
        if coco and coco is not True:
            write_coco_results(coco, outlines)
    return Submission(poses, len(images), seconds / max(len(images), 1), outlines, notes)


@dataclass(frozen=True, eq=False)
class _Unprepared:
    """Each worker prepares the models itself, since their tables are thirty times their size."""

    models: Mapping[int, Model | Mesh]
    effort: float
    seed: int
    threads: int | None

    @cached_property
    def prepared(self) -> Estimator:
        return Estimator(self.models, effort=self.effort, seed=self.seed, threads=self.threads)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _ = self.prepared  # On arrival, and not in several threads at once.


class _Image(NamedTuple):
    scene: Scene
    scene_id: int
    im_id: int
    counts: dict[int, int] | None
    hints: dict[int, list[CocoResult]]


class _Found(NamedTuple):
    rows: list[float]
    """A table of results, flat."""
    coco: list[CocoResult]
    seconds: float


def _find(
    models: _Unprepared, min_score: float | None, color: bool, coco: bool, image: _Image
) -> _Found:
    scene, scene_id, im_id, counts, hints = image
    estimator, frame = models.prepared, scene.frame(im_id, rgb=color)
    start = time.perf_counter()
    with located(f"the detections of scene {scene_id}, image {im_id}"):
        masks = {
            i: region_of_detections(own, counts.get(i) if counts else None, frame.depth_mm.shape)
            for i, own in hints.items()
            if i in (counts or estimator.models)
        }
    with located(scene.depth_path(im_id)):
        found = estimator.estimate(
            frame.depth_mm, frame.camera, frame.rgb, count=counts, mask=masks, min_score=min_score
        )
    seconds = time.perf_counter() - start
    rows = Results.from_rows(
        [Estimate(scene_id, im_id, d.obj_id, d.score, d.pose, seconds) for d in found]
    )
    outlines = as_coco(found, scene_id, im_id, seconds) if coco else []
    return _Found(rows.table.ravel().tolist(), outlines, seconds)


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
