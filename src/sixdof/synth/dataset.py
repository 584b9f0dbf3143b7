"""A whole synthetic data set: gather the objects, set each stage, shoot it, and write."""

import re
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sixdof.errors import SixdofError
from sixdof.extras import require
from sixdof.formats.files import StrPath, check_new_folder, new_folder
from sixdof.parallel import Progress, run_jobs, shifted, thread_count
from sixdof.synth.objects import ObjectsLike, gather
from sixdof.synth.plan import ScenePlan
from sixdof.synth.stage import Stage, set_stage, shoot
from sixdof.synth.writers import BopWriter, NocsWriter

_WRITERS: dict[str, type[BopWriter | NocsWriter]] = {"bop": BopWriter, "nocs": NocsWriter}
_MOST_GENERATED = 10_000


@dataclass(frozen=True)
class Synthesized:
    folder: Path
    split: str
    frames: int
    objects: dict[int, str]
    """Each object's name by its id."""
    physics_seconds: float
    rendering_seconds: float
    """For rendering, annotating and writing the frames."""


def synthesize(
    out: StrPath,
    objects: ObjectsLike = (),
    plan: ScenePlan | None = None,
    *,
    parts: int = 0,
    shapes: int = 0,
    format: str = "bop",
    split: str | None = None,
    mesh_units: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Synthesized:
    """Write a new, fully annotated `bop` or `nocs` data set, whole or not at all.

    Beside `objects` it shows that many generated machine `parts` and household `shapes`. The same
    input and seed give the same files on any number of threads.
    """
    plan = plan or ScenePlan()
    if format not in _WRITERS:
        raise SixdofError(f"the format is {format!r}, expected bop or nocs")
    if split is not None and not re.fullmatch(r"[a-z][a-z0-9_]*", split):
        raise SixdofError(f"the split is {split!r}, expected a lower-case name like test or train")
    if not (min(parts, shapes) >= 0 and parts + shapes <= _MOST_GENERATED):
        raise SixdofError(f"{parts} parts and {shapes} shapes; expected 0 to {_MOST_GENERATED:,}")
    if plan.layout != "views":
        require("synth", "dropping objects")
    check_new_folder(out)
    things = gather(objects, parts, shapes, plan.seed, mesh_units, threads)
    meshes = {obj_id: thing.mesh for obj_id, thing in things.items()}
    scene_ids = list(things) if plan.layout == "views" else list(range(1, plan.scenes + 1))
    physics = rendering = 0.0

    with new_folder(out) as root:
        writer = _WRITERS[format](root, split, things, plan.camera)

        def frame(job: tuple[Stage, int, int]) -> object:
            stage, index, im_id = job
            return writer.write_shot(
                stage, scene_ids[index], im_id, shoot(stage, plan, index, im_id)
            )

        at_once = 4 * thread_count(threads)
        for first in range(0, len(scene_ids), at_once):
            indices = range(first, min(first + at_once, len(scene_ids)))
            began = time.perf_counter()
            stages = run_jobs(
                partial(set_stage, meshes, plan, upright=writer.upright), indices, threads
            )
            settled = time.perf_counter()
            jobs = [
                (stage, first + k, im_id)
                for k, stage in enumerate(stages)
                for im_id in range(plan.frames)
            ]
            report = shifted(progress, first * plan.frames, len(scene_ids) * plan.frames)
            shots = run_jobs(frame, jobs, threads, report)
            for k, stage in enumerate(stages):
                writer.finish_scene(
                    stage, scene_ids[first + k], shots[k * plan.frames :][: plan.frames]
                )
            physics, rendering = (
                physics + settled - began,
                rendering + time.perf_counter() - settled,
            )
        writer.finish(threads)
    names = {obj_id: thing.name for obj_id, thing in things.items()}
    return Synthesized(
        Path(out), writer.split, len(scene_ids) * plan.frames, names, physics, rendering
    )
