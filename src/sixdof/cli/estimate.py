"""`sixdof estimate` and `sixdof prepare`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sixdof.cli.console import (
    CameraFile,
    DepthFile,
    DepthScale,
    DepthUnits,
    JsonFlag,
    MeshUnits,
    Models,
    RgbFile,
    Scheduler,
    Sensor,
    Split,
    Threads,
    flag,
    print_json,
    print_notes,
    progress_bar,
    refuse_options,
    say,
)
from sixdof.cluster.connect import on_cluster
from sixdof.errors import SixdofError

if TYPE_CHECKING:
    from sixdof.formats.dataset import Dataset

_FOR_FRAME = (
    "meshes",
    "depth",
    "camera",
    "rgb",
    "mask",
    "box",
    "count",
    "start",
    "overlay",
    "depth_units",
    "depth_scale",
)
_FOR_DATASET = ("task", "split", "sensor", "targets", "models", "detections", "scheduler")


class Task(StrEnum):
    LOCALIZATION = "localization"
    DETECTION = "detection"


def estimate(
    context: typer.Context,
    meshes: Annotated[
        list[Path] | None, typer.Argument(help="PLY, OBJ, STL, GLB, STEP, or a prepared .npz.")
    ] = None,
    depth: DepthFile = None,
    camera: CameraFile = None,
    rgb: RgbFile = None,
    mask: Annotated[Path | None, typer.Option(help="Search only where this is not black.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Search only here.")] = None,
    count: Annotated[
        int | None, typer.Option(min=1, help="Instances of each mesh. Default: all that are found.")
    ] = None,
    start: Annotated[Path | None, typer.Option(help="Refine this 4x4 pose (text, mm).")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Draw the poses into this picture.")] = None,
    depth_units: DepthUnits = None,
    depth_scale: DepthScale = None,
    mesh_units: MeshUnits = None,
    dataset: Annotated[Path | None, typer.Option(help="A whole BOP data set instead.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the poses to this BOP CSV file.")] = None,
    task: Annotated[
        Task | None, typer.Option(help="Counts from the targets file (the default), or unknown.")
    ] = None,
    split: Split = None,
    sensor: Sensor = None,
    targets: Annotated[Path | None, typer.Option(help="Another targets file.")] = None,
    models: Models = None,
    detections: Annotated[
        Path | None, typer.Option(help="Search only in these 2D detections (BOP's COCO format).")
    ] = None,
    coco: Annotated[
        Path | None, typer.Option(help="Write boxes and masks to this JSON file.")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="Default: 0.5, or 0 where counts are given.")
    ] = None,
    color: Annotated[
        bool, typer.Option(help="Compare the mesh's colours with the image's.")
    ] = True,
    effort: Annotated[float, typer.Option(help="Lower is faster; higher finds more.")] = 1.0,
    seed: Annotated[int, typer.Option(help="For the random sampling.")] = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the poses of known meshes in a frame or a data set."""
    from sixdof.formats.files import check_outputs

    _check_mode(context.params, whole_dataset=dataset is not None)
    inputs = [*(meshes or []), depth, camera, rgb, mask, start, targets, detections]
    check_outputs([out, coco, overlay], inputs)
    tuning: dict[str, Any] = {
        "mesh_units": mesh_units,
        "effort": effort,
        "seed": seed,
        "threads": threads,
    }
    if dataset and out:
        from sixdof.formats.dataset import Dataset

        options: dict[str, Any] = {
            "targets": targets,
            "detections": detections,
            "min_score": min_score,
            "color": color,
        }
        options |= tuning | {"task": (task or Task.LOCALIZATION).value}
        opened = Dataset(dataset, split, sensor=sensor, models=models)
        with on_cluster(scheduler):
            _estimate_dataset(opened, out, coco, options, as_json)
    elif meshes and depth and camera:
        from sixdof.cli.frame import FrameFiles, FrameQuery, estimate_frame

        estimate_frame(
            FrameFiles(meshes, depth, camera, rgb, mask, start, overlay, out, coco),
            FrameQuery(count, box, min_score, color, depth_units or "mm", depth_scale),
            tuning,
            as_json,
        )


def _estimate_dataset(
    dataset: "Dataset", out: Path, coco: Path | None, options: dict[str, Any], as_json: bool
) -> None:
    from sixdof.estimate.submission import estimate_dataset

    with progress_bar("Estimating") as progress:
        done = estimate_dataset(dataset, out=out, coco=coco or False, progress=progress, **options)
    poses, images, seconds = len(done.results), done.images, done.time_per_image
    if as_json:
        totals = {"images": images, "estimates": poses, "time_per_image": seconds}
        print_json({"out": str(out), **totals, "notes": done.notes})
        return
    typer.echo(f"{out}: {poses} poses in {images} images, {seconds:.3f} s per image")
    print_notes(done.notes)


def prepare(
    mesh: Annotated[Path, typer.Argument(help="PLY, OBJ, STL, GLB or STEP.")],
    out: Annotated[Path, typer.Option(help="The prepared model, a .npz file.")],
    mesh_units: MeshUnits = None,
    as_json: JsonFlag = False,
) -> None:
    """Prepare a mesh for the search once, and save the result."""
    from sixdof.estimate.part import prepare_model
    from sixdof.estimate.storage import save_prepared
    from sixdof.formats.archives import check_archive_name
    from sixdof.formats.models import check_size, read_labelled

    check_archive_name(out, "prepared model")
    part = prepare_model(read_labelled(mesh, mesh_units))
    check_size(mesh, part.diameter_mm)
    save_prepared(out, part)
    size = part.diameter_mm
    say(as_json, f"{out}: {size:.1f} mm across", out=str(out), diameter_mm=size)


def _check_mode(given: dict[str, Any], *, whole_dataset: bool) -> None:
    if whole_dataset:
        refuse_options(given, _FOR_FRAME, "with --dataset")
    refuse_options(given, () if whole_dataset else _FOR_DATASET, "without --dataset")
    if given["start"]:
        refuse_options(given, ("mask", "box", "count", "min_score"), "with --start")
    for name in ["out"] if whole_dataset else ["meshes", "depth", "camera"]:
        if not given[name]:
            raise SixdofError(
                f"{flag(name)} is missing; "
                "give MESH --depth F --camera F, or --dataset DIR --out F.csv"
            )
