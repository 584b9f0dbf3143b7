"""`sixdof estimate` on one frame: its files in, its poses and pictures out."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import typer

from sixdof.cli.console import print_json, print_table
from sixdof.errors import SixdofError, located
from sixdof.estimate.detection import Detection
from sixdof.estimate.estimator import Estimator
from sixdof.estimate.submission import as_coco
from sixdof.formats.camera_file import read_frame_files, read_pose
from sixdof.formats.coco import write_coco_results
from sixdof.formats.images import check_image_name, read_mask, write_image
from sixdof.formats.models import ids_for
from sixdof.formats.results import Estimate
from sixdof.formats.results_csv import write_results
from sixdof.formats.scene import Frame
from sixdof.geometry.camera import camera_for
from sixdof.report.overlay import draw_overlay


class FrameFiles(NamedTuple):
    meshes: list[Path]
    depth: Path
    camera: Path
    rgb: Path | None
    mask: Path | None
    start: Path | None
    overlay: Path | None
    out: Path | None
    coco: Path | None


class FrameQuery(NamedTuple):
    instances: int | None
    box: str | None
    min_score: float | None
    color: bool
    depth_units: str
    depth_scale: float | None


def estimate_frame(
    files: FrameFiles, query: FrameQuery, tuning: dict[str, Any], as_json: bool
) -> None:
    if files.overlay:
        check_image_name(files.overlay)
    depth, camera, rgb = read_frame_files(files.depth, files.camera, files.rgb, query.depth_scale)
    mask = read_mask(files.mask) if files.mask else None
    start, box = read_pose(files.start) if files.start else None, _parse_box(query.box)
    paths = ids_for(files.meshes)
    estimator = Estimator(paths, **tuning)

    colors, units = rgb if query.color else None, query.depth_units
    began = time.perf_counter()
    with located(files.depth):
        if start is not None:
            found = [estimator.refine(depth, camera, start, colors, depth_units=units)]
        else:
            found = estimator.estimate(
                depth,
                camera,
                colors,
                count=query.instances,
                mask=mask,
                box=box,
                min_score=query.min_score,
                depth_units=units,
            )
    seconds = time.perf_counter() - began

    if files.overlay:
        frame = Frame(camera_for(camera, depth), depth, rgb)
        labels = [f"{paths[d.obj_id].stem} {d.score:.2f}" for d in found]
        with located(files.rgb or files.depth):
            picture = draw_overlay(frame, [d.mesh for d in found], [d.pose for d in found], labels)
        write_image(files.overlay, picture)
    if files.out:
        write_results(
            files.out, [Estimate(0, 0, d.obj_id, d.score, d.pose, seconds) for d in found]
        )
    if files.coco:
        write_coco_results(files.coco, as_coco(found, 0, 0, seconds))
    _print_poses(found, paths, seconds, as_json)


def _parse_box(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise SixdofError(f"--box is {text!r}, expected x,y,width,height") from None


def _print_poses(
    found: list[Detection], paths: dict[int, Path], seconds: float, as_json: bool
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
