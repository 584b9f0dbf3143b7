"""The entries of BOP's JSON files."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta, Struct, field

from sixdof.arrays import Floats
from sixdof.errors import SixdofError
from sixdof.geometry.camera import Camera, intrinsic_matrix
from sixdof.geometry.model import Model
from sixdof.geometry.symmetries import Symmetries

LARGEST_ID = 2**53

Id: TypeAlias = Annotated[int, Meta(ge=0, le=LARGEST_ID)]
Positive: TypeAlias = Annotated[float, Meta(gt=0)]
Numbers: TypeAlias = Sequence[float | list[float]]
"""A vector or a matrix, row by row: flat as BOP writes it, or nested."""


def flat(name: str, values: Numbers, count: int) -> list[float]:
    out = [x for row in values for x in (row if isinstance(row, list) else (row,))]
    if len(out) != count:
        raise SixdofError(f"{name} has {len(out)} numbers, expected {count}")
    return out


class CameraEntry(Struct, omit_defaults=True):
    """`camera.json`, or one image in `scene_camera.json`."""

    cam_K: Numbers | None = None
    cam_model: dict[str, Any] | None = None
    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    depth_scale: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    width: Id | None = None
    height: Id | None = None
    cam_R_w2c: Any = None
    cam_t_w2c: Any = None

    @classmethod
    def from_camera(cls, camera: Camera) -> "CameraEntry":
        (fx, _, cx), (_, fy, cy), _ = camera.K.tolist()
        return cls(fx=fx, fy=fy, cx=cx, cy=cy, width=camera.width, height=camera.height)

    def matrix(self) -> Floats:
        if self.cam_model and self.cam_K is None:
            name = str(self.cam_model.get("projection_model_type", "without a name"))[:80]
            raise SixdofError(f"the camera model {name} is not supported; only a pinhole cam_K is")
        values = [self.fx, 0, self.cx, 0, self.fy, self.cy, 0, 0, 1]
        if self.cam_K is not None:
            values = list(flat("cam_K", self.cam_K, 9))
        if None in values:
            raise SixdofError("expected a pinhole camera: cam_K, or fx, fy, cx and cy")
        return intrinsic_matrix(np.array(values).reshape(3, 3))


class PoseEntry(Struct, gc=False):
    """One instance in `scene_gt.json`."""

    obj_id: Id
    cam_R_m2c: Numbers
    cam_t_m2c: Numbers


class VisibilityEntry(Struct, gc=False):
    """What scoring needs of one instance in `scene_gt_info.json`."""

    visib_fract: float


class InfoEntry(VisibilityEntry, gc=False):
    """The whole of it. A box is x, y and the width and height less one; four -1 if none shows."""

    bbox_obj: list[int]
    bbox_visib: list[int]
    px_count_all: int
    px_count_valid: int
    px_count_visib: int


class TargetEntry(Struct, gc=False, omit_defaults=True):
    """A row of a targets file. BOP24's files name the image only."""

    scene_id: Id
    im_id: Id
    obj_id: Id | None = None
    inst_count: Id | None = None


class AxisEntry(Struct):
    axis: Numbers
    offset: Numbers = field(default_factory=lambda: [0.0, 0.0, 0.0])


class ModelEntry(Struct, omit_defaults=True):
    """One object in `models_info.json`."""

    diameter: Positive | None = None
    min_x: float | None = None
    min_y: float | None = None
    min_z: float | None = None
    size_x: float | None = None
    size_y: float | None = None
    size_z: float | None = None
    symmetries_discrete: Sequence[Numbers] = ()
    symmetries_continuous: list[AxisEntry] = []
    name: Any = None

    @classmethod
    def from_model(cls, model: Model, name: str | None = None) -> "ModelEntry":
        low, high = model.mesh.bounds
        entry = cls(model.diameter_mm, *low.tolist(), *(high - low).tolist())
        entry.name = name
        entry.symmetries_discrete = model.symmetries.discrete.as_matrix().reshape(-1, 16).tolist()
        entry.symmetries_continuous = [
            AxisEntry(axis.tolist(), at.tolist()) for axis, at in model.symmetries.continuous
        ]
        return entry

    def symmetries(self) -> Symmetries:
        if any(
            len(move) in (4, 7) and not isinstance(move[0], list)
            for move in self.symmetries_discrete
        ):
            raise SixdofError("a discrete symmetry looks like a quaternion; give a 4x4 matrix")
        moves = [flat("a discrete symmetry", move, 16) for move in self.symmetries_discrete]
        return Symmetries(
            np.reshape(moves, (-1, 4, 4)),
            [
                (flat("axis", a.axis, 3), flat("offset", a.offset, 3))
                for a in self.symmetries_continuous
            ],
        )
