"""The whole method: propose, refine, verify, choose; then again on what is left of the image."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sixdof.arrays import Bools, Floats
from sixdof.estimate.batches import best_distinct
from sixdof.estimate.choose import Choice, choose, support_within
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.propose import propose
from sixdof.estimate.refine import refine
from sixdof.estimate.scene import PreparedScene
from sixdof.estimate.verify import MIN_SCORE, verify
from sixdof.geometry.pose import Pose
from sixdof.parallel import run_jobs, thread_count

_MOST_ROUNDS = 12
_EFFORT_OF_SECOND_ROUND = 2.0  # What the first round missed is hidden or small.
_MOST_EXPECTED_A_ROUND = 150


@dataclass(frozen=True)
class Settings:
    effort: float = 1.0
    seed: int = 0
    threads: int | None = None


@dataclass(frozen=True, eq=False)
class Query:
    """What is asked about one object."""

    part: PreparedModel
    count: float
    """Infinite if unknown."""
    min_score: float
    region: Bools | None = None


def search(scene: PreparedScene, queries: Mapping[int, Query], settings: Settings) -> list[Choice]:
    """The instances of all the objects, best first.

    Each round accepts the confident poses and takes their pixels out of the search. What they hid
    or crowded out then stands out in the next.
    """
    parts = {i: query.part for i, query in queries.items()}
    left = {i: query.count for i, query in queries.items()}
    confident = {i: max(query.min_score, MIN_SCORE) for i, query in queries.items()}
    candidates: dict[int, tuple[Pose, Floats]] = dict.fromkeys(
        queries, (Pose.stack([]), np.empty(0))
    )
    wanted, rest = [i for i in left if left[i]], scene
    found: list[Choice] = []
    for attempt in range(_MOST_ROUNDS):
        # Many objects are spread over the threads; a few spread their own work.
        across = len(wanted) >= 2 * thread_count(settings.threads)
        own = replace(
            settings,
            effort=settings.effort * (_EFFORT_OF_SECOND_ROUND if attempt == 1 else 1),
            seed=settings.seed * _MOST_ROUNDS + attempt,
            threads=1 if across else settings.threads,
        )
        so_far = Counter(choice.obj_id for choice in found)
        jobs = [
            (
                rest,
                queries[i],
                left[i] if left[i] < math.inf else 3 + 2 * so_far[i],
                candidates[i][0],
                own,
            )
            for i in wanted
        ]
        outcomes = run_jobs(lambda job: _candidates(*job), jobs, settings.threads if across else 1)
        for i, (poses, scores) in zip(wanted, outcomes, strict=True):
            accepted = Pose.stack([choice.pose for choice in found if choice.obj_id == i])
            candidates[i] = poses, _favor_piles(parts[i], poses, scores, accepted)
        chosen, rest = choose(rest, parts, candidates, left, confident)
        found += chosen
        gained = Counter(choice.obj_id for choice in chosen)
        left = {i: left[i] - gained[i] for i in left}
        # Each object has two rounds, and more while the image keeps giving way.
        wanted = [
            i
            for i in wanted
            if left[i] and (not attempt or gained[i] or (chosen and left[i] < math.inf))
        ]
        if not wanted:
            break
    found += choose(rest, parts, candidates, left, {i: q.min_score for i, q in queries.items()})[0]

    def polish(choice: Choice) -> Choice:
        poses = refine(scene, parts[choice.obj_id], Pose.stack([choice.pose]), "fine", threads=1)
        return replace(choice, pose=poses[0])

    return sorted(run_jobs(polish, found, settings.threads), key=lambda choice: -choice.score)


def search_near(
    scene: PreparedScene, part: PreparedModel, start: Pose, settings: Settings
) -> tuple[Pose, float]:
    """The best pose that ICP reaches from `start` or from poses scattered around it."""
    random, count = np.random.default_rng(settings.seed), int(200 * settings.effort)
    turns = Pose.from_quaternion(
        np.c_[random.normal(0, 0.06, (count, 3)), np.ones(count)],
        np.zeros((count, 3)),
        order="xyzw",
    )
    R, center = turns.R @ start.R, part.model.mesh.center
    shifts = random.normal(0, (0.06, 0.06, 0.15), (count, 3)) * part.diameter_mm
    scattered = Pose(R, start.apply(center) + shifts - R @ center)
    poses = refine(scene, part, Pose.stack([start, scattered]), "rough", threads=settings.threads)
    poses = _narrow(scene, part, poses, 1, settings)
    scores = verify(scene, part, poses, threads=settings.threads)
    best = refine(scene, part, poses[np.argsort(-scores, kind="stable")[:1]], "fine", threads=1)
    return best[0], float(verify(scene, part, best, threads=1)[0])


def _candidates(
    scene: PreparedScene, query: Query, expected: float, earlier: Pose, settings: Settings
) -> tuple[Pose, Floats]:
    """Scored poses of one object, best first: new ones, and `earlier` ones not accepted."""
    part, expected = query.part, int(min(expected, _MOST_EXPECTED_A_ROUND))
    poses = propose(
        scene,
        part,
        most=int((1400 + 100 * expected) * math.sqrt(settings.effort)),
        region=query.region,
        effort=settings.effort * max(expected / 20, 1),
        seed=settings.seed,
        threads=settings.threads,
    )
    poses = Pose.stack([refine(scene, part, poses, "rough", threads=settings.threads), earlier])
    if query.region is not None:
        poses = poses[support_within(scene, part, part.centered(poses), query.region) > 0.6]
    # The earlier best also stay as they are, since more ICP can move a hidden object off its peak.
    poses = Pose.stack([_narrow(scene, part, poses, expected, settings), earlier[: expected + 1]])
    scores = verify(scene, part, poses, threads=settings.threads)
    order = np.argsort(-scores, kind="stable")
    return poses[order], scores[order]


def _favor_piles(part: PreparedModel, poses: Pose, scores: Floats, accepted: Pose) -> Floats:
    """Between two instances of an object, a third takes less evidence to believe."""
    center = part.model.mesh.center
    gaps = np.linalg.norm(poses.apply(center)[:, None] - accepted.apply(center), axis=2)
    return np.where((gaps < part.diameter_mm).sum(axis=1) >= 2, scores**0.7, scores)


def _narrow(
    scene: PreparedScene, part: PreparedModel, poses: Pose, expected: int, settings: Settings
) -> Pose:
    """From many roughly aligned poses to a few that are aligned and worth rendering."""

    def best(poses: Pose, most: int, within: float) -> Pose:
        """Up to `most`, and none that scores under `within` times the last one wanted."""
        scores = verify(scene, part, poses, rough=True, threads=settings.threads)
        most = math.ceil(most * math.sqrt(settings.effort))
        kept = best_distinct(part, part.centered(poses), scores, 0.1, most)
        last_wanted = scores[kept[:expected]].min(initial=1)
        return poses[kept[scores[kept] >= within * last_wanted]]

    poses = refine(scene, part, best(poses, 60 + 10 * expected, 0.3), threads=settings.threads)
    return best(poses, 10 + 4 * expected, 0.6)
