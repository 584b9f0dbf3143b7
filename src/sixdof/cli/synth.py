"""`sixdof synth`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from sixdof.cli.console import (
    JsonFlag,
    MeshUnits,
    Scheduler,
    Threads,
    print_json,
    print_table,
    progress_bar,
)
from sixdof.cluster.connect import on_cluster
from sixdof.errors import SixdofError


class Layout(StrEnum):
    TABLE = "table"
    BIN = "bin"
    VIEWS = "views"


class Format(StrEnum):
    BOP = "bop"
    NOCS = "nocs"


def synth(
    out: Annotated[Path, typer.Option(help="A new folder for the data set.")],
    meshes: Annotated[
        list[Path] | None, typer.Argument(help="Mesh files, or folders of them.")
    ] = None,
    parts: Annotated[int, typer.Option(min=0, help="Add generated machine parts.")] = 0,
    shapes: Annotated[int, typer.Option(min=0, help="Add generated household objects.")] = 0,
    layout: Annotated[Layout, typer.Option(case_sensitive=False)] = Layout.TABLE,
    scenes: Annotated[int, typer.Option(help="Arrangements; `views` has one for each object.")] = 4,
    frames: Annotated[int, typer.Option(help="Camera positions for each scene.")] = 5,
    objects: Annotated[int, typer.Option(help="Instances in each scene.")] = 10,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.BOP,
    split: Annotated[str | None, typer.Option(help="Default: test; for NOCS, real_test.")] = None,
    camera: Annotated[
        Path | None, typer.Option(help="A camera.json with width and height.")
    ] = None,
    noise: Annotated[
        float, typer.Option(help="Scales the sensor's errors; 0 is true depth.")
    ] = 1.0,
    mesh_units: MeshUnits = None,
    seed: int = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
) -> None:
    """Make an annotated data set of table, bin or all-round views."""
    from sixdof.formats.camera_file import read_camera
    from sixdof.geometry.camera import Camera
    from sixdof.synth.dataset import synthesize
    from sixdof.synth.plan import ScenePlan

    own: dict[str, Any] = {"camera": read_camera(camera).camera} if camera else {}
    if own and not isinstance(own["camera"], Camera):
        raise SixdofError(f"{camera}: no image size; use a JSON file with width and height")
    plan = ScenePlan(layout.value, scenes, frames, objects, noise=noise, seed=seed, **own)
    with on_cluster(scheduler), progress_bar("Rendering") as progress:
        done = synthesize(
            out,
            meshes or [],
            plan,
            parts=parts,
            shapes=shapes,
            format=form.value,
            split=split,
            mesh_units=mesh_units,
            threads=threads,
            progress=progress,
        )
    if as_json:
        return print_json(vars(done) | {"folder": str(out)})
    print_table(["Object", "Name"], done.objects.items())
    return typer.echo(
        f"{out / done.split}: {done.frames} frames in {done.rendering_seconds:.1f} s, "
        f"after {done.physics_seconds:.1f} s of physics"
    )
