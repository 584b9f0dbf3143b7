"""Mesh files of every supported kind."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath, read_bytes, write_bytes
from sixdof.formats.gltf import check_glb
from sixdof.formats.layout import listing
from sixdof.formats.mesh_parts import joined, load_parts
from sixdof.formats.obj import parse_obj
from sixdof.formats.ply import encode_ply, parse_ply
from sixdof.formats.step import parse_step
from sixdof.formats.stl import parse_stl
from sixdof.formats.textures import names_texture, textured
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.units import millimetres_per

# glTF prescribes metres, but many CAD exports hold millimetres. No part is 4 m or more across.
_LARGEST_GLB_IN_METRES = 4.0


def read_mesh(path: StrPath, units: str | None = None, *, textures: bool = True) -> Mesh:
    """Read a PLY, OBJ, STL, GLB or STEP file whose lengths are in `units` (mm, cm, in or m).

    The default is millimetres, and metres for a GLB file that is under 4 units across. A STEP
    file states its own unit. With `textures`, a texture image that the file names gives the vertex
    colours, if it can be read.
    """
    suffix = Path(path).suffix.lower()
    with located(path):
        if suffix not in MESH_PARSERS:
            raise SixdofError(f"not a mesh format that sixdof reads ({', '.join(MESH_PARSERS)})")
        data = read_bytes(path)
        mesh = MESH_PARSERS[suffix](data)
    if textures and mesh.colors is None and names_texture(data):
        mesh = textured(mesh, Path(path))
    if units is None:
        small = np.ptp(mesh.bounds, axis=0).max() < _LARGEST_GLB_IN_METRES
        units = "m" if suffix == ".glb" and small else "mm"
    factor = 1 if MESH_PARSERS[suffix] is parse_step else millimetres_per(units)
    return mesh if factor == 1 else mesh.with_vertices(mesh.vertices * factor)


def meshes_in(folder: Path) -> list[Path]:
    """The mesh files in a folder, by name."""
    return [path for path in listing(folder).values() if path.suffix.lower() in MESH_PARSERS]


def write_mesh(path: StrPath, mesh: Mesh) -> None:
    """Write a binary PLY file in millimetres."""
    if Path(path).suffix.lower() != ".ply":
        raise SixdofError(f"{path}: meshes are written as PLY; end the name in .ply")
    write_bytes(path, encode_ply(mesh))


def _parse_glb(data: bytes) -> Mesh:
    check_glb(data)
    return joined(load_parts(io.BytesIO(data), "glb"))


MESH_PARSERS: dict[str, Callable[[bytes], Mesh]] = {
    ".ply": parse_ply,
    ".obj": parse_obj,
    ".stl": parse_stl,
    ".glb": _parse_glb,
    ".step": parse_step,
    ".stp": parse_step,
}
