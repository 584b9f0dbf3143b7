"""The parts of a mesh file as trimesh reads them: each in its place, with its paint."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sixdof.arrays import Bytes, Floats, Ints
from sixdof.errors import SixdofError
from sixdof.geometry.camera import MOST_PIXELS
from sixdof.geometry.checks import numbers
from sixdof.geometry.mesh import Mesh

_MOST_PIXELS_IN_ALL = 4 * MOST_PIXELS
_UNPAINTED = 102  # trimesh's grey.


class Part(NamedTuple):
    vertices: Floats
    faces: Ints
    colors: Bytes | None
    picture: Bytes | None
    uv: Floats
    """Each vertex's place in `picture`, if there is one."""


def load_parts(source: Path | BinaryIO, kind: str) -> list[Part]:
    import trimesh

    try:
        with np.errstate(all="ignore"):
            scene = trimesh.load_scene(source, file_type=kind, process=False)
            shapes = {k: v for k, v in scene.geometry.items() if isinstance(v, trimesh.Trimesh)}
            pictures = _decoded(_image(shape) for shape in shapes.values())
            parts = {k: _part(v, pictures.get(id(_image(v)))) for k, v in shapes.items()}
            places = (scene.graph[node] for node in scene.graph.nodes_geometry)
            return [_moved(parts[k], T) for T, k in places if k in parts and len(parts[k].faces)]
    except SixdofError:
        raise
    except Exception as error:  # trimesh raises all kinds on damaged files.
        raise SixdofError(f"cannot be read as {kind.upper()}; is it cut short? ({error})") from None


def joined(parts: list[Part]) -> Mesh:
    if not parts:
        raise SixdofError("no triangles could be read; is it cut short?")
    starts = np.cumsum([0] + [len(part.vertices) for part in parts])
    colors = np.full((starts[-1], 3), _UNPAINTED, np.uint8)
    for part, start in zip(parts, starts, strict=False):
        if part.colors is not None:
            colors[start : start + len(part.vertices)] = part.colors
    return Mesh(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
        colors if any(part.colors is not None for part in parts) else None,
    )


def colors_at(picture: Bytes, uv: Floats) -> Bytes:
    """The nearest pixels. The picture repeats, and v points up."""
    size = np.array(picture.shape[1::-1])
    x, y = ((np.c_[uv[:, 0], 1 - uv[:, 1]] * (size - 1) % size).round().astype(int) % size).T
    return picture[y, x]


def _image(shape: Any) -> Any:
    material = getattr(shape.visual, "material", None)
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    return image if image and np.shape(shape.visual.uv) == (len(shape.vertices), 2) else None


def _decoded(images: Iterable[Any]) -> dict[int, Bytes]:
    """By their `id`, those that are sound and within the limits."""
    pictures, room = {}, _MOST_PIXELS_IN_ALL
    for key, image in {id(image): image for image in images if image}.items():
        if image.format != "EPS" and image.width * image.height <= min(MOST_PIXELS, room):
            room -= image.width * image.height
            with suppress(Exception):  # Decoders raise all kinds.
                pictures[key] = np.asarray(image.convert("RGB"))
    return pictures


def _part(shape: Any, picture: Bytes | None) -> Part:
    vertices, faces = np.asarray(shape.vertices), np.asarray(shape.faces)
    if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
        raise SixdofError(f"a face names a vertex that is not among the {len(vertices)}")
    uv, colors = np.empty((0, 2)), None
    if picture is not None:
        uv = np.nan_to_num(shape.visual.uv).clip(-1e9, 1e9)
        colors = colors_at(picture, uv)
    elif shape.visual.kind == "texture":
        colors = getattr(shape.visual.material, "baseColorFactor", None)
    elif shape.visual.defined:
        colors = shape.visual.vertex_colors
    if colors is not None:
        colors = np.broadcast_to(colors[..., :3], vertices.shape)
    return Part(vertices, faces, colors, picture, uv)


def _moved(part: Part, T: Floats) -> Part:
    """A mirrored part's faces are turned over, so that they still face outward."""
    vertices = numbers("vertex", part.vertices @ T[:3, :3].T + T[:3, 3], (3,), batch=True)
    faces = part.faces[:, ::-1] if np.linalg.det(T[:3, :3]) < 0 else part.faces
    return part._replace(vertices=vertices, faces=faces)
