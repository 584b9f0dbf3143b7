"""The joint choice among all objects' candidates: no two may explain the same pixels."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
    min_scores: Mapping[int, float],
) -> tuple[list[Choice], PreparedScene]:
    """Accept the best candidates, up to each object's count; also give the scene that is left.

    `candidates` are each object's poses and scores. A candidate loses score by the share of its
    support that better ones have taken.
    """
    taken, left, chosen = scene.taken.copy(), dict(counts), []
    camera = for_opencv_pixels(scene.camera)
    matrices = {i: parts[i].centered(poses) for i, (poses, _) in candidates.items()}
    queue = [
        (-score, i, k)
        for i, (_, scores) in candidates.items()
        for k, score in enumerate(scores.tolist())
    ]
    heapq.heapify(queue)
    while queue:
        rank, obj_id, k = heapq.heappop(queue)
        if left[obj_id] < 1 or -rank < min_scores[obj_id]:
            continue
        part, (poses, scores), T = parts[obj_id], candidates[obj_id], matrices[obj_id][k]
        shared = float(support_within(scene, part, T[None], taken)[0])
        score = float(scores[k]) * (1 - shared)
        if not shared <= _MOST_SHARED:
            continue
        if score < -rank:
            heapq.heappush(queue, (-score, obj_id, k))
            continue
        rendered, place = render_patch(part.mesh, Pose.from_matrix(T), camera)
        near = np.abs(rendered - scene.depth_mm[place]) < tolerance_mm(scene, part, T[2, 3])
        taken[place] |= (rendered > 0) & near
        left[obj_id] -= 1
        chosen.append(Choice(obj_id, poses[k], score))
    return chosen, scene.without(taken)


def tolerance_mm(scene: PreparedScene, part: PreparedModel, z_mm: Any) -> Any:
    """How far measured depth may lie from a pose's surface and still be that surface."""
    return 0.03 * part.size_mm + 2.5 * scene.planes.noise * z_mm**2


def support_within(
    scene: PreparedScene, part: PreparedModel, poses: Floats32, mask: Bools
) -> Floats:
    """The share of each centred pose's support that lies in `mask`; NaN where it has none."""
    tolerances = tolerance_mm(scene, part, poses[:, 2, 3].astype(np.float64))
    lens = lens_of(scene.camera.K)
    return _support_within(scene.depth_mm, mask, lens, part.views.surface, poses, tolerances)


@kernel
def _support_within(
    depth: Floats32, mask: Bools, lens: Lens, surface: Floats32, poses: Floats32, tolerances: Floats
) -> Floats:
    shares = np.empty(len(poses))
    for index in range(len(poses)):
        T = rows_of(poses[index])
        view = surface[nearest_view(T)]
        support = inside = 0
        for k in range(view.shape[1]):
            point = transform(T, vector_in(view, POINT, k))
            u, v = project(lens, point)
            row, col = nearest_pixel(depth, u, v)
            if abs(depth[row, col] - point[2]) < tolerances[index]:
                support += 1
                inside += mask[row, col]
        shares[index] = inside / support
    return shares
