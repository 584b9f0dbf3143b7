"""The joint choice among all objects' candidates: no two may explain the same pixels."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sixdof.arrays import Bools, Floats, Floats32
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.pinhole import Lens, lens_of, nearest_pixel, project, vector_in
from sixdof.estimate.scene import PreparedScene
from sixdof.estimate.views import POINT, nearest_view
from sixdof.geometry.pose import Pose
from sixdof.geometry.tuples import rows_of, transform
from sixdof.jit import kernel
from sixdof.render.depth import for_opencv_pixels, render_patch

# Touching objects blur into each other, so right poses share a few pixels too.
_MOST_SHARED = 0.3


@dataclass(frozen=True, eq=False)
class Choice:
    obj_id: int
    pose: Pose
    score: float


def choose(
    scene: PreparedScene,
    parts: Mapping[int, PreparedModel],
    candidates: Mapping[int, tuple[Pose, Floats]],
    counts: Mapping[int, float],
    min_score: float,
) -> tuple[list[Choice], PreparedScene]:
    """Accept the best candidates, up to each object's count; also give the scene that is left.

    A candidate loses score by the share of its support that better ones have taken.
    """
    taken, left, chosen = scene.taken.copy(), dict(counts), []
    lens = lens_of(scene.camera.K)
    matrices = {i: parts[i].centered(poses) for i, (poses, _) in candidates.items()}
    queue = [(-score, i, k) for i, (_, scores) in candidates.items() for k, score in enumerate(scores.tolist())]
    heapq.heapify(queue)
    while queue and -queue[0][0] >= min_score:
        rank, obj_id, k = heapq.heappop(queue)
        if left[obj_id] < 1:
            continue
        part, (poses, scores), T = parts[obj_id], candidates[obj_id], matrices[obj_id][k]
        tolerance = tolerance_mm(scene, part, float(T[2, 3]))
        shared = _shared_support(scene.depth_mm, taken, lens, part.views.surface, T, tolerance)
        score = float(scores[k]) * (1 - shared)
        if shared > _MOST_SHARED:
            continue
        if score < -rank:
            heapq.heappush(queue, (-score, obj_id, k))
            continue
        rendered, place = render_patch(part.mesh, Pose.from_matrix(T), for_opencv_pixels(scene.camera))
        taken[place] |= (rendered > 0) & (np.abs(rendered - scene.depth_mm[place]) < tolerance)
        left[obj_id] -= 1
        chosen.append(Choice(obj_id, poses[k], score))
    return chosen, scene.without(taken)


def tolerance_mm(scene: PreparedScene, part: PreparedModel, z_mm: float) -> float:
    """How far measured depth may lie from a pose's surface and still be that surface."""
    return 0.03 * part.size_mm + 2.5 * scene.planes.noise * z_mm**2


@kernel
def _shared_support(
    depth: Floats32, taken: Bools, lens: Lens, surface: Floats32, pose: Floats32, tolerance: float
) -> float:
    T = rows_of(pose)
    view = surface[nearest_view(T)]
    support = shared = 0
    for k in range(view.shape[1]):
        point = transform(T, vector_in(view, POINT, k))
        u, v = project(lens, point)
        row, col = nearest_pixel(depth, u, v)
        if abs(depth[row, col] - point[2]) < tolerance:
            support += 1
            shared += taken[row, col]
    return shared / support if support else 1.0
