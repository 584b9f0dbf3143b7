"""Rigid poses, one or a batch."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Bools, Floats, Ints
from sixdof.errors import SixdofError
from sixdof.geometry.checks import numbers
from sixdof.geometry.rotations import from_quaternions

QuaternionOrder: TypeAlias = Literal["xyzw", "wxyz"]

# Passes rotations printed with three decimals or computed in half precision.
_ROTATION_TOLERANCE = 5e-3


class Pose:
    """The map `x -> R x + t`, with `t` in millimetres: one pose, or a batch of N.

    An object's pose maps object to camera. `R` is kept as given, because the benchmarks score it
    as given; `is_rigid` tells whether it is a rotation.
    """

    __slots__ = ("_R", "_t")

    def __init__(self, R: ArrayLike, t: ArrayLike) -> None:
        """`R` is (3, 3) or (N, 3, 3); `t` is (3,) or (N, 3), or the same as columns."""
        self._R = numbers("R", R, (3, 3), batch=True)
        is_column = getattr(t, "shape", ())[-2:] == (3, 1)
        self._t = numbers("t", np.asarray(t)[..., 0] if is_column else t, (3,), batch=True)
        if self._R.shape[:-2] != self._t.shape[:-1]:
            raise SixdofError(f"R has shape {self._R.shape}, but t has shape {self._t.shape}")

    @property
    def R(self) -> Floats:
        """The rotation, read-only."""
        return self._R

    @property
    def t(self) -> Floats:
        """The translation in millimetres, read-only."""
        return self._t

    @property
    def shape(self) -> tuple[int, ...]:
        """`()` for one pose, `(N,)` for a batch."""
        return self._t.shape[:-1]

    @classmethod
    def identity(cls) -> "Pose":
        return cls(np.eye(3), np.zeros(3))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> "Pose":
        """From 4x4 or 3x4 matrices `[R | t]`."""
        rows = 3 if np.asarray(matrix, dtype=object).shape[-2:] == (3, 4) else 4
        array = numbers("the pose matrix", matrix, (rows, 4), batch=True)
        if not np.all(np.abs(array[..., 3:, :] - (0, 0, 0, 1)) < 1e-4):
            raise SixdofError("the pose matrix does not end in the row 0 0 0 1; is it transposed?")
        return cls(array[..., :3, :3], array[..., :3, 3])

    @classmethod
    def from_quaternion(cls, q: ArrayLike, t: ArrayLike, *, order: QuaternionOrder) -> "Pose":
        """From Hamilton quaternions of any length. ROS and SciPy use `xyzw`, MuJoCo `wxyz`."""
        array = numbers("the quaternion", q, (4,), batch=True)
        if not np.linalg.norm(array, axis=-1).all():
            raise SixdofError("the quaternion is zero, so it is no rotation")
        w_first = np.roll(array.reshape(-1, 4), 0 if _scalar_first(order) else 1, axis=1)
        return cls(from_quaternions(w_first).reshape(*array.shape[:-1], 3, 3), t)

    @classmethod
    def from_axis_angle(
        cls, axis: ArrayLike, angle_deg: ArrayLike, t: ArrayLike = (0, 0, 0)
    ) -> "Pose":
        """Right-handed turns about one axis through the origin, followed by the shift `t`."""
        direction = numbers("the axis", axis, (3,))
        if not direction.any():
            raise SixdofError("the axis is zero, so it has no direction")
        cross = np.cross(np.eye(3), direction / np.linalg.norm(direction))
        angle = np.radians(numbers("the angle", angle_deg, (), batch=True))[..., None, None]
        R = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
        return cls(R, np.broadcast_to(numbers("t", t, (3,), batch=True), R.shape[:-1]))

    @classmethod
    def stack(cls, poses: Sequence["Pose"]) -> "Pose":
        """One batch of all the given poses and batches."""
        return cls(
            np.concatenate([np.empty((0, 3, 3)), *(pose.R.reshape(-1, 3, 3) for pose in poses)]),
            np.concatenate([np.empty((0, 3)), *(pose.t.reshape(-1, 3) for pose in poses)]),
        )

    def as_matrix(self) -> Floats:
        """4x4 matrices."""
        matrix = np.zeros((*self.shape, 4, 4))
        matrix[..., :3, :3] = self.R
        matrix[..., :3, 3] = self.t
        matrix[..., 3, 3] = 1
        return matrix

    def as_quaternion(self, *, order: QuaternionOrder) -> Floats:
        """The rotation as unit quaternions with w >= 0."""
        from scipy.spatial.transform import Rotation

        if not self.is_rigid().all():
            raise SixdofError("R is not a rotation, so it has no quaternion")
        rotation = Rotation.from_matrix(self.R.copy())
        return rotation.as_quat(canonical=True, scalar_first=_scalar_first(order))

    def is_rigid(self) -> Bools:
        """Whether `R` is a rotation: not scaled, sheared or mirrored."""
        drift = np.abs(self.R @ self.R.swapaxes(-1, -2) - np.eye(3)).max(axis=(-1, -2))
        return (drift < _ROTATION_TOLERANCE) & (np.linalg.det(self.R) > 0)

    def inverse(self) -> "Pose":
        try:
            R = np.linalg.inv(self.R)
        except np.linalg.LinAlgError:
            raise SixdofError("R is singular, so the pose has no inverse") from None
        return Pose(R, -(R @ self.t[..., None]))

    def apply(self, points: ArrayLike) -> Floats:
        """Move one point (3,) or many (M, 3). A batch of poses adds a leading axis."""
        array = numbers("points", points, (3,), batch=True)
        shift = self.t if array.ndim == 1 else self.t[..., None, :]
        return array @ self.R.swapaxes(-1, -2) + shift

    def __matmul__(self, other: "Pose") -> "Pose":
        """Compose: `T_cam_obj = T_cam_world @ T_world_obj`."""
        if not isinstance(other, Pose):
            return NotImplemented
        return Pose(self.R @ other.R, (self.R @ other.t[..., None])[..., 0] + self.t)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("this is one pose, not a batch")
        return self.shape[0]

    def __bool__(self) -> bool:
        return self.shape != (0,)

    def __getitem__(self, index: int | slice | Ints | Bools) -> "Pose":
        len(self)  # Refuses a single pose.
        return Pose(self.R[index], self.t[index])

    def __iter__(self) -> Iterator["Pose"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        if self.shape:
            return f"<Pose batch of {len(self)}>"
        return f"Pose(R={self.R.tolist()}, t={self.t.tolist()})"

    def __reduce__(self) -> tuple[type["Pose"], tuple[Floats, Floats]]:
        return Pose, (self.R, self.t)


PoseLike: TypeAlias = Pose | Sequence[Pose] | ArrayLike
"""A `Pose`, a list of them, or 4x4 or 3x4 matrices."""


def as_pose(value: PoseLike) -> Pose:
    if isinstance(value, Pose):
        return value
    if isinstance(value, list | tuple) and all(isinstance(item, Pose) for item in value):
        return Pose.stack(value)
    return Pose.from_matrix(value)  # type: ignore[arg-type]


def _scalar_first(order: str) -> bool:
    if order not in ("xyzw", "wxyz"):
        raise SixdofError(f"the quaternion order is {order!r}, expected 'xyzw' or 'wxyz'")
    return order == "wxyz"
