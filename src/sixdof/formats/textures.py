"""The colours of a mesh file's texture. Colour is optional, and meshes often travel without their
pictures, so a texture that cannot be read counts as none."""

import re
from pathlib import Path

import numpy as np

from sixdof.arrays import Floats
from sixdof.errors import SixdofError
from sixdof.formats.files import StrPath
from sixdof.formats.mesh_parts import Part, colors_at, load_parts
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.remesh import area_normals, scattered

_NAMES_TEXTURE = re.compile(rb"^(comment +TextureFile|mtllib) ", re.M | re.I)
_SAMPLES = 40_000


def names_texture(data: bytes) -> bool:
    return bool(_NAMES_TEXTURE.search(data, 0, 2**16))


def textured(mesh: Mesh, path: Path) -> Mesh:
    """trimesh reorders vertices at texture seams, so each takes the colour of its nearest."""
    from scipy.spatial import KDTree

    if not (parts := [part for part in _parts(path) if _is_textured(part)]):
        return mesh
    vertices = np.concatenate([part.vertices for part in parts])
    colors = np.concatenate([part.colors for part in parts if part.colors is not None])
    return Mesh(mesh.vertices, mesh.faces, colors[KDTree(vertices).query(mesh.vertices)[1]])


def read_texture(path: StrPath, mesh: Mesh) -> Floats | None:
    """Rows of x, y, z, red, green and blue all over `mesh`, which was read from this file.

    A box of eight vertices has a whole print between them.
    """
    with Path(path).open("rb") as file:
        if Path(path).suffix.lower() != ".glb" and not names_texture(file.read(2**16)):
            return None
    parts = _parts(Path(path))
    areas, samples = [_area(part) for part in parts], []
    total = sum(areas)
    for part, area in zip(parts, areas, strict=True):
        if area and part.picture is not None and _is_textured(part):
            corners = np.c_[part.vertices, part.uv][part.faces]
            points = scattered(corners, 1 + int(_SAMPLES * area / total))
            samples.append(np.c_[points[:, :3], colors_at(part.picture, points[:, 3:])])
    if not samples:
        return None
    found = np.random.default_rng(0).permutation(np.concatenate(samples))
    as_stored = np.ptp(np.concatenate([part.vertices for part in parts]), axis=0)
    found[:, :3] *= np.ptp(mesh.bounds, axis=0).max() / as_stored.max()
    return found


def _parts(path: Path) -> list[Part]:
    try:
        return load_parts(path, path.suffix[1:].lower())
    except SixdofError:
        return []


def _is_textured(part: Part) -> bool:
    """trimesh stands a 2x2 picture in for one that it cannot find."""
    return part.picture is not None and part.picture.shape[:2] != (2, 2)


def _area(part: Part) -> float:
    return float(np.linalg.norm(area_normals(part.vertices[part.faces]), axis=1).sum() / 2)
