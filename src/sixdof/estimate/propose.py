"""The proposal stage: rough poses of one object, from seeds all over the image."""

import numpy as np

from sixdof.arrays import Bools, Floats32, Ints
from sixdof.estimate.batches import best_distinct
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.sampling import try_pairs
from sixdof.estimate.scene import PreparedScene
from sixdof.geometry.pose import Pose
from sixdof.parallel import run_jobs

_SEED_STRIDE = 3
_BATCHES = 12_000
"""The batches of poses that the first pass tries at effort 1, over all seeds."""
_SECOND_PASS_SHARE = 0.15
_SEEDS_PER_JOB = 500


def propose(
    scene: PreparedScene,
    part: PreparedModel,
    *,
    most: int = 400,
    region: Bools | None = None,
    effort: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
) -> Pose:
    """Up to `most` distinct rough poses, best first, that pass through pixels of `region`."""
    levels, seeds = _seeds(scene, part, region)
    if not len(seeds):
        return Pose.stack([])
    images = {index: scene.level(index, part) for index in set(levels.tolist())}

    def search(chosen: Ints, budget: float, salt: int) -> tuple[Floats32, Floats32]:
        batches = int(np.clip(round(budget / len(chosen)), 1, max(16 * effort, 1)))
        jobs = [
            rows[k : k + _SEEDS_PER_JOB // batches + 1]
            for rows in (chosen[levels[chosen] == index] for index in sorted(images))
            for k in range(0, len(rows), _SEEDS_PER_JOB // batches + 1)
        ]
        found = run_jobs(
            lambda rows: try_pairs(
                images[levels[rows[0]]], part.table, part.views.surface, part.diameter_mm, part.size_mm, seeds[rows], batches, salt
            ),
            jobs,
            threads,
        )
        return np.concatenate([p for p, _ in found]), np.concatenate([s for _, s in found])

    # Seeds are sorted by level, so results come back in the order of the sorted indices.
    budget = _BATCHES * effort
    poses, scores = search(np.arange(len(seeds)), budget, 2 * seed)
    promising = np.argsort(-scores, kind="stable")[: int(_SECOND_PASS_SHARE * len(seeds)) + 1]
    more_poses, more_scores = search(np.sort(promising), budget / 2, 2 * seed + 1)
    poses, scores = np.concatenate([poses, more_poses]), np.concatenate([scores, more_scores])
    poses, scores = poses[scores > 0], scores[scores > 0]
    return part.uncentered(poses[best_distinct(part, poses, scores, 0.15, most)])


def _seeds(scene: PreparedScene, part: PreparedModel, region: Bools | None) -> tuple[Ints, Ints]:
    """A grid of usable pixels on each level, where that level suits the object: level, (row, col)."""
    levels, seeds = [np.empty(0, np.int64)], [np.empty((0, 2), np.int64)]
    z = scene.depth_mm[::_SEED_STRIDE, ::_SEED_STRIDE]
    grid = np.s_[::_SEED_STRIDE, ::_SEED_STRIDE]
    in_use = np.bincount(scene.level_index(part.size_mm, z[z > 0]) + 1)[1:]
    for index in np.flatnonzero(in_use).tolist():
        level = scene.level(index, part)
        z = level.depth[grid]
        usable = (z > 0) & (level.normals[grid][..., 2] != 0) & (scene.level_index(part.size_mm, z) == index)
        if region is not None:
            usable &= scene.at_level(region, index)[grid]
        seeds.append(np.argwhere(usable) * _SEED_STRIDE)
        levels.append(np.full(len(seeds[-1]), index))
    return np.concatenate(levels), np.ascontiguousarray(np.concatenate(seeds))
