"""The symmetries of a mesh file, with its texture."""

from sixdof.formats.files import StrPath
from sixdof.formats.meshes import read_mesh
from sixdof.formats.textures import read_texture
from sixdof.symmetry.finder import SymmetryReport, find_symmetries


def symmetries_of_file(
    path: StrPath,
    tolerance: float | str | None = None,
    *,
    units: str | None = None,
    color: bool = True,
    near_misses: bool = True,
) -> SymmetryReport:
    """As `find_symmetries`. A texture counts all over the surface, not only at the vertices."""
    mesh = read_mesh(path, units, textures=False)
    texture = read_texture(path, mesh) if color else None
    paint = color if texture is None else texture
    return find_symmetries(mesh, tolerance, color=paint, near_misses=near_misses)
