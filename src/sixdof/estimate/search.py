"""The whole method: propose, refine, verify, choose; then again on what is left of the image."""

import math
from collections.abc import Mapping

import numpy as np

from sixdof.arrays import Bools, Floats
from sixdof.estimate.batches import best_distinct
from sixdof.estimate.choose import Choice, choose
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.propose import propose
from sixdof.estimate.refine import refine
from sixdof.estimate.scene import PreparedScene
from sixdof.estimate.verify import verify
from sixdof.geometry.pose import Pose
from sixdof.parallel import run_jobs, thread_count

CONFIDENT = 0.5
_MOST_ROUNDS = 8
N=[400,40,8]


def search(scene, parts, counts, regions, min_score, effort, seed, threads):
    left = dict(counts)
    found: list[Choice] = []
    candidates = {i: (Pose.stack([]), np.empty(0)) for i in counts}
    whole = scene
    for round_ in range(_MOST_ROUNDS):
        wanted = [i for i in left if left[i] >= 1]
        inner = 1 if len(wanted) >= 2 * thread_count(threads) else threads

        def look(i):
            part = parts[i]
            expected = left[i] if left[i] < math.inf else 2 + sum(c.obj_id == i for c in found)
            poses = propose(scene, part, most=N[0] + 50 * expected, region=regions.get(i), effort=effort, seed=seed * _MOST_ROUNDS + round_, threads=inner)
            poses = Pose.stack([refine(scene, part, poses, "rough", threads=inner), candidates[i][0]])
            poses = _best(scene, part, poses, N[1] + 10 * expected, inner)
            poses = refine(scene, part, poses, threads=inner)
            poses = _best(scene, part, poses, N[2] + 4 * expected, inner)
            return poses, verify(scene, part, poses, threads=inner)

        candidates = dict(zip(wanted, run_jobs(look, wanted, threads if inner == 1 else 1)))
        chosen, scene = choose(scene, parts, candidates, left, max(CONFIDENT, min_score))
        found += chosen
        for c in chosen:
            left[c.obj_id] -= 1
        if max(left.values()) < 1 or (round_ and not chosen):
            break
    found += choose(scene, parts, candidates, left, min_score)[0]
    poses = run_jobs(lambda c: refine(whole, parts[c.obj_id], Pose.stack([c.pose]), "fine", threads=1)[0], found, threads)
    return [Choice(c.obj_id, p, c.score) for c, p in zip(found, poses)]


def _best(scene, part, poses, most, threads):
    scores = verify(scene, part, poses, rough=True, threads=threads)
    return poses[best_distinct(part, part.centered(poses), scores, 0.1, most)]
