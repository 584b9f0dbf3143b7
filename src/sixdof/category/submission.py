"""Running the category predictor over a data set."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sixdof.arrays import Bools
from sixdof.category.predictor import CategoryPredictor, ObjectBox
from sixdof.category.storage import SHIPPED
from sixdof.datasets.nocs_maps import Box, true_boxes
from sixdof.errors import SixdofError, located
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import StrPath
from sixdof.formats.journal import journal_for
from sixdof.formats.json_files import write_json
from sixdof.formats.layout import listing
from sixdof.formats.nocs_dataset import NocsDataset, NocsFrame, is_nocs_dataset
from sixdof.formats.pickles import read_pickled_dicts
from sixdof.formats.scene import Scene
from sixdof.parallel import Progress, counted, spread_jobs

_DETECTION_KEYS = ("class_ids", "scores", "masks")


def predict_dataset(
    root: StrPath,
    model: StrPath | None = None,
    *,
    out: StrPath | None = None,
    split: str | None = None,
    true_masks: bool = False,
    detections: StrPath | None = None,
    solver: str | None = None,
    min_score: float | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Boxes for each frame of a NOCS or BOP data set, as the content of a NOCS results file.

    Objects are found on the table, unless a NOCS data set's `true_masks` and categories are asked
    for, or a folder of Mask R-CNN `detections` is given. NOCS frames carry their ground truth,
    so that `score_nocs` can score them. With `out`, that JSON file is written, and after an
    interruption the same call goes on where it stopped.
    """
    predictor = CategoryPredictor(model, solver=solver, threads=1)
    if true_masks and detections:
        raise SixdofError("choose the true masks or the detections, not both")
    if is_nocs_dataset(root):
        frames = _nocs_frames(
            NocsDataset(root, split), predictor, true_masks, detections, min_score
        )
    elif true_masks or detections:
        raise SixdofError(f"{root}: masks with categories need a data set in NOCS's layout")
    else:
        frames = _bop_frames(Dataset(root, split), predictor, min_score)
    settings = Path(model or SHIPPED), solver, true_masks, min_score, frames.names, frames.inputs
    with journal_for(Path(out) if out else None, *settings) as journal:
        shared = [frames.predict, predictor]
        run = partial(spread_jobs, frames.predict, threads=threads, shared=shared)
        found = journal.resumed(run, frames.jobs, frames.identity, dict[str, Any])
        images = [image for _, image in counted(found, frames.total, progress)]
        results = {"class_names": ["BG", *frames.names], "images": images}
        if out:
            write_json(out, results, indent=-1)
    return results


class _Frames(NamedTuple):
    names: list[str]
    total: int
    jobs: Iterable[Any]
    predict: Callable[[Any], dict[str, Any]]
    identity: Callable[[Any], tuple[str, object]]
    inputs: object
    """What all frames depend on."""


def _nocs_frames(
    dataset: NocsDataset,
    predictor: CategoryPredictor,
    true_masks: bool,
    detections: StrPath | None,
    min_score: float | None,
) -> _Frames:
    names = [name.lower() for name in dataset.categories]
    own_names = [name.lower() for name in predictor.categories]
    names += [name for name in own_names if name not in names]
    files = (
        {
            tuple(name.removesuffix(".pkl").split("_")[-2:]): path
            for name, path in listing(Path(detections)).items()
        }
        if detections
        else {}
    )

    def image(index: int) -> dict[str, Any]:
        frame, masks, class_ids, scores = dataset[index], None, [], None
        if true_masks:
            masks = [one.mask for one in frame.instances]
            class_ids = [one.class_id for one in frame.instances]
        elif detections:
            masks, class_ids, scores = _detections(frame, files, Path(detections))
        known = [k for k, class_id in enumerate(class_ids) if names[class_id - 1] in own_names]
        masks = masks and [masks[k] for k in known]
        wanted = None if masks is None else [names[class_ids[k] - 1] for k in known]
        rgb = frame.rgb if predictor.needs_color else None
        depth, camera = frame.depth_mm, frame.camera
        with located(frame.stem):
            found = predictor.predict(depth, camera, masks, wanted, rgb=rgb, min_score=min_score)
        entry = {
            "image_path": frame.stem.relative_to(dataset.root).as_posix(),
            **_predictions(found, names),
        }
        if frame.is_labelled:
            truth = true_boxes(frame)
            entry |= _columns(
                "gt", [one.box for one in truth], [one.instance.class_id for one in truth]
            )
            entry["gt_handle_visibility"] = [int(one.handle_visible) for one in truth]
        if scores is not None:  # Papers rank by the detector's scores.
            entry["pred_scores"] = [scores[known[one.index]] for one in found]
        return entry

    def identity(index: int) -> tuple[str, object]:
        return dataset[index].stem.relative_to(dataset.root).as_posix(), dataset[index].files()

    sizes = sorted(dataset.find("obj_models", dataset.split).rglob("*.txt"))
    inputs = dataset.camera, dataset.depth_scale, sizes, list(files.values())
    return _Frames(names, len(dataset), range(len(dataset)), image, identity, inputs)


def _bop_frames(dataset: Dataset, predictor: CategoryPredictor, min_score: float | None) -> _Frames:
    names, rgb = [name.lower() for name in predictor.categories], predictor.needs_color

    def jobs() -> Iterator[tuple[Scene, int, int]]:
        for scene_id in dataset.scene_ids:
            scene = dataset.scene(scene_id)
            yield from ((scene, scene_id, im_id) for im_id in scene.im_ids)

    def image(job: tuple[Scene, int, int]) -> dict[str, Any]:
        scene, scene_id, im_id = job
        frame = scene.frame(im_id, rgb=rgb)
        with located(scene.depth_path(im_id)):
            found = predictor.predict(
                frame.depth_mm, frame.camera, rgb=frame.rgb, min_score=min_score
            )
        return {"scene_id": scene_id, "im_id": im_id, **_predictions(found, names)}

    def identity(job: tuple[Scene, int, int]) -> tuple[str, object]:
        return str(job[1:]), job[0].frame_inputs(job[2], rgb=rgb)

    return _Frames(predictor.categories, sum(1 for _ in jobs()), jobs(), image, identity, None)


def _detections(
    frame: NocsFrame, files: dict[tuple[str, ...], Path], folder: Path
) -> tuple[list[Bools], list[int], list[float]]:
    scene, name = frame.stem.parent.name, frame.stem.name
    if not (path := files.get((scene.lower().rpartition("_")[2], name.lower()))):
        raise SixdofError(f"{folder}: no file named like results_test_{scene}_{name}.pkl")
    (found,) = read_pickled_dicts(path, _DETECTION_KEYS)[:1] or [{}]
    class_ids, scores, masks = (np.asarray(found.get(key)) for key in _DETECTION_KEYS)
    if class_ids.shape == (0,):
        return [], [], []
    known = np.isin(class_ids, np.arange(len(frame.dataset.categories)) + 1).all()
    if (
        not known
        or scores.shape != class_ids.shape
        or masks.shape != (*frame.depth_mm.shape, len(scores))
    ):
        raise SixdofError(
            f"{path}: expected class_ids (from 1) and scores of N, and masks of (height, width, N)"
        )
    return list(np.moveaxis(masks, 2, 0)), class_ids.astype(int).tolist(), scores.tolist()


def _predictions(found: list[ObjectBox], names: list[str]) -> dict[str, Any]:
    class_ids = [names.index(one.category.lower()) + 1 for one in found]
    columns = _columns("pred", [one.box for one in found], class_ids)
    return columns | {"pred_scores": [one.score for one in found]}


def _columns(side: str, boxes: list[Box], class_ids: list[int]) -> dict[str, Any]:
    stored = [box.as_nocs() for box in boxes]
    return {
        f"{side}_class_ids": class_ids,
        f"{side}_RTs": [RT.tolist() for RT, _ in stored],
        f"{side}_scales": [scales.tolist() for _, scales in stored],
    }
