"""Poses without a CAD model: `onboard`, `relative`, `category match` and `discover`."""

import re
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sixdof.cli.console import (
    BoxOverlay,
    DepthScale,
    DepthUnits,
    JsonFlag,
    MaskFiles,
    RgbFile,
    Scheduler,
    Sensor,
    Threads,
    parse_ids,
    print_json,
    print_notes,
    print_table,
    progress_bar,
)
from sixdof.cluster.connect import on_cluster
from sixdof.errors import SixdofError, located

if TYPE_CHECKING:
    from sixdof.onboard.views import ReferenceView

Depth = Annotated[Path, typer.Option(help="The frame: 16-bit PNG, TIFF or .npy.")]
Lens = Annotated[
    Path, typer.Option(help="BOP's camera.json, a scene_camera.json entry, or 3x3 text.")
]
RefDepth = Annotated[Path, typer.Option(help="The reference frame's depth.")]
RefMask = Annotated[Path, typer.Option(help="The object in the reference frame.")]
RefRgb = Annotated[Path | None, typer.Option(help="The reference frame's colour.")]
RefCamera = Annotated[Path | None, typer.Option(help="Default: that of --camera.")]

_FILES = (
    "depth",
    "camera",
    "rgb",
    "overlay",
    "ref_depth",
    "ref_mask",
    "ref_rgb",
    "ref_camera",
    "ref_pose",
)


def onboard(
    dataset: Annotated[Path, typer.Option(help="A data set, split or scene of masked views.")],
    out: Annotated[Path, typer.Option(help="A new folder for the models.")],
    split: Annotated[
        str | None, typer.Option(help="Default: onboarding, else train, else test.")
    ] = None,
    sensor: Sensor = None,
    objects: Annotated[str | None, typer.Option(metavar="1,4-7", help="Only these.")] = None,
    views: Annotated[int, typer.Option(help="The most to use of each object.")] = 48,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
) -> None:
    """Build meshes from masked RGB-D views, with or without poses."""
    from sixdof.formats.images import write_image
    from sixdof.formats.models import mesh_name
    from sixdof.onboard.dataset import onboard_dataset
    from sixdof.report.turntable import draw_turntable

    with on_cluster(scheduler), progress_bar("Onboarding") as progress:
        done = onboard_dataset(
            dataset,
            out,
            split=split,
            sensor=sensor,
            objects=parse_ids("--objects", objects),
            most_views=views,
            threads=threads,
            progress=progress,
        )
    found: dict[int, dict[str, Any]] = {}
    for obj_id, built in done.objects.items():
        mesh = out / mesh_name(obj_id)
        caption = f"Object {obj_id}: {len(built.poses)} views show {built.seen_share:.0%} of it"
        write_image(
            mesh.with_suffix(".png"),
            draw_turntable(built.mesh, f"{caption}; the hatched rest is guessed"),
        )
        found[obj_id] = {
            "mesh": str(mesh),
            "picture": str(mesh.with_suffix(".png")),
            "views": len(built.poses),
            "dropped": [f"{built.names[k]}: {why}" for k, why in built.dropped.items()],
            "seen_share": built.seen_share,
            "residual_mm": built.residual_mm,
            "warnings": built.warnings,
        }
    if as_json:
        print_json({"objects": found, "failed": done.failed, "notes": done.notes})
    else:
        _print_models(found)
        print_notes(done.notes)
    if done.failed:
        failed = ", ".join(map(str, done.failed))
        raise SixdofError(f"{out} has the other models, but none of object {failed}")


def _print_models(found: dict[int, dict[str, Any]]) -> None:
    rows = [
        [
            i,
            one["views"],
            len(one["dropped"]),
            f"{one['seen_share']:.0%}",
            f"{one['residual_mm']:.2f}",
            one["picture"],
        ]
        for i, one in found.items()
    ]
    print_table(["Object", "Views", "Dropped", "Surface seen", "Residual (mm)", "Picture"], rows)


def _reference(given: dict[str, Any]) -> "ReferenceView":
    from sixdof.cli.boxes import read_frame
    from sixdof.formats.camera_file import read_pose
    from sixdof.formats.files import check_outputs
    from sixdof.formats.images import read_instance_masks
    from sixdof.onboard.views import ReferenceView

    paths = {name: Path(value) for name, value in given.items() if value and name in _FILES}
    check_outputs([paths.pop("overlay", None)], paths.values())
    camera = paths.get("ref_camera", paths["camera"])
    frame = read_frame(
        paths["ref_depth"], camera, paths.get("ref_rgb"), given["depth_units"], given["depth_scale"]
    )
    if len(masks := read_instance_masks(paths["ref_mask"])) != 1:
        raise SixdofError(f"{paths['ref_mask']}: this marks {len(masks)} objects; mask just one")
    pose = read_pose(paths["ref_pose"]) if "ref_pose" in paths else None
    return ReferenceView(frame, masks[0], pose, str(paths["ref_depth"]))


def relative(
    context: typer.Context,
    ref_depth: RefDepth,
    ref_mask: RefMask,
    depth: Depth,
    camera: Lens,
    ref_rgb: RefRgb = None,
    ref_camera: RefCamera = None,
    ref_pose: Annotated[
        Path | None, typer.Option(help="Its 4x4 pose (text, mm), to get an absolute pose.")
    ] = None,
    rgb: RgbFile = None,
    mask: Annotated[Path | None, typer.Option(help="Search only where this is not black.")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Draw the pose into this picture.")] = None,
    depth_units: DepthUnits = None,
    depth_scale: DepthScale = None,
    effort: Annotated[float, typer.Option(help="Lower is faster; higher finds more.")] = 1.0,
    threads: Threads = None,
    as_json: JsonFlag = False,
) -> None:
    """Find how the object of one masked frame has moved in another."""
    from sixdof.cli.boxes import read_frame
    from sixdof.formats.images import check_image_name, read_mask, write_image
    from sixdof.onboard.one_shot import OneShot
    from sixdof.report.overlay import draw_overlay

    if overlay:
        check_image_name(overlay)
    reference, frame = (
        _reference(context.params),
        read_frame(depth, camera, rgb, depth_units, depth_scale),
    )
    region, began = read_mask(mask) if mask else None, time.perf_counter()
    finder = OneShot(reference, effort=effort, threads=threads)
    with located(depth):
        one = finder.find(frame.depth_mm, frame.camera, frame.rgb, mask=region)
    seconds, found = time.perf_counter() - began, [one] if one else []
    if overlay:
        labels = [f"{one.score:.2f}" for one in found]
        write_image(
            overlay,
            draw_overlay(frame, [finder.mesh] * len(found), [one.pose for one in found], labels),
        )
    if as_json:
        objects = [
            {
                "score": one.score,
                "R": one.pose.R.tolist(),
                "t_mm": one.pose.t.tolist(),
                "box": one.box,
            }
            for one in found
        ]
        return print_json({"objects": objects, "time": seconds})
    if not one:
        return typer.echo("No pose found.")
    for row in one.pose.as_matrix():
        typer.echo(" ".join(f"{x:z11.5f}" for x in row))
    return typer.echo(f"# Score {one.score:.2f}, in {seconds:.2f} s")


def match(
    context: typer.Context,
    ref_depth: RefDepth,
    ref_mask: RefMask,
    ref_pose: Annotated[Path, typer.Option(help="The 4x4 pose of its box, y up (text, mm).")],
    ref_size: Annotated[str, typer.Option(metavar="X,Y,Z", help="The sides of its box in mm.")],
    depth: Depth,
    camera: Lens,
    mask: Annotated[list[Path], typer.Option(help="Each instance to match. May be repeated.")],
    ref_rgb: RefRgb = None,
    ref_camera: RefCamera = None,
    rgb: RgbFile = None,
    category: Annotated[str, typer.Option(help="What to call it.")] = "object",
    dinov2: Annotated[
        bool, typer.Option("--dinov2", help="Compare DINOv2's features too.")
    ] = False,
    overlay: BoxOverlay = None,
    depth_units: DepthUnits = None,
    depth_scale: DepthScale = None,
    as_json: JsonFlag = False,
) -> None:
    """Find other instances' pose and size from one posed example."""
    from sixdof.cli.boxes import BoxJob
    from sixdof.formats.files import check_outputs
    from sixdof.onboard.example import CategoryExample

    check_outputs([overlay], mask)
    try:
        x, y, z = map(float, re.split(r"[\s,;x]+", ref_size.lower().strip()))
    except ValueError:
        raise SixdofError(
            f"--ref-size is {ref_size!r}, expected three lengths like 80,120,80"
        ) from None
    example = CategoryExample(
        _reference(context.params), (x, y, z), category=category, dinov2=dinov2
    )
    job = BoxJob(depth, camera, rgb, mask, overlay, depth_units, depth_scale)
    found = job.run(
        lambda frame, masks: [
            replace(example.match(frame.depth_mm, frame.camera, one, frame.rgb), index=k)
            for k, one in enumerate(masks or [])
        ]
    )
    job.report(found, as_json)


def discover(
    depth: Depth,
    camera: Lens,
    rgb: RgbFile = None,
    mask: MaskFiles = None,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for each one's mesh and mask.")
    ] = None,
    overlay: BoxOverlay = None,
    depth_units: DepthUnits = None,
    depth_scale: DepthScale = None,
    threads: Threads = None,
    as_json: JsonFlag = False,
) -> None:
    """Find masks, boxes and shapes of unknown objects on a table."""
    from sixdof.cli.boxes import BoxJob
    from sixdof.formats.files import check_outputs, new_folder
    from sixdof.formats.masks import Mask, write_mask
    from sixdof.formats.meshes import write_mesh
    from sixdof.formats.models import mesh_name
    from sixdof.onboard.discovery import discover_objects

    check_outputs([overlay], [depth, camera, rgb, *(mask or [])])
    job = BoxJob(depth, camera, rgb, mask, overlay, depth_units, depth_scale)
    found = job.run(
        lambda frame, masks: discover_objects(
            frame.depth_mm, frame.camera, masks, frame.rgb, threads=threads
        )
    )
    extras = [{"symmetry": one.symmetry} for one in found]
    if out:
        with new_folder(out) as folder:
            for k, (one, extra) in enumerate(zip(found, extras, strict=True), 1):
                names = {"mesh": mesh_name(k), "mask": f"mask_{k:06d}.png"}
                write_mesh(folder / names["mesh"], one.mesh)
                write_mask(folder / names["mask"], Mask.of(one.mask))
                extra |= {key: str(out / name) for key, name in names.items()}
    job.report(found, as_json, extras)
