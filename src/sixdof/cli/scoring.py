"""What `sixdof eval` does for each task: score the files, write what was asked for, and print."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from sixdof.cli import score_tables
from sixdof.cli.console import print_json, print_table, progress_bar
from sixdof.cli.score_tables import Breakdown
from sixdof.errors import SixdofError
from sixdof.evaluate.submissions import datasets_for
from sixdof.evaluate.tasks import BOP_TASKS
from sixdof.formats.coco import is_coco_file
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import check_outputs
from sixdof.formats.json_files import write_json
from sixdof.formats.results_csv import read_results, result_name
from sixdof.formats.tables import write_table
from sixdof.parallel import Progress


@dataclass(frozen=True)
class Job:
    files: list[Path]
    folders: list[Path]
    split: str | None
    sensor: str | None
    models: Path | None
    targets: Path | None
    targets_filename: str | None
    by: list[Breakdown]
    classic: bool
    recall_at: list[tuple[float, float]]
    symmetric: list[str] | None
    classes: list[str]
    dense: bool
    modal: bool
    errors: Path | None
    eval_path: Path | None
    vsd_delta: float | None
    image_size: tuple[int, int] | None
    threads: int | None
    as_json: bool


def run(task: str, job: Job) -> None:
    if job.errors and len(job.files) > 1:
        raise SixdofError("--errors takes the table of one results file; give only one")
    check_outputs([job.errors], [*job.files, job.targets])
    if task == "nocs":
        _run_nocs(job)
    elif task == "industryshapes":
        _run_industryshapes(job)
    else:
        _run_bop(task, job)


def _run_bop(task: str, job: Job) -> None:
    file_name, headline = BOP_TASKS[task]
    file_name += "_modal" * (job.modal and task == "bbox") + ".json"
    outputs = (
        [job.eval_path / result_name(file) / file_name for file in job.files]
        if job.eval_path
        else []
    )
    check_outputs(outputs)
    datasets = datasets_for(job.files, job.folders, job.split, sensor=job.sensor, models=job.models)
    scored: dict[int, tuple[Any, Any]] = {}
    with progress_bar("Scoring") as progress:
        for dataset in dict.fromkeys(datasets):
            scorer = _scorer(task, dataset, job, progress)
            for k in (k for k, own in enumerate(datasets) if own is dataset):
                scored[k] = _score_file(task, scorer, job.files[k], job)
    scores, classics = zip(*(scored[k] for k in range(len(job.files))), strict=True)
    for one, path in zip(scores, outputs, strict=False):
        write_json(path, one.official())

    each = [
        one.as_dict() | ({"classic": classic.as_dict()} if classic else {}) | {"file": str(file)}
        for one, classic, file in zip(scores, classics, job.files, strict=True)
    ]
    mean = None
    if len({dataset.root for dataset in datasets}) == len(each) > 1:
        keys = dict.fromkeys([*headline.values(), *scores[0].official()])
        mean = {key: _mean([one[key] for one in each]) for key in keys}
    if job.as_json:
        print_json(each[0] if len(each) == 1 else {"results": each, "mean": mean})
        return
    for one, classic, file in zip(scores, classics, job.files, strict=True):
        score_tables.PRINTERS[task](str(file), one, job.by)
        if classic:
            score_tables.print_classic(classic)
        typer.echo(nl=len(each) > 1)
    if len(each) > 1:
        rows = [
            *zip((file.name for file in job.files), each, strict=True),
            ("Mean over data sets", mean),
        ]
        cells = [[label, *map(row.get, headline.values())] for label, row in rows if row]
        print_table(["Results", *headline], cells, total=bool(mean))


def _mean(values: list[float | None]) -> float | None:
    """None if any data set lacks the figure, which BOP's files mark by -1."""
    known = [value for value in values if value is not None and value >= 0]
    return sum(known) / len(known) if len(known) == len(values) else None


def _scorer(task: str, dataset: Dataset, job: Job, progress: Progress) -> Any:
    targets = (
        dataset.root.absolute() / job.targets_filename if job.targets_filename else job.targets
    )
    shared: dict[str, Any] = {"targets": targets, "threads": job.threads, "progress": progress}
    if task == "localization":
        from sixdof.evaluate.localization import Scorer

        if len(job.files) == 1:
            shared["depth_cache_mb"] = 0
        return Scorer(dataset, vsd_delta_mm=job.vsd_delta, image_size=job.image_size, **shared)
    if task == "detection":
        from sixdof.evaluate.detection import DetectionScorer

        return DetectionScorer(dataset, image_size=job.image_size, **shared)
    from sixdof.evaluate.coco import CocoScorer

    return CocoScorer(dataset, modal=job.modal and task == "bbox", **shared)


def _score_file(task: str, scorer: Any, file: Path, job: Job) -> tuple[Any, Any]:
    """The task's scores, and the classic metrics if they were asked for."""
    if task in ("bbox", "segm"):
        return scorer.score(file, task), None
    try:
        results = read_results(file)
    except SixdofError as error:
        raise SixdofError(
            f"{error}{is_coco_file(file) * '; for 2D results, pass --task bbox or segm'}"
        ) from None
    if not all(word.isdecimal() for word in job.symmetric or ()):
        raise SixdofError("--symmetric takes object ids, like 10,11")
    symmetric = None if job.symmetric is None else map(int, job.symmetric)
    scores = scorer.score(results)
    classic = job.classic and scorer.classic(results, recall_at=job.recall_at, symmetric=symmetric)
    if job.errors:
        write_table(job.errors, scorer.errors(results))
    return scores, classic


def _run_nocs(job: Job) -> None:
    from sixdof.evaluate.nocs import score_nocs

    scores = score_nocs(
        job.files,
        class_names=job.classes,
        symmetric=job.symmetric,
        dense=job.dense,
        recall_at=job.recall_at,
        threads=job.threads,
    )
    if job.errors:
        write_table(job.errors, scores.pairs)
    if job.as_json:
        print_json(scores.as_dict())
    else:
        score_tables.print_nocs(scores, [f"{a:g}deg{mm / 10:g}cm" for a, mm in job.recall_at])


def _run_industryshapes(job: Job) -> None:
    from sixdof.evaluate.industryshapes import score_industryshapes

    if len(job.folders) > 1:
        raise SixdofError("give one --dataset: the folder that holds IndustryShapes' sets")
    with progress_bar("Scoring") as progress:
        rows = score_industryshapes(
            job.files, job.folders[0], models=job.models, threads=job.threads, progress=progress
        )
    if job.as_json:
        print_json({name: row.as_dict() for name, row in rows.items()})
    else:
        score_tables.print_industryshapes(rows)
