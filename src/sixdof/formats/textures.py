"""The colours of a mesh file's texture. Colour is optional, and meshes often travel without their
pictures, so a texture that cannot be read counts as none."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from sixdof.arrays import Floats
from sixdof.formats.files import StrPath
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.remesh import scattered

_NAMES_TEXTURE = re.compile(rb"^(comment +TextureFile|mtllib) ", re.M | re.I)
_SAMPLES = 40_000


def names_texture(data: bytes) -> bool:
    return bool(_NAMES_TEXTURE.search(data, 0, 2**16))


def textured(mesh: Mesh, path: Path) -> Mesh:
    """trimesh reorders vertices at texture seams, so each takes the colour of its nearest."""
    from scipy.spatial import KDTree

    if not (parts := [part for part in _parts(path) if _picture(part)]):
        return mesh
    vertices = np.concatenate([part.vertices for part in parts])
    colors = np.concatenate([_colors(part, part.visual.uv) for part in parts])
    return Mesh(mesh.vertices, mesh.faces, colors[KDTree(vertices).query(mesh.vertices)[1]])


def read_texture(path: StrPath, mesh: Mesh) -> Floats | None:
    """Rows of x, y, z, red, green and blue all over `mesh`, which was read from this file.

    A box of eight vertices has a whole print between them.
    """
    with Path(path).open("rb") as file:
        if Path(path).suffix.lower() != ".glb" and not names_texture(file.read(2**16)):
            return None
    parts = _parts(Path(path))
    if not any(map(_picture, parts)):
        return None
    area, samples = sum(part.area for part in parts), []
    for part in filter(_picture, parts):
        corners = np.c_[part.vertices, part.visual.uv][part.faces]
        points = scattered(corners, 1 + int(_SAMPLES * part.area / area))
        samples.append(np.c_[points[:, :3], _colors(part, points[:, 3:])])
    found = np.random.default_rng(0).permutation(np.concatenate(samples))
    as_stored = np.ptp(np.concatenate([part.vertices for part in parts]), axis=0)
    found[:, :3] *= np.ptp(mesh.bounds, axis=0).max() / as_stored.max()
    return found


def _parts(path: Path) -> list[Any]:
    import trimesh

    try:
        parts = trimesh.load_scene(path, process=False).dump()
        for picture in filter(None, map(_picture, parts)):
            picture.load()
    except Exception:  # trimesh and the image decoders raise all kinds.
        return []
    return [part for part in parts if isinstance(part, trimesh.Trimesh)]


def _picture(part: Any) -> Any:
    """trimesh stands a 2x2 picture in for one that it cannot find."""
    material = getattr(part.visual, "material", None)
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    usable = image and image.size != (2, 2) and np.shape(part.visual.uv) == (len(part.vertices), 2)
    return image if usable else None


def _colors(part: Any, uv: Floats) -> Any:
    from trimesh.visual.color import uv_to_color

    return uv_to_color(np.nan_to_num(uv), _picture(part))[:, :3]
