"""The proposal stage: rough poses of one object, from seeds all over the image."""

import numpy as np

from sixdof.arrays import Bools, Floats, Floats32, Ints
from sixdof.estimate.batches import best_distinct
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.regions import region_from
from sixdof.estimate.sampling import try_pairs
from sixdof.estimate.scene import PreparedScene
from sixdof.geometry.pose import Pose
from sixdof.parallel import run_jobs

_SEED_STRIDE = 3
_BATCHES_PER_SEED, _BATCHES = 0.8, (2_500, 11_000)
"""The batches of poses that the first pass tries at effort 1, and the range of their total."""
_SECOND_PASS_SHARE = 0.15
_FEWEST_KEPT, _KEPT_PER_BATCH = 100, 0.2  # A plain scene needs fewer proposals than clutter.
_MOST_BATCHES = 16
_BATCHES_PER_JOB = 800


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
    levels, seeds, priors = _seeds(scene, part, region_from(region, None, scene.depth_mm.shape))
    if not len(seeds):
        return Pose.stack([])

    def search(weights: Floats, budget: float, salt: int) -> tuple[Floats32, Floats32]:
        """Share `budget` batches among the seeds by weight."""
        shares = np.minimum(weights * (budget / weights.sum()), _MOST_BATCHES * effort)
        ends = np.floor(np.cumsum(shares) + salt * 0.37 % 1).astype(np.int64)
        batches = np.diff(ends, prepend=0)
        jobs = np.split(
            np.arange(len(seeds)),
            1 + np.flatnonzero(np.diff(ends // _BATCHES_PER_JOB) | np.diff(levels)),
        )

        def work(rows: Ints) -> tuple[Floats32, Floats32]:
            level = scene.level(int(levels[rows[0]]), part)
            lengths = part.diameter_mm, part.size_mm
            return try_pairs(
                level, part.table, part.views.surface, *lengths, seeds[rows], batches[rows], salt
            )

        poses, scores = zip(*run_jobs(work, jobs, threads), strict=True)
        return np.concatenate(poses), np.concatenate(scores)

    budget = effort * float(np.clip(_BATCHES_PER_SEED * len(seeds), *_BATCHES))
    poses, scores = search(priors**3, budget, 2 * seed)
    promising = scores >= np.quantile(scores, 1 - _SECOND_PASS_SHARE)
    more_poses, more_scores = search(promising * priors, budget / 2, 2 * seed + 1)
    poses, scores = np.concatenate([poses, more_poses]), np.concatenate([scores, more_scores])
    poses, scores = poses[scores > 0], scores[scores > 0]
    most = min(most, _FEWEST_KEPT + int(_KEPT_PER_BATCH * budget))
    return part.uncentered(poses[best_distinct(part, poses, scores, 0.15, most)])


def _seeds(
    scene: PreparedScene, part: PreparedModel, region: Bools | None
) -> tuple[Ints, Ints, Floats]:
    """A grid of pixels on each level, where that level suits the object: level, place and prior."""
    levels, seeds, priors = [np.empty(0, np.int64)], [np.empty((0, 2), np.int64)], [np.empty(0)]
    grid = np.s_[::_SEED_STRIDE, ::_SEED_STRIDE]
    z = scene.depth_mm[grid]
    in_use = np.bincount(scene.level_index(part.size_mm, z[z > 0]) + 1)[1:]
    for index in np.flatnonzero(in_use).tolist():
        level = scene.level(index, part)
        z = level.depth[grid]
        usable = (z > 0) & (level.normals[grid][..., 2] != 0)
        usable &= scene.level_index(part.size_mm, z) == index
        if region is not None:
            usable &= scene.at_level(region, index)[grid]
        seeds.append(np.argwhere(usable) * _SEED_STRIDE)
        levels.append(np.full(len(seeds[-1]), index))
        priors.append(level.prior[grid][usable])
    return np.concatenate(levels), np.concatenate(seeds).copy(), np.concatenate(priors)
