"""From results files to studies: the methods on one data set and task, scored and diagnosed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sixdof.analysis.bootstrap import Bootstrap, bootstrap
from sixdof.analysis.categories import HEADLINE_CM, HEADLINE_DEG, category_trial
from sixdof.analysis.causes import Diagnosis, diagnose
from sixdof.analysis.poses import Annotated, pose_trial
from sixdof.analysis.shapes import shape_trial, visible_fractions
from sixdof.analysis.trial import Trial
from sixdof.errors import SixdofError, warn
from sixdof.evaluate.classic import add_recall
from sixdof.evaluate.coco import CocoScorer
from sixdof.evaluate.detection import DetectionScorer
from sixdof.evaluate.industryshapes import ADD_NOTE, sets_for
from sixdof.evaluate.localization import Scorer
from sixdof.evaluate.nocs import score_nocs
from sixdof.evaluate.submissions import datasets_for
from sixdof.evaluate.tasks import BOP_TASKS
from sixdof.formats.coco import is_coco_file, read_coco_results
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import StrPath
from sixdof.formats.nocs_dataset import NocsDataset
from sixdof.formats.nocs_results import read_nocs_results
from sixdof.formats.results_csv import read_results
from sixdof.parallel import Progress

TASKS = (*BOP_TASKS, "nocs", "industryshapes")

_SHAPE_FIELDS: dict[Literal["bbox", "segm"], str] = {"bbox": "bbox", "segm": "has_mask"}
_NOCS_FIGURES = {
    f"{degrees:g}° {cm:g} cm": f"{degrees:g}deg{cm:g}cm"
    for degrees, cm in ((HEADLINE_DEG, HEADLINE_CM), (5, 2), (10, 2), (10, 5))
} | {f"IoU {k}": f"iou{k}" for k in (25, 50, 75)}
_NOCS_NOTE = (
    "These are the mAPs of the variant 'exact': true box IoU, and all detections counted. "
    "To compare with papers, take the variant 'nocs' from sixdof eval."
)


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    figures: dict[str, float | None]
    """By column name. The first is the trial's score."""
    seconds: float | None
    scores: dict[str, Any]
    """As `sixdof eval --json` prints them."""
    diagnosis: Diagnosis

    @property
    def trial(self) -> Trial:
        return self.diagnosis.trial


@dataclass(frozen=True, eq=False)
class Study:
    task: str
    label: str
    dataset: Dataset | None
    methods: list[Method]
    """The best first."""
    intervals: Bootstrap
    notes: list[str]

    @property
    def measure(self) -> str:
        """The name of the score."""
        return next(iter(self.methods[0].figures))


@dataclass(frozen=True, kw_only=True)
class Options:
    """As for `sixdof eval`."""

    split: str | None = None
    sensor: str | None = None
    models: StrPath | None = None
    targets: StrPath | None = None
    image_size: tuple[int, int] | None = None
    vsd_delta_mm: float | None = None
    modal: bool = False
    class_names: Sequence[str] | None = None
    symmetric: Sequence[str] | None = None
    threads: int | None = None
    progress: Progress | None = None


def studies(
    names: dict[Path, str], folders: Sequence[Path], task: str, options: Options
) -> Iterator[Study]:
    """One for each data set among the files; for IndustryShapes, for each set and kind of file."""
    if task not in TASKS:
        raise SixdofError(f"the task is {task!r}, expected one of {', '.join(TASKS)}")
    if task not in BOP_TASKS and len(folders) > 1:
        raise SixdofError(f"give one --dataset for the task {task}")
    if task == "nocs":
        yield _study(task, "", None, _categories(names, folders, options), options, [_NOCS_NOTE])
    elif not folders:
        raise SixdofError("no data set given; pass --dataset DIR")
    elif task == "industryshapes":
        yield from _industryshapes(names, folders[0], options)
    else:
        shared = {"sensor": options.sensor, "models": options.models}
        datasets = datasets_for(list(names), folders, options.split, **shared)
        for dataset in dict.fromkeys(datasets):
            own = {f: names[f] for f, its in zip(names, datasets, strict=True) if its is dataset}
            if task in ("bbox", "segm"):
                methods = _shapes(own, dataset, "bbox" if task == "bbox" else "segm", options)
            else:
                methods = _poses(own, dataset, task, options)
            yield _study(task, f"{dataset.name}/{dataset.split}", dataset, methods, options, [])


def _industryshapes(names: dict[Path, str], root: Path, options: Options) -> Iterator[Study]:
    for name, (dataset, files) in sets_for(list(names), root, options.models).items():
        label = f"IndustryShapes {name}"
        if own := {file: names[file] for file in files if not is_coco_file(file)}:
            methods = _poses(own, dataset, "localization", options, with_add=True)
            yield _study("localization", label, dataset, methods, options, [ADD_NOTE])
        entries = {file: read_coco_results(file) for file in files if is_coco_file(file)}
        for kind, field in _SHAPE_FIELDS.items():
            given = [f for f, rows in entries.items() if any(getattr(row, field) for row in rows)]
            if given:
                methods = _shapes({f: names[f] for f in given}, dataset, kind, options)
                yield _study(kind, label, dataset, methods, options, [])


def _study(
    task: str,
    label: str,
    dataset: Dataset | None,
    methods: Iterator[Method],
    options: Options,
    notes: list[str],
) -> Study:
    ranked = sorted(methods, key=lambda method: -method.trial.score())
    if len({one.name for one in ranked}) < len(ranked):
        raise SixdofError(f"two files for {label or task} have one name; give each its own")
    said = [text for one in ranked for text in one.scores["notes"] + one.scores["warnings"]]
    intervals = bootstrap([method.trial for method in ranked], options.threads)
    return Study(task, label, dataset, ranked, intervals, list(dict.fromkeys(notes + said)))


def _method(name: str, task: str, scores: Any, trial: Trial, **more: float) -> Method:
    official = scores.official()
    figures = {
        label: official[key] if official[key] >= 0 else None
        for label, key in BOP_TASKS[task][1].items()
        if key in official
    }
    if task == "localization" and "AR" not in figures:
        figures = {"AR without VSD": trial.score()} | figures
    seconds = scores.time_per_image if scores.time_per_image >= 0 else None
    return Method(name, figures | more, seconds, scores.as_dict(), diagnose(trial))


def _poses(
    names: dict[Path, str], dataset: Dataset, task: str, o: Options, *, with_add: bool = False
) -> Iterator[Method]:
    if flat := next(filter(is_coco_file, names), None):
        raise SixdofError(f"{flat}: poses come as CSV; for 2D results, pass --task bbox or segm")
    shared: dict[str, Any] = {"targets": o.targets, "image_size": o.image_size}
    shared |= {"threads": o.threads, "progress": o.progress}
    cache: dict[str, Any] = {"depth_cache_mb": 0} if len(names) == 1 else {}
    scorer = (
        Scorer(dataset, vsd_delta_mm=o.vsd_delta_mm, **shared, **cache)
        if task == "localization"
        else DetectionScorer(dataset, **shared)
    )
    annotated = None
    for file, name in names.items():
        results = read_results(file)
        scores, matches = scorer.examine(results)
        annotated = annotated or Annotated(dataset, matches.compared.truth)
        more = {"ADD 0.1d": add_recall(matches.compared)} if with_add else {}
        yield _method(name, task, scores, pose_trial(annotated, results, matches), **more)


def _shapes(
    names: dict[Path, str], dataset: Dataset, kind: Literal["bbox", "segm"], o: Options
) -> Iterator[Method]:
    modal = o.modal and kind == "bbox"
    scorer = CocoScorer(
        dataset, targets=o.targets, modal=modal, threads=o.threads, progress=o.progress
    )
    visible = None
    for file, name in names.items():
        scores, matches = scorer.examine(file, kind)
        visible = visible_fractions(dataset, matches, o.threads) if visible is None else visible
        yield _method(name, kind, scores, shape_trial(matches, visible, masks=kind == "segm"))


def _categories(names: dict[Path, str], folders: Sequence[Path], o: Options) -> Iterator[Method]:
    first, dataset = None, NocsDataset(folders[0], o.split) if folders else None
    for file, name in names.items():
        data = read_nocs_results(file, o.class_names)
        scores = score_nocs(data, symmetric=o.symmetric, threads=o.threads)
        trial = category_trial(data, scores, dataset)
        if dataset and not any(trial.frames):
            warn(f"{file}: no file is named for a frame of {dataset.split}, so none is shown")
        first = first or trial
        same = len(trial.images) == len(first.images) and np.array_equal(trial.truth, first.truth)
        if not (same and np.allclose(trial.true_boxes.RTs, first.true_boxes.RTs, atol=1e-3)):
            raise SixdofError(
                f"{file}: its images or their ground truth differ from those of "
                f"{next(iter(names))}; give each method's results for the same images, in one order"
            )
        figures = {label: scores.ap["exact"][key]["mean"] for label, key in _NOCS_FIGURES.items()}
        yield Method(name, figures, None, scores.as_dict(), diagnose(trial))
