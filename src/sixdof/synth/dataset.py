"""A whole synthetic data set: gather the objects, set each stage, shoot it, and write."""

import re
import time
from collections import deque
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from sixdof.errors import SixdofError
from sixdof.extras import require
from sixdof.formats.files import StrPath, check_new_folder
from sixdof.formats.journal import Journal, journal_for
from sixdof.formats.targets import SceneTargets, Targets
from sixdof.geometry.mesh import Mesh
from sixdof.parallel import Progress, counted, jobs_at_once, shifted, spread_jobs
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
    input and seed give the same files on any number of threads. After an interruption, the same
    call goes on where it stopped.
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
    scene_ids = list(things) if plan.layout == "views" else list(range(1, plan.scenes + 1))
    described = [(i, thing.shape, thing.name, thing.category) for i, thing in things.items()]
    with journal_for(Path(out), described, plan, format, split) as journal:
        writer = _WRITERS[format](journal.files, split, things, plan.camera)
        studio = _Studio({i: thing.mesh for i, thing in things.items()}, plan, scene_ids, writer)
        targets, *seconds = _make_scenes(studio, journal, threads, progress)
        writer.finish(targets, threads)
        journal.deliver(Path(out))
    names = {obj_id: thing.name for obj_id, thing in things.items()}
    return Synthesized(Path(out), writer.split, len(scene_ids) * plan.frames, names, *seconds)


@dataclass(frozen=True, eq=False)
class _Studio:
    meshes: dict[int, Mesh]
    plan: ScenePlan
    scene_ids: list[int]
    writer: BopWriter | NocsWriter

    def stage(self, index: int) -> Stage:
        return set_stage(self.meshes, self.plan, index, self.writer.upright)

    def frame(self, job: tuple[Stage, int, int]) -> Any:
        stage, index, im_id = job
        shot = shoot(stage, self.plan, index, im_id)
        return self.writer.write_shot(stage, self.scene_ids[index], im_id, shot)


def _make_scenes(
    studio: _Studio, journal: Journal, threads: int | None, progress: Progress | None
) -> tuple[Targets, float, float]:
    """Those that are not done yet. Gives all targets, and the seconds of physics and rendering."""
    scene_ids, frames = studio.scene_ids, studio.plan.frames
    targets = {i: journal.get(f"scene {i}", SceneTargets) for i in scene_ids}
    left = deque(index for index, i in enumerate(scene_ids) if targets[i] is None)
    shared = [studio, *studio.meshes.values()]
    run = partial(
        spread_jobs, studio.frame, threads=threads, shared=shared, writes_in=journal.folder
    )
    physics = rendering = 0.0
    while left:
        report = shifted(progress, (len(scene_ids) - len(left)) * frames, len(scene_ids) * frames)
        indices = [left.popleft() for _ in range(min(4 * jobs_at_once(threads), len(left)))]
        began = time.perf_counter()
        stages = list(spread_jobs(studio.stage, indices, threads, shared=shared))
        settled = time.perf_counter()
        staged = list(zip(stages, indices, strict=True))
        jobs = ((*one, im_id) for one in staged for im_id in range(frames))
        written = journal.resumed(run, jobs, lambda job: (str(job[1:]), ()), studio.writer.written)
        shots = (shot for _, shot in counted(written, 0, report))
        for stage, index in staged:
            scene_id = scene_ids[index]
            own = studio.writer.finish_scene(stage, scene_id, list(islice(shots, frames)))
            journal.put(f"scene {scene_id}", own)
            targets[scene_id] = own
        next(shots, None)  # Ends the stream.
        physics, rendering = physics + settled - began, rendering + time.perf_counter() - settled
    return {i: own or {} for i, own in targets.items()}, physics, rendering
