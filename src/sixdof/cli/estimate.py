"""`sixdof estimate` and `sixdof prepare`."""

import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sixdof.cli.console import JsonFlag, Split, Threads, print_json, print_table, progress_bar
from sixdof.errors import SixdofError, located

if TYPE_CHECKING:
    from sixdof.estimate.detection import Detection

MeshUnits = Annotated[str | None, typer.Option(help="mm, cm, in or m. Default: mm; m for GLB.")]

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
_FOR_DATASET = ("task", "split", "targets", "models", "detections")


class Task(StrEnum):
    LOCALIZATION = "localization"
    DETECTION = "detection"


def estimate(
    context: typer.Context,
    meshes: Annotated[
        list[Path] | None, typer.Argument(help="PLY, OBJ, STL, GLB, STEP, or a prepared .npz.")
    ] = None,
    depth: Annotated[Path | None, typer.Option(help="One frame: 16-bit PNG, TIFF or .npy.")] = None,
    camera: Annotated[
        Path | None, typer.Option(help="BOP's camera.json, a scene_camera.json entry, or 3x3 text.")
    ] = None,
    rgb: Annotated[Path | None, typer.Option(help="A colour image aligned to the depth.")] = None,
    mask: Annotated[Path | None, typer.Option(help="Search only where this is not black.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Search only here.")] = None,
    count: Annotated[
        int | None, typer.Option(min=1, help="Instances of each mesh. Default: all that are found.")
    ] = None,
    start: Annotated[Path | None, typer.Option(help="Refine this 4x4 pose (text, mm).")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Draw the poses into this picture.")] = None,
    depth_units: Annotated[str | None, typer.Option(help="mm, cm, in or m. Default: mm.")] = None,
    depth_scale: Annotated[
        float | None, typer.Option(help="Depth units per pixel value. Default: the camera file's.")
    ] = None,
    mesh_units: MeshUnits = None,
    dataset: Annotated[Path | None, typer.Option(help="A whole BOP data set instead.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the poses to this BOP CSV file.")] = None,
    task: Annotated[
        Task | None, typer.Option(help="Counts from the targets file (the default), or unknown.")
    ] = None,
    split: Split = None,
    targets: Annotated[Path | None, typer.Option(help="Another targets file.")] = None,
    models: Annotated[
        Path | None, typer.Option(help="Another folder of obj_NNNNNN meshes.")
    ] = None,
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
    as_json: JsonFlag = False,
) -> None:
    """Find the poses of known meshes in one frame, or in a whole data set."""
    from sixdof.formats.coco import write_coco_results
    from sixdof.formats.files import check_writable
    from sixdof.formats.images import check_image_name, write_image
    from sixdof.formats.results_csv import write_results

    _check_mode(context.params, whole_dataset=dataset is not None)
    outputs = [path for path in (out, coco, overlay) if path]
    _refuse_overwriting(
        outputs, [*(meshes or []), depth, camera, rgb, mask, start, targets, detections]
    )
    for path in outputs:
        check_writable(path)
    if overlay:
        check_image_name(overlay)
    tuning: dict[str, Any] = {
        "mesh_units": mesh_units,
        "effort": effort,
        "seed": seed,
        "threads": threads,
    }

    if dataset and out:
        from sixdof.estimate.submission import estimate_dataset
        from sixdof.formats.dataset import Dataset

        with progress_bar("Estimating") as progress:
            done = estimate_dataset(
                Dataset(dataset, split),
                task="detection" if task is Task.DETECTION else "localization",
                targets=targets,
                models=models,
                detections=detections,
                min_score=min_score,
                color=color,
                coco=coco is not None,
                progress=progress,
                **tuning,
            )
        write_results(out, done.results)
        if coco:
            write_coco_results(coco, done.coco)
        if as_json:
            totals = {
                "images": done.images,
                "estimates": len(done.results),
                "time_per_image": done.time_per_image,
            }
            print_json({"out": str(out), **totals, "notes": done.notes})
            return
        typer.echo(
            f"{out}: {len(done.results)} poses in {done.images} images, {done.time_per_image:.3f} s per image"
        )
        for note in done.notes:
            typer.echo(f"Note: {note}")
        return

    from sixdof.estimate.estimator import Estimator
    from sixdof.estimate.submission import as_coco
    from sixdof.formats.camera_file import read_camera, read_pose
    from sixdof.formats.images import read_depth, read_mask, read_rgb
    from sixdof.formats.results import Estimate
    from sixdof.formats.scene import Frame

    assert meshes and depth and camera
    lens = read_camera(camera, depth)
    values = read_depth(depth, lens.depth_scale if depth_scale is None else depth_scale)
    picture = read_rgb(rgb) if rgb else None
    region, pose = read_mask(mask) if mask else None, read_pose(start) if start else None
    paths = _by_id(meshes)
    estimator = Estimator(paths, **tuning)
    colors, units = picture if color else None, depth_units or "mm"
    began = time.perf_counter()
    with located(depth):
        if pose is not None:
            found = [estimator.refine(values, lens.camera, pose, colors, depth_units=units)]
        else:
            found = estimator.estimate(
                values,
                lens.camera,
                colors,
                count=count,
                mask=region,
                box=_parse_box(box),
                min_score=min_score,
                depth_units=units,
            )
    seconds = time.perf_counter() - began

    if overlay:
        from sixdof.geometry.camera import camera_for
        from sixdof.report.overlay import draw_overlay

        frame = Frame(camera_for(lens.camera, values), values, picture)
        labels = [f"{paths[d.obj_id].stem} {d.score:.2f}" for d in found]
        with located(rgb or depth):
            drawn = draw_overlay(frame, [d.mesh for d in found], [d.pose for d in found], labels)
        write_image(overlay, drawn)
    if out:
        write_results(out, [Estimate(0, 0, d.obj_id, d.score, d.pose, seconds) for d in found])
    if coco:
        write_coco_results(coco, as_coco(found, 0, 0, seconds))
    _print_poses(found, paths, seconds, as_json)


def prepare(
    mesh: Annotated[Path, typer.Argument(help="PLY, OBJ, STL, GLB or STEP.")],
    out: Annotated[Path, typer.Option(help="The prepared model, a .npz file.")],
    mesh_units: MeshUnits = None,
) -> None:
    """Prepare a mesh for the search once, and save the result."""
    from sixdof.estimate.part import prepare_model
    from sixdof.estimate.storage import SUFFIX, save_prepared
    from sixdof.formats.models import read_model

    if out.suffix.lower() != SUFFIX:
        raise SixdofError(f"{out}: end a prepared model's name in {SUFFIX}")
    part = prepare_model(read_model(mesh, mesh_units))
    save_prepared(out, part)
    typer.echo(f"{out}: {part.diameter_mm:.1f} mm across")


def _check_mode(given: dict[str, Any], *, whole_dataset: bool) -> None:
    def flag(name: str) -> str:
        return "MESH" if name == "meshes" else "--" + name.replace("_", "-")

    foreign = _FOR_FRAME if whole_dataset else _FOR_DATASET
    if given["start"]:
        foreign += ("mask", "box", "count", "min_score")
    for name in foreign:
        if given[name] not in (None, (), []):
            mode = (
                "with --dataset"
                if whole_dataset
                else "with --start"
                if given["start"]
                else "without --dataset"
            )
            raise SixdofError(f"{flag(name)} has no meaning {mode}; leave it out")
    for name in ["out"] if whole_dataset else ["meshes", "depth", "camera"]:
        if not given[name]:
            raise SixdofError(
                f"{flag(name)} is missing; give MESH --depth F --camera F, or --dataset DIR --out F.csv"
            )


def _refuse_overwriting(outputs: list[Path], inputs: list[Path | None]) -> None:
    used = [path.resolve() for path in inputs if path]
    for path in outputs:
        if path.resolve() in used:
            raise SixdofError(f"{path}: writing this would replace another file of this command")
        used.append(path.resolve())


def _by_id(meshes: list[Path]) -> dict[int, Path]:
    """Ids from BOP's file names if each has its own, else by position."""
    from sixdof.formats.models import id_in_name

    named = {i: path for path in meshes if (i := id_in_name(path)) is not None}
    return named if len(named) == len(meshes) else dict(enumerate(meshes, 1))


def _parse_box(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise SixdofError(f"--box is {text!r}, expected x,y,width,height") from None


def _print_poses(
    found: list["Detection"], paths: dict[int, Path], seconds: float, as_json: bool
) -> None:
    if as_json:
        objects = [
            {
                "obj_id": d.obj_id,
                "mesh": str(paths[d.obj_id]),
                "score": d.score,
                "R": d.pose.R.tolist(),
                "t_mm": d.pose.t.tolist(),
                "box": d.box,
            }
            for d in found
        ]
        print_json({"objects": objects, "time": seconds})
        return
    if not found:
        typer.echo("No pose found. If the part is there, check the units, or pass --count 1.")
        return
    rows = [
        [
            paths[d.obj_id].name,
            f"{d.score:.2f}",
            " ".join(f"{x:7.1f}" for x in d.pose.t),
            " ".join(f"{x:7.4f}" for x in d.pose.R.ravel()),
        ]
        for d in found
    ]
    print_table(["Mesh", "Score", "t (mm)", "R (row by row)"], rows)
    typer.echo(f"{len(found)} found in {seconds:.3f} s")
