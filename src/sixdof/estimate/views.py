"""What a camera sees of a mesh from one place, as samples of its surface and its outline.

Everything that the search knows of an object comes from these renders. So the mesh's winding does
not matter, holes are only holes, and inner faces are never seen.
"""

from typing import NamedTuple

import numpy as np

from sixdof.arrays import Bools, Bytes, Floats, Floats32, Ints
from sixdof.estimate.colors import palette_cells
from sixdof.estimate.normals import fit_normals
from sixdof.estimate.pinhole import BORDER, HALF, ONE, Lens, backproject, vector_at
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.tuples import (
    Matrix,
    Point,
    cross,
    dot,
    into_frame,
    invert,
    origin_of,
    rotate,
    rows_of,
    scaled,
    store,
    transform,
    unit,
)
from sixdof.jit import f32, helper, i32, i64, kernel, leaf
from sixdof.render.raster import rasterize

POINT, NORMAL, COLOR = 0, 3, 6
"""The first rows of the vectors in a view's tables."""

SIDE = 8
"""Stored views lie on a cube of SIDE x SIDE cells a face."""

VIEW_COUNT = 6 * SIDE**2
_CANVAS = 112
_LEAST_KNOWN = 0.25
OUTLINE_SAMPLES = 64


class Views(NamedTuple):
    """Samples in the object's frame. Any first few of a view are spread over all of it."""

    surface: Floats32
    """(views, 12, samples): point, normal, and the two colours of `color_palette`."""
    outline: Floats32
    """(views, 6, samples): point, and the direction out of the silhouette; zero if unseen."""
    area: Floats32
    """Each silhouette's area in mm2."""
    known: Floats32
    """The share of it that reference views showed. Only that is sampled, and none if too little."""


def stored_directions() -> Floats:
    """The direction of each stored view, in the order of `nearest_view`."""
    cells = (np.arange(SIDE) + 0.5) * (2 / SIDE) - 1
    faces = [
        np.roll([sign, a, b], axis)
        for axis in range(3)
        for sign in (1, -1)
        for a in cells
        for b in cells
    ]
    return faces / np.linalg.norm(faces, axis=1, keepdims=True)


@leaf
def nearest_view(T_cam_obj: Matrix) -> int:
    """The stored view that is nearest to where the camera is."""
    x, y, z = origin_of(invert(T_cam_obj))
    is_x, is_y = abs(x) >= max(abs(y), abs(z)), abs(y) >= abs(z)
    main = x if is_x else y if is_y else z
    a, b = y if is_x else z if is_y else x, z if is_x else x if is_y else y
    face = (0 if is_x else 2 if is_y else 4) + (main < 0)
    scale, middle = f32(SIDE / 2) / abs(main), f32(SIDE / 2)
    first, second = i32(a * scale + middle), i32(b * scale + middle)
    return (face * SIDE + min(max(first, 0), SIDE - 1)) * SIDE + min(max(second, 0), SIDE - 1)


def sample_views(mesh: Mesh, palette: Bytes, eyes: Floats, samples: int) -> Views:
    """Render the centred `mesh` from each of `eyes`, with colours from its `palette`."""
    views = Views(
        np.zeros((len(eyes), 12, samples), np.float32),
        np.zeros((len(eyes), 6, OUTLINE_SAMPLES), np.float32),
        np.zeros(len(eyes), np.float32),
        np.zeros(len(eyes), np.float32),
    )
    radius = float(np.sqrt((mesh.columns**2).sum(axis=0).max()))
    _sample_views(
        mesh.columns, mesh.faces, mesh.seen_faces, radius, np.array(eyes, np.float64), *views
    )
    if palette.size:
        points = views.surface[:, :3].swapaxes(1, 2)
        views.surface[:, COLOR:] = palette[palette_cells(points, radius)].swapaxes(1, 2)
    return views


@kernel
def _sample_views(
    columns: Floats,
    faces: Ints,
    seen_faces: Ints,
    radius: float,
    eyes: Floats,
    surface: Floats32,
    outline: Floats32,
    area: Floats32,
    known: Floats32,
) -> None:
    K, T = np.zeros((3, 3)), np.zeros((4, 4))
    window = (i64(0), i64(0), i64(_CANVAS), i64(_CANVAS))
    for view in range(len(eyes)):
        eye = eyes[view, 0], eyes[view, 1], eyes[view, 2] + 1e-9
        distance = max(np.sqrt(dot(eye, eye)), 1.5 * radius)
        forward = scaled(unit(eye), -1.0)
        right = unit(cross(forward, (0.0, 0.6, 0.8) if abs(forward[0]) > 0.5 else (1.0, 0.0, 0.0)))
        store(into_frame(right, cross(forward, right), forward, scaled(forward, -distance)), T)
        focal = _CANVAS / 2 * np.sqrt(distance**2 - radius**2) / radius
        K[0, 0], K[1, 1], K[0, 2], K[1, 2] = focal, focal, _CANVAS / 2, _CANVAS / 2
        patch, left, top = rasterize(columns, faces, K, T, window, None)
        seen = patch
        if len(seen_faces) < len(faces):
            seen, _, _ = rasterize(columns, seen_faces, K, T, window, None)

        depth = np.zeros((patch.shape[0] + 2 * BORDER, patch.shape[1] + 2 * BORDER), np.float32)
        sure, covered, certain = np.zeros(depth.shape, np.bool_), 0, 0
        for row in range(patch.shape[0]):
            for col in range(patch.shape[1]):
                depth[row + BORDER, col + BORDER] = patch[row, col]
                sure[row + BORDER, col + BORDER] = 0 < patch[row, col] == seen[row, col]
                covered += patch[row, col] > 0
                certain += sure[row + BORDER, col + BORDER]
        area[view] = covered * (distance / focal) ** 2
        if certain > _LEAST_KNOWN * covered:
            known[view] = certain / covered
            middle, f = _CANVAS / 2 - 0.5 + BORDER, f32(focal)
            lens = f, f, f32(middle - left), f32(middle - top), f32(0)
            T_obj_cam = invert(rows_of(T))
            _sample_surface(depth, sure, lens, T_obj_cam, surface[view])
            _sample_outline(depth, sure, lens, T_obj_cam, outline[view])


@helper
def _sample_surface(
    depth: Floats32, sure: Bools, lens: Lens, T_obj_cam: Matrix, out: Floats32
) -> None:
    """The pixels that a low-discrepancy sequence over the image lands on."""
    normals = fit_normals(depth, lens, 0.0)
    found, x, y = 0, 0.5, 0.5
    for _ in range(400 * out.shape[1]):
        x, y = x + 0.7548776662466927, y + 0.5698402909980532
        x, y = x - (x >= 1), y - (y >= 1)
        row, col = int(y * depth.shape[0]), int(x * depth.shape[1])
        if sure[row, col]:
            _put(
                out,
                POINT,
                found,
                transform(T_obj_cam, backproject(lens, col, row, depth[row, col])),
            )
            _put(out, NORMAL, found, rotate(T_obj_cam, vector_at(normals, row, col)))
            found += 1
            if found == out.shape[1]:
                return


@helper
def _sample_outline(
    depth: Floats32, sure: Bools, lens: Lens, T_obj_cam: Matrix, out: Floats32
) -> None:
    height, width = depth.shape
    rim, count = np.empty(height * width, np.int64), 0
    for row in range(BORDER, height - BORDER):
        for col in range(BORDER, width - BORDER):
            around = min(
                depth[row - 1, col], depth[row + 1, col], depth[row, col - 1], depth[row, col + 1]
            )
            rim[count] = row * width + col
            count += (depth[row, col] > 0) & (around == 0)
    for k in range(out.shape[1]):
        pixel = rim[int((k * 0.6180339887498949) % 1 * count)]
        row, col = pixel // width, pixel % width
        if not sure[row, col]:
            continue
        x = y = f32(0)
        for dv in range(-2, 3):
            for du in range(-2, 3):
                if depth[row + dv, col + du] == 0:
                    x, y = x + f32(du), y + f32(dv)
        x, y, _ = unit((x, y, f32(0)))
        point = backproject(lens, col + HALF * x, row + HALF * y, depth[row, col])
        _put(out, POINT, k, transform(T_obj_cam, point))
        outward = unit((x, y, -(x * point[0] + y * point[1]) * (ONE / point[2])))
        _put(out, NORMAL, k, rotate(T_obj_cam, outward))


@leaf
def _put(table: Floats32, first_row: int, index: int, vector: Point) -> None:
    table[first_row, index], table[first_row + 1, index], table[first_row + 2, index] = vector
