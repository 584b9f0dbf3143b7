"""Shaded colour images of posed meshes. Pixel (col, row) shows (col, row), as in a real image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Bytes, Floats, Floats32, Ints
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.tuples import (
    Point,
    add,
    cross,
    dot,
    invert,
    origin_of,
    rotate,
    rows_of,
    scaled,
    subtract,
    transform,
    unit,
)
from sixdof.jit import kernel, leaf
from sixdof.render.depth import for_opencv_pixels
from sixdof.render.raster import rasterize

_STEEL = np.array([[170, 176, 186]], np.uint8)
_STEEL.flags.writeable = False


class Light(NamedTuple):
    """A far lamp in the direction `toward` from the scene, a lamp at the camera, and daylight."""

    toward: tuple[float, float, float] = (-0.4, -0.7, -0.6)
    lamp: float = 0.5
    headlamp: float = 0.3
    ambient: float = 0.3
    gloss: float = 0.15


class Rendering(NamedTuple):
    depth_mm: Floats32
    owners: Ints
    """Which instance each pixel shows; -1 for none."""
    rgb: Bytes


def render_color(
    meshes: Sequence[Mesh], poses: Pose, camera: Camera, light: Light | None = None
) -> Rendering:
    """The instances together, on black. A mesh without colours is drawn in grey."""
    shape, window = (camera.height, camera.width), (0, 0, camera.width, camera.height)
    out = Rendering(
        np.zeros(shape, np.float32), np.full(shape, -1, np.int32), np.zeros((*shape, 3), np.uint8)
    )
    face_ids, K = np.empty(out.owners.size, np.int32), for_opencv_pixels(camera).K
    to_ray = np.linalg.inv(camera.K)
    for index, (mesh, T) in enumerate(zip(meshes, poses.as_matrix(), strict=True)):
        drawn = rasterize(mesh.columns, mesh.faces, K, T, window, face_ids)
        surface = mesh.vertices, mesh.faces, _STEEL if mesh.colors is None else mesh.colors
        _shade(drawn, face_ids, surface, T, to_ray, light or Light(), index, out)
    return out


@kernel
def _shade(
    drawn: tuple[Floats32, int, int],
    face_ids: Ints,
    surface: tuple[Floats, Ints, Bytes],
    T_cam_obj: Floats,
    to_ray: Floats,
    light: Light,
    index: int,
    out: Rendering,
) -> None:
    """Paint the pixels of a drawn patch that are the nearest so far, in the object's frame."""
    (patch, left, top), (vertices, faces, colors) = drawn, surface
    T_obj_cam = invert(rows_of(T_cam_obj))
    eye, lamp = origin_of(T_obj_cam), unit(rotate(T_obj_cam, light.toward))
    last = len(colors) - 1
    for row in range(patch.shape[0]):
        v = top + row
        for col in range(patch.shape[1]):
            z, u = patch[row, col], left + col
            if z <= 0 or 0 < out.depth_mm[v, u] <= z:
                continue
            out.depth_mm[v, u], out.owners[v, u] = z, index
            x = to_ray[0, 0] * u + to_ray[0, 1] * v + to_ray[0, 2]
            p = transform(T_obj_cam, (x * z, (to_ray[1, 1] * v + to_ray[1, 2]) * z, float(z)))
            face = face_ids[row * patch.shape[1] + col]
            i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
            a = _vertex(vertices, i)
            ab, ac = subtract(_vertex(vertices, j), a), subtract(_vertex(vertices, k), a)
            normal, ap = cross(ab, ac), subtract(p, a)
            inverse = 1 / (dot(normal, normal) + 1e-300)
            of_j = min(max(dot(cross(ap, ac), normal) * inverse, 0.0), 1.0)
            of_k = min(max(dot(cross(ab, ap), normal) * inverse, 0.0), 1.0 - of_j)
            matt, shine = _lit(scaled(normal, np.sqrt(inverse)), subtract(eye, p), lamp, light)
            for channel in range(3):
                own = (
                    (1 - of_j - of_k) * colors[min(i, last), channel]
                    + of_j * colors[min(j, last), channel]
                    + of_k * colors[min(k, last), channel]
                )
                out.rgb[v, u, channel] = int(min(own * matt + shine, 255.0))


@leaf
def _vertex(vertices: Floats, index: int) -> Point:
    return vertices[index, 0], vertices[index, 1], vertices[index, 2]


@leaf
def _lit(normal: Point, to_eye: Point, lamp: Point, light: Light) -> tuple[float, float]:
    """The factor on a surface's colour, and its highlight. A face has two sides."""
    view = unit(to_eye)
    facing = dot(normal, view)
    normal = scaled(normal, 1.0 if facing > 0 else -1.0)
    matt = light.ambient + light.headlamp * abs(facing) + light.lamp * max(dot(normal, lamp), 0.0)
    return matt, 255 * light.gloss * max(dot(normal, unit(add(view, lamp))), 0.0) ** 24
