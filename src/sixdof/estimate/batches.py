"""Running a kernel over many poses, each at the pyramid level that suits its size."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Floats, Floats32, Ints
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.pinhole import vector_at
from sixdof.estimate.scene import PreparedScene
from sixdof.geometry.tuples import Matrix, dot, rows_of, subtract, transform
from sixdof.jit import kernel, leaf
from sixdof.parallel import run_jobs, thread_count


def over_levels(
    work: Callable[[int, Floats32], NDArray[Any]],
    scene: PreparedScene,
    part: PreparedModel,
    poses: Floats32,
    threads: int | None,
) -> NDArray[Any]:
    """`work(level index, some centred poses)` for all of at least one pose, with a row for each."""
    indices = scene.level_index(part.size_mm, poses[:, 2, 3]).clip(0)
    shares, jobs = thread_count(threads), []
    for index in set(indices.tolist()):
        rows = np.flatnonzero(indices == index)
        jobs += [(index, rows[k::shares]) for k in range(min(shares, len(rows)))]
    results = run_jobs(lambda job: work(job[0], poses[job[1]]), jobs, threads)
    return np.concatenate(results)[np.argsort(np.concatenate([rows for _, rows in jobs]))]


def best_distinct(
    part: PreparedModel, poses: Floats32, scores: Floats | Floats32, radius: float, most: int
) -> Ints:
    """The best centred poses, without any that lie within `radius` diameters of a better one."""
    order = np.argsort(-scores, kind="stable")
    if most < 1:
        return order[:0]
    return order[_distinct(poses[order], part.landmarks, radius * part.diameter_mm, int(most))]


@kernel
def _distinct(poses: Floats32, landmarks: Floats32, radius: float, most: int) -> Ints:
    kept, count = np.empty(most, np.int64), 0
    # Kept poses are chained by the strip of x that they lie in, so only three strips are compared.
    strips, latest = 1024, np.empty(1024, np.int64)
    earlier = np.empty(most, np.int64)
    for strip in range(strips):
        latest[strip] = -1
    for index in range(len(poses)):
        T, is_new = rows_of(poses[index]), True
        strip = int(np.floor(T[0][3] / radius))
        for near in range(strip - 1, strip + 2):
            k = latest[near % strips]
            while k >= 0 and is_new:
                other = rows_of(poses[kept[k]])
                is_new = abs(other[1][3] - T[1][3]) > radius or _differ(T, other, landmarks, radius)
                k = earlier[k]
        if is_new:
            kept[count], earlier[count], latest[strip % strips] = (
                index,
                latest[strip % strips],
                count,
            )
            count += 1
            if count == most:
                break
    return kept[:count]


@leaf
def _differ(A: Matrix, B: Matrix, landmarks: Floats32, radius: float) -> bool:
    """Whether, under every symmetry, some landmark is over `radius` apart."""
    for copy in range(len(landmarks)):
        farthest = 0.0
        for n in range(3):
            gap = subtract(
                transform(A, vector_at(landmarks, 0, n)),
                transform(B, vector_at(landmarks, copy, n)),
            )
            farthest = max(farthest, dot(gap, gap))
        if farthest <= radius**2:
            return False
    return True
