"""The verification stage: one score for each pose, comparable across objects."""

import numpy as np

from sixdof.arrays import Floats, Floats32
from sixdof.estimate import evidence as kinds
from sixdof.estimate.batches import over_levels
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.scene import PreparedScene
from sixdof.geometry.pose import Pose, PoseLike, as_pose

MIN_SCORE = 0.5
"""Right poses mostly score above this, and the best pose of an absent object rarely does."""

_WEIGHT_OF_KNOWN = 0.25  # A small piece of surface fits in more places.


def verify(
    scene: PreparedScene,
    part: PreparedModel,
    poses: PoseLike,
    *,
    rough: bool = False,
    threads: int | None = None,
) -> Floats:
    """Score a batch of poses from 0 to 1.

    Each is rendered and weighed at two pixel sizes, unless `rough` takes a stored view and one.
    """
    samples = 128 if rough else 512

    poses = Pose.stack([as_pose(poses)])

    def work(index: int, matrices: Floats32) -> Floats:
        views = part.views if rough else part.views_of(matrices, samples)
        shared = views, not rough, part.extremes, part.size_mm, matrices, samples
        levels = [
            scene.level(k, part) for k in ([index] if rough or not index else [index, index - 1])
        ]
        return np.mean(
            [
                _weigh(kinds.gather_evidence(level, *shared).T.astype(np.float64))
                for level in levels
            ],
            axis=0,
        )

    return over_levels(work, scene, part, part.centered(poses), threads) if poses else np.empty(0)


def _weigh(e: Floats) -> Floats:
    """Support, out of what could have been seen, discounted by each reason for doubt."""
    # Shading and highlights put some colours off in any pose.
    off_color = np.maximum(e[kinds.OFF_COLOR] - 0.1 * e[kinds.FIT], 0)
    support = e[kinds.FIT] - off_color + 0.7 * e[kinds.EDGES] + 0.3 * e[kinds.CONTACTS]
    observable = 1 - 0.5 * e[kinds.MISSING] - 0.9 * e[kinds.COVERED_UP]
    doubt = (
        4.0 * e[kinds.FREE]
        + 0.6 * e[kinds.SUNK]
        + 3.0 * np.maximum(e[kinds.IN_PLANE] - 0.1 * e[kinds.NEAR], 0)
        + 2.5 * e[kinds.LEAKS]
        + 1.0 * (1 - e[kinds.WHOLE])
        + 0.5 * (1 - e[kinds.FIT] / (e[kinds.NEAR] + 1e-6))
        + 1.0 * off_color
        + 3.0 * np.maximum(e[kinds.CUT] - 0.03, 0)
        + 8.0 * np.maximum(e[kinds.GRAIN] - 0.03, 0)
    )
    return (np.minimum(support / (1.7 * observable), 1) ** 0.7 * np.exp(-doubt)) ** 0.77 * e[
        kinds.KNOWN
    ] ** _WEIGHT_OF_KNOWN
