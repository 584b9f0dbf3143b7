"""The estimator that is built once and called for each frame."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from sixdof.errors import SixdofError
from sixdof.estimate import storage
from sixdof.estimate.choose import Choice
from sixdof.estimate.detection import Detection, as_detections
from sixdof.estimate.part import PreparedModel, prepare_model
from sixdof.estimate.plausibility import check_units, checked_frame
from sixdof.estimate.regions import region_from
from sixdof.estimate.scene import PreparedScene
from sixdof.estimate.search import Query, Settings, search, search_near
from sixdof.estimate.verify import MIN_SCORE
from sixdof.formats.archives import SUFFIX
from sixdof.formats.files import StrPath
from sixdof.formats.models import read_labelled
from sixdof.geometry.camera import Camera
from sixdof.geometry.checks import numbers
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose, PoseLike, as_pose
from sixdof.parallel import run_jobs
from sixdof.render.depth import render_depth

T = TypeVar("T")
ModelLike: TypeAlias = PreparedModel | Model | Mesh | StrPath
"""An object, or the path of its mesh or prepared model."""

_LEAST_EFFORT, _MOST_EFFORT = 0.05, 100.0


class Estimator:
    """Finds the given objects in depth images. Several threads may call one at once.

    `models` is one object (its id is 1), a list (ids from 1) or a dict by id. `mesh_units` is for
    those given as mesh files. `effort` trades speed for recall of hidden objects. The same input
    and `seed` give the same poses on any number of threads.
    """

    def __init__(
        self,
        models: ModelLike | Sequence[ModelLike] | Mapping[int, ModelLike],
        *,
        mesh_units: str | None = None,
        effort: float = 1.0,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        if not _LEAST_EFFORT <= effort <= _MOST_EFFORT:
            raise SixdofError(f"effort is {effort}, expected {_LEAST_EFFORT} to {_MOST_EFFORT:g}")
        self._settings = Settings(float(effort), int(seed) % 2**18, threads)
        if isinstance(models, Mapping):
            given = dict(models)
        elif isinstance(models, Sequence) and not isinstance(models, str):
            given = dict(enumerate(models, 1))
        else:
            given = {1: models}
        if not given:
            raise SixdofError("there is no model to look for")
        parts = run_jobs(lambda model: _prepared(model, mesh_units), list(given.values()), threads)
        self.models: dict[int, PreparedModel] = dict(zip(map(int, given), parts, strict=True))
        _load_kernels(parts[0])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _load_kernels(next(iter(self.models.values())))

    def estimate(
        self,
        depth: ArrayLike,
        camera: Camera | ArrayLike,
        rgb: ArrayLike | None = None,
        *,
        count: int | Mapping[int, int | None] | None = None,
        mask: ArrayLike | Mapping[int, ArrayLike] | None = None,
        box: ArrayLike | Mapping[int, ArrayLike] | None = None,
        min_score: float | None = None,
        depth_units: str = "mm",
    ) -> list[Detection]:
        """The instances in a frame, best first. `camera` is a `Camera` or a 3x3 matrix.

        `count` is how many instances each object has; as a dict, it also picks the objects to look
        for. With a count you get the best poses however low they score. Without, you get those
        that score at least `min_score` (0.5). A `mask`, or a `box` (x, y, width, height), confines
        the search: of all objects, or as a dict of those that it names.
        """
        counts = count if isinstance(count, Mapping) else dict.fromkeys(self.models, count)
        parts = {i: self._part(i) for i, n in counts.items() if _checked_count(n)}
        scene = _scene(depth, camera, rgb, depth_units, parts)
        least = None if min_score is None else float(numbers("min_score", min_score, ()))
        queries = {
            i: Query(
                part,
                _checked_count(counts[i]),
                least if least is not None else MIN_SCORE if counts[i] is None else 0.0,
                region_from(self._own(mask, i), self._own(box, i), scene.depth_mm.shape),
            )
            for i, part in parts.items()
        }
        return as_detections(scene, parts, search(scene, queries, self._settings))

    def refine(
        self,
        depth: ArrayLike,
        camera: Camera | ArrayLike,
        start: PoseLike,
        rgb: ArrayLike | None = None,
        *,
        obj_id: int | None = None,
        depth_units: str = "mm",
    ) -> Detection:
        """Improve a rough pose (in millimetres). A low score says that the object is not there."""
        if obj_id is None and len(self.models) > 1:
            raise SixdofError("there are several models, so say which one the pose is of")
        obj_id = next(iter(self.models)) if obj_id is None else obj_id
        part, pose = self._part(obj_id), as_pose(start)
        if pose.shape or not pose.is_rigid():
            raise SixdofError("the starting pose must be one rigid pose")
        if (z := pose.apply(part.model.mesh.center)[2]) < 0.5 * part.diameter_mm:
            raise SixdofError(
                f"the starting pose puts the object {z:.3g} mm in front of the camera; "
                "if its translation is in metres, multiply it by 1000"
            )
        scene = _scene(depth, camera, rgb, depth_units, {obj_id: part})
        best = Choice(obj_id, *search_near(scene, part, pose, self._settings))
        return as_detections(scene, self.models, [best])[0]

    def _part(self, obj_id: int) -> PreparedModel:
        if obj_id not in self.models:
            raise SixdofError(
                f"there is no model for object {obj_id}; there is {list(self.models)}"
            )
        return self.models[obj_id]

    def _own(self, value: T | Mapping[int, T], obj_id: int) -> T | None:
        if not isinstance(value, Mapping):
            return value
        for named in value:
            self._part(named)
        return value.get(obj_id)


def _prepared(model: ModelLike, mesh_units: str | None) -> PreparedModel:
    if isinstance(model, str | os.PathLike):
        if Path(model).suffix.lower() == SUFFIX:
            return storage.load_prepared(model)
        model = read_labelled(model, mesh_units)
    return model if isinstance(model, PreparedModel) else prepare_model(model)


def _checked_count(count: int | None) -> float:
    if count is not None and (numbers("count", count, ()) < 0 or count % 1):
        raise SixdofError(f"count is {count}, expected a whole number from 0")
    return math.inf if count is None else int(count)


def _scene(
    depth: ArrayLike,
    camera: Camera | ArrayLike,
    rgb: ArrayLike | None,
    depth_units: str,
    parts: Mapping[int, PreparedModel],
) -> PreparedScene:
    depth_mm, sized = checked_frame(depth, camera, depth_units)
    check_units(depth_mm, sized, parts)
    return PreparedScene(depth_mm, sized, rgb)


def _load_kernels(part: PreparedModel) -> None:
    """Search a thumbnail, so that the first real frame is as quick as the rest."""
    camera = Camera.from_intrinsics(100, 100, 24, 24, 48, 48)
    pose = Pose.from_axis_angle((1, 2, 0), 40, (0, 0, 3 * part.diameter_mm))
    scene = PreparedScene(render_depth(part.mesh, pose, camera), camera)
    search(scene, {1: Query(part, 1, 0.0)}, Settings(_LEAST_EFFORT, threads=1))
