"""Running a kernel over many poses, each at the pyramid level that suits its size."""

from collections.abc import Callable

import numpy as np

from sixdof.arrays import Floats32, Ints
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.scene import Level, PreparedScene
from sixdof.geometry.tuples import dot, rows_of, subtract, transform
from sixdof.jit import kernel
from sixdof.parallel import run_jobs, thread_count


def over_levels(
    work: Callable[[Level, Floats32], Floats32],
    scene: PreparedScene,
    part: PreparedModel,
    poses: Floats32,
    threads: int | None,
    finer: int = 0,
) -> Floats32:
    """`work(level, some centred poses)` for all of at least one pose, with a row for each."""
    indices = np.maximum(scene.level_index(part.size_mm, poses[:, 2, 3]) - finer, 0)
    jobs = []
    for index in set(indices.tolist()):
        level, rows = scene.level(index, part), np.flatnonzero(indices == index)
        jobs += [
            (level, rows[k :: thread_count(threads)])
            for k in range(min(thread_count(threads), len(rows)))
        ]
    results = run_jobs(lambda job: work(job[0], poses[job[1]]), jobs, threads)
    return np.concatenate(results)[np.argsort(np.concatenate([rows for _, rows in jobs]))]


def best_distinct(
    part: PreparedModel, poses: Floats32, scores: Floats32, radius: float, most: int
) -> Ints:
    """The best centred poses, without any that lie within `radius` diameters of a better one."""
    order = np.argsort(-scores, kind="stable")
    return order[_distinct(poses[order], part.landmarks, radius * part.diameter_mm, most)]


@kernel
def _distinct(poses: Floats32, landmarks: Floats32, radius: float, most: int) -> Ints:
    kept, count = np.empty(most, np.int64), 0
    for index in range(len(poses)):
        T, is_new = rows_of(poses[index]), True
        for k in range(count):
            other = rows_of(poses[kept[k]])
            if abs(other[0][3] - T[0][3]) > 2 * radius or abs(other[1][3] - T[1][3]) > 2 * radius:
                continue
            for copy in range(len(landmarks)):
                farthest = 0.0
                for n in range(3):
                    own = transform(T, (landmarks[0, n, 0], landmarks[0, n, 1], landmarks[0, n, 2]))
                    twin = landmarks[copy, n, 0], landmarks[copy, n, 1], landmarks[copy, n, 2]
                    gap = subtract(own, transform(other, twin))
                    farthest = max(farthest, dot(gap, gap))
                is_new &= farthest > radius**2
            if not is_new:
                break
        if is_new:
            kept[count] = index
            count += 1
            if count == most:
                break
    return kept[:count]
