"""A mesh made ready for the search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sixdof.arrays import Bytes, Floats32
from sixdof.errors import SixdofError
from sixdof.estimate.colors import color_mismatches, color_palette
from sixdof.estimate.pairs import PairTable, build_pair_table
from sixdof.estimate.views import COLOR, Views, sample_views, stored_directions
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model, as_model
from sixdof.geometry.pose import Pose
from sixdof.geometry.remesh import simplified, without_loose_vertices
from sixdof.symmetry.finder import find_symmetries

STORED_SAMPLES = 256
_VIEW_DISTANCE = 6.0


@dataclass(frozen=True, eq=False, repr=False)
class PreparedModel:
    """Made by `prepare_model`. All but `model` is in a frame at the centre of the mesh's box."""

    model: Model
    mesh: Mesh
    """A lighter copy to render."""
    palette: Bytes
    """The nearest surface colour on a grid over the mesh; empty if it has no colours."""
    views: Views
    table: PairTable

    def __post_init__(self) -> None:
        for name in ("size_mm", "extremes", "foreign_colors", "landmarks"):
            getattr(self, name)  # Derived now, so that the first frame does not pay for them.

    @property
    def diameter_mm(self) -> float:
        return self.model.diameter_mm

    @cached_property
    def size_mm(self) -> float:
        """The length that tolerances scale with: the diameter, or less for a slender object."""
        girth = 1.6 * float(np.sqrt(self.views.area.mean()))
        return float(np.clip(girth, 0.35 * self.diameter_mm, self.diameter_mm))

    @cached_property
    def extremes(self) -> Floats32:
        """(3, N): points that reach farthest in directions all round."""
        points = self.views.outline[::4, :3].swapaxes(1, 2).reshape(-1, 3)
        farthest = (points @ stored_directions()[::5].T).argmax(axis=0)
        return points[np.unique(farthest)].T.copy()

    @cached_property
    def foreign_colors(self) -> Floats32:
        """For each bin of RGB, from 0 if the object has that colour to 1 if it has none like it."""
        return color_mismatches(
            self.views.surface[self.views.known > 0][::3, COLOR : COLOR + 3, 0].copy()
        )

    def centered(self, poses: Pose) -> Floats32:
        """The object's poses as 3x4 matrices from the centred frame, as kernels take them."""
        moved = Pose.stack([poses]) @ Pose(np.eye(3), self.model.mesh.center)
        return moved.as_matrix()[:, :3].astype(np.float32)

    def uncentered(self, matrices: Floats32) -> Pose:
        """The reverse of `centered`. One Newton step makes R a rotation in double precision."""
        R = matrices[:, :, :3].astype(np.float64)
        R = 1.5 * R - 0.5 * R @ R.swapaxes(1, 2) @ R
        return Pose(R, matrices[:, :, 3] - R @ self.model.mesh.center)

    def views_of(self, matrices: Floats32, samples: int) -> Views:
        """Render the view that each of these centred poses shows."""
        eyes = -np.einsum("nji,nj->ni", matrices[:, :, :3], matrices[:, :, 3])
        return sample_views(self.mesh, self.palette, eyes, samples)

    @cached_property
    def landmarks(self) -> Floats32:
        """(copies, 3, 3): three points that fix a pose, under each discrete symmetry.

        They lie on the axis of a continuous symmetry, so that turns about it do not move them.
        """
        symmetries, center = self.model.symmetries, self.model.mesh.center
        points = center + self.diameter_mm * 0.4 * np.array(
            [[1, 0, 0], [-0.5, 0.87, 0], [-0.5, -0.87, 0]]
        )
        if symmetries.continuous:
            axis, at = symmetries.continuous[0]
            axis = axis / np.linalg.norm(axis)
            reach = 0.4 * self.diameter_mm * (len(symmetries.continuous) == 1)
            points = at + axis * ((center - at) @ axis + reach * np.array([[-1], [0], [1]]))
        copies = Pose.stack([Pose.identity(), symmetries.discrete]).apply(points)
        return (copies - center).astype(np.float32)

    def __repr__(self) -> str:
        return f"<PreparedModel, {self.diameter_mm:.0f} mm across>"


def prepare_model(model: Model | Mesh) -> PreparedModel:
    """Sample the views and index the point pairs of a mesh in millimetres.

    A bare mesh has its symmetries found; a `Model` keeps those that it has.
    """
    if isinstance(model, Mesh) and model.seen is None:
        model = find_symmetries(model, near_misses=False).model
    model = as_model(model)
    if (tidy := without_loose_vertices(model.mesh)) is not model.mesh:
        model = Model(tidy, model.symmetries)
    diameter = model.diameter_mm
    mesh = simplified(model.mesh, diameter)
    shift = Pose(np.eye(3), model.mesh.center)
    symmetries = shift.inverse() @ model.symmetries.poses @ shift
    radius = float(np.linalg.norm(mesh.vertices, axis=1).max())
    palette = color_palette(model.mesh, radius, symmetries)
    eyes = stored_directions() * _VIEW_DISTANCE * diameter
    views = sample_views(mesh, palette, eyes, STORED_SAMPLES)
    table = build_pair_table(views, diameter, symmetries)
    if not len(table.pairs):
        raise SixdofError("the mesh shows too little surface to be found; is it a line or dust?")
    return PreparedModel(model, mesh, palette, views, table)
