"""The rigid moves that leave an object looking the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats
from sixdof.errors import SixdofError
from sixdof.geometry.checks import numbers
from sixdof.geometry.pose import Pose, PoseLike, as_pose

STEPS_PER_TURN = math.ceil(math.pi / 0.01)
"""BOP samples an axis so that no vertex moves more than 1% of the diameter in one step."""

_MOST_POSES = 100_000


@dataclass(frozen=True, eq=False, init=False)
class Symmetries:
    """Discrete symmetries (without the identity) and axes of continuous symmetry."""

    discrete: Pose
    continuous: tuple[tuple[Floats, Floats], ...]
    """For each axis, its direction and a point on it."""

    def __init__(
        self, discrete: PoseLike = (), continuous: Sequence[tuple[ArrayLike, ArrayLike]] = ()
    ) -> None:
        moves = Pose.stack([as_pose(discrete)])
        if not (rigid := moves.is_rigid()).all():
            raise SixdofError(
                f"discrete symmetry {rigid.argmin()} is not a rotation; "
                "a mirrored or scaled copy is no pose of the object"
            )
        axes = tuple(
            (numbers("axis", axis, (3,)), numbers("offset", offset, (3,)))
            for axis, offset in continuous
        )
        if not all(axis.any() for axis, _ in axes):
            raise SixdofError("the axis of a continuous symmetry is zero")
        if (size := (len(moves) + 1) * max(len(axes) * STEPS_PER_TURN, 1)) > _MOST_POSES:
            raise SixdofError(f"the symmetries make {size:,} poses; the limit is {_MOST_POSES:,}")
        vars(self).update(discrete=moves, continuous=axes)

    @cached_property
    def poses(self) -> Pose:
        """BOP's symmetry set, the identity first: each discrete move under each sampled turn."""
        moves = Pose.stack([Pose.identity(), self.discrete])
        if not self.continuous:
            return moves
        angles_deg = np.arange(STEPS_PER_TURN) * (360 / STEPS_PER_TURN)
        spins = [(Pose.from_axis_angle(axis, angles_deg).R, at) for axis, at in self.continuous]
        turns = Pose.stack([Pose(R, at - R @ at) for R, at in spins])
        return Pose.stack([turns @ move for move in moves])

    def __reduce__(self) -> tuple[Any, ...]:
        return Symmetries, (self.discrete, self.continuous)
