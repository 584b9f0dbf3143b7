"""The options of `sixdof eval`, the official evaluators' among them."""

import os
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from sixdof.cli.console import (
    ImageSize,
    JsonFlag,
    Models,
    Scheduler,
    Sensor,
    Split,
    parse_size,
    refuse_options,
    words,
)
from sixdof.cli.score_tables import Breakdown
from sixdof.cluster.connect import on_cluster
from sixdof.errors import SixdofError
from sixdof.geometry.units import millimetres_per


class Task(StrEnum):
    LOCALIZATION = "localization"
    DETECTION = "detection"
    BBOX = "bbox"
    SEGM = "segm"
    NOCS = "nocs"
    INDUSTRYSHAPES = "industryshapes"


class BoxType(StrEnum):
    AMODAL = "amodal"
    MODAL = "modal"


_BOP = {"dataset", "split", "sensor", "models", "targets", "eval_path", "scheduler"}
OPTIONS_OF = {
    Task.LOCALIZATION: _BOP
    | {"by", "errors", "image_size", "vsd_delta", "classic", "recall_at", "symmetric"},
    Task.DETECTION: _BOP | {"by", "errors", "image_size"},
    Task.BBOX: _BOP | {"bbox_type"},
    Task.SEGM: _BOP | {"bbox_type"},
    Task.NOCS: {"errors", "recall_at", "symmetric", "classes", "dense"},
    Task.INDUSTRYSHAPES: {"dataset", "models", "scheduler"},
}


def _official(name: str) -> Any:
    return typer.Option(name, hidden=True)


def evaluate(
    context: typer.Context,
    results: Annotated[
        list[Path] | None, typer.Argument(help="BOP's CSV or COCO files, or NOCS results.")
    ] = None,
    dataset: Annotated[
        list[Path] | None,
        typer.Option(help="A data set, or a folder of them. May be repeated. Default: $BOP_PATH."),
    ] = None,
    task: Annotated[Task, typer.Option(case_sensitive=False)] = Task.LOCALIZATION,
    split: Split = None,
    sensor: Sensor = None,
    models: Models = None,
    targets: Annotated[Path | None, typer.Option(help="Another targets file.")] = None,
    by: Annotated[
        list[Breakdown] | None,
        typer.Option(help="Tables to show. Default: object. May be repeated."),
    ] = None,
    classic: Annotated[
        bool, typer.Option("--classic", help="Also ADD(-S), AUC, projection, n deg m cm and BOP18.")
    ] = False,
    recall_at: Annotated[
        list[str] | None,
        typer.Option(metavar="5deg,2cm", help="Limits of your own. May be repeated."),
    ] = None,
    symmetric: Annotated[
        str | None, typer.Option(help="Object ids for ADD(-S), or NOCS classes round about y.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(help="NOCS: the names of classes 1, 2, ...")
    ] = None,
    dense: Annotated[
        bool, typer.Option("--dense", help="NOCS: the grid that papers plot.")
    ] = False,
    bbox_type: Annotated[
        BoxType | None, typer.Option("--bbox-type", "--bbox_type", help="Default: amodal.")
    ] = None,
    errors: Annotated[
        Path | None, typer.Option(help="Write errors and matches to this CSV.")
    ] = None,
    eval_path: Annotated[
        Path | None,
        typer.Option("--eval-path", "--eval_path", help="Write BOP's NAME/scores_*.json here."),
    ] = None,
    vsd_delta: Annotated[
        float | None, typer.Option(help="VSD's visibility tolerance in mm. Default: 15; ITODD 5.")
    ] = None,
    image_size: ImageSize = None,
    threads: Annotated[
        int | None,
        typer.Option(
            "--threads",
            "--num_workers",
            "--num_worker",
            min=1,
            envvar="BOP_NUM_WORKERS",
            help="Default: one for each core.",
        ),
    ] = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
    result_filenames: Annotated[str | None, _official("--result_filenames")] = None,
    results_path: Annotated[Path | None, _official("--results_path")] = None,
    targets_filename: Annotated[str | None, _official("--targets_filename")] = None,
    ann_type: Annotated[Task | None, _official("--ann_type")] = None,
    # These choose among the official tools' back ends and temporary files. There are none here.
    renderer_type: Annotated[str | None, _official("--renderer_type")] = None,
    device: Annotated[str | None, _official("--device")] = None,
    use_gpu: Annotated[bool, _official("--use_gpu")] = False,
    cleanup_eval: Annotated[bool, _official("--cleanup_eval")] = False,
) -> None:
    """Score results as BOP, IndustryShapes and NOCS do.

    The official evaluators' flags work too, also under their scripts' names: sixdof
    eval_bop19_pose, eval_bop24_pose and eval_bop22_coco.
    """
    from sixdof.cli.scoring import Job, run

    task, files = ann_type or task, list(results or [])
    foreign = set().union(*OPTIONS_OF.values()) - OPTIONS_OF[task]
    refuse_options(context.params, foreign, f"for the task {task}")
    if result_filenames:
        folder = results_path or Path(os.environ.get("BOP_RESULTS_PATH", ""))
        files += [folder / name for name in words(result_filenames)]
        eval_path = eval_path or _from_environment("BOP_EVAL_PATH")
    if not files:
        raise SixdofError("no results given; name at least one file")
    folders = dataset or list(filter(None, [_from_environment("BOP_PATH")]))
    if not folders and task is not Task.NOCS:
        raise SixdofError(
            "no data set given; pass --dataset DIR or set BOP_PATH, or for NOCS results --task nocs"
        )
    job = Job(
        files,
        folders,
        split=split,
        sensor=sensor,
        models=models,
        targets=targets,
        targets_filename=targets_filename,
        by=by or [Breakdown.OBJECT],
        classic=classic or bool(recall_at) or symmetric is not None,
        recall_at=[_parse_limits(text) for text in recall_at or ()],
        symmetric=None if symmetric is None else words(symmetric),
        classes=words(classes or ""),
        dense=dense,
        modal=bbox_type is BoxType.MODAL,
        errors=errors,
        eval_path=eval_path,
        vsd_delta=vsd_delta,
        image_size=parse_size(image_size),
        threads=threads,
        as_json=as_json,
    )
    with on_cluster(scheduler):
        run(task.value, job)


def _from_environment(name: str) -> Path | None:
    return Path(os.environ[name]) if os.environ.get(name) else None


def _parse_limits(text: str) -> tuple[float, float]:
    """Degrees and millimetres, from text like `5deg,2cm` in either order."""
    limit = r"(\d*\.?\d+) *(deg|°|mm|cm|in|m)"
    if match := re.fullmatch(rf" *{limit}[ ,]*{limit} *", text.lower()):
        length, angle = sorted(
            [match.group(1, 2), match.group(3, 4)], key=lambda p: p[1] in ("deg", "°")
        )
        if angle[1] in ("deg", "°") and length[1] not in ("deg", "°"):
            return float(angle[0]), float(length[0]) * millimetres_per(length[1])
    raise SixdofError(f"--recall-at is {text!r}, expected an angle and a length like 5deg,2cm")
