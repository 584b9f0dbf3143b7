"""An object as the benchmarks know it."""

from dataclasses import dataclass

from sixdof.errors import SixdofError
from sixdof.geometry.checks import positive
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.symmetries import Symmetries


@dataclass(frozen=True, eq=False, init=False)
class Model:
    """A mesh with its symmetries (by default none) and diameter (by default the mesh's)."""

    mesh: Mesh
    symmetries: Symmetries
    diameter_mm: float

    def __init__(
        self, mesh: Mesh, symmetries: Symmetries | None = None, diameter_mm: float | None = None
    ) -> None:
        if not isinstance(mesh, Mesh):
            raise SixdofError(f"expected a sixdof.Mesh, not a {type(mesh).__name__}; see read_mesh")
        diameter = mesh.diameter_mm if diameter_mm is None else positive("diameter", diameter_mm)
        vars(self).update(mesh=mesh, symmetries=symmetries or Symmetries(), diameter_mm=diameter)


def as_model(value: Model | Mesh) -> Model:
    return value if isinstance(value, Model) else Model(value)
