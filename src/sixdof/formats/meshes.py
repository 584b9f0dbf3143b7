"""Mesh files of every supported kind."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.extras import require
from sixdof.formats.files import StrPath, read_bytes, write_bytes
from sixdof.formats.layout import listing
from sixdof.formats.obj import parse_obj
from sixdof.formats.ply import encode_ply, parse_ply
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
    factor = 1 if MESH_PARSERS[suffix] is _parse_step else millimetres_per(units)
    return mesh if factor == 1 else mesh.with_vertices(mesh.vertices * factor)


def meshes_in(folder: Path) -> list[Path]:
    """The mesh files in a folder, by name."""
    return [path for path in listing(folder).values() if path.suffix.lower() in MESH_PARSERS]


def write_mesh(path: StrPath, mesh: Mesh) -> None:
    """Write a binary PLY file in millimetres."""
    if Path(path).suffix.lower() != ".ply":
        raise SixdofError(f"{path}: meshes are written as PLY; end the name in .ply")
    write_bytes(path, encode_ply(mesh))


def _parse_with_trimesh(kind: str, data: bytes) -> Mesh:
    import trimesh

    if kind == "stl" and b"endsolid" in data[-1024:].lower():  # Its name may be in any encoding.
        data = data.decode("ascii", "ignore").encode()
    try:
        scene = trimesh.load_scene(io.BytesIO(data), file_type=kind, process=False)
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh)]
        for part in parts:
            if part.visual.kind == "texture":
                visual, part.visual = part.visual, trimesh.visual.ColorVisuals(part)
                with suppress(TypeError, ValueError, IndexError):  # A material without a colour.
                    part.visual.vertex_colors = visual.to_color().vertex_colors
        loaded = trimesh.util.concatenate(parts)
        vertices, faces = loaded.vertices, loaded.faces
        colors = loaded.visual.vertex_colors[:, :3] if loaded.visual.defined else None
    except Exception as error:  # trimesh raises all kinds on damaged files.
        raise SixdofError(f"cannot be read as {kind.upper()}; is it cut short? ({error})") from None
    if not len(faces):
        raise SixdofError(f"no triangles could be read as {kind.upper()}; is it cut short?")
    if kind == "stl":  # STL repeats a vertex for each of its faces.
        vertices, merged = np.unique(vertices, axis=0, return_inverse=True)
        faces, colors = merged.ravel()[faces], None
    return Mesh(vertices, faces, colors)


def _parse_step(data: bytes) -> Mesh:
    require("step", "reading STEP")
    if b"END-ISO-10303-21" not in data[-4096:]:
        raise SixdofError("this is no complete STEP file; is it cut short?")
    in_metres = _parse_with_trimesh("step", data)
    return Mesh(in_metres.vertices * 1000, in_metres.faces)


MESH_PARSERS: dict[str, Callable[[bytes], Mesh]] = {
    ".ply": parse_ply,
    ".obj": parse_obj,
    ".stl": partial(_parse_with_trimesh, "stl"),
    ".glb": partial(_parse_with_trimesh, "glb"),
    ".step": _parse_step,
    ".stp": _parse_step,
}
