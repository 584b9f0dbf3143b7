"""Depth images of a mesh."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from sixdof.arrays import Floats, Floats32, Ints
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose, PoseLike, as_pose
from sixdof.parallel import run_jobs
from sixdof.render.raster import Window, rasterize

# One large image is drawn in bands, so that it too uses several threads.
_PIXELS_PER_BAND = 2**20
_TILE = 96


def render_depth(
    mesh: Mesh, T_cam_obj: PoseLike, camera: Camera, *, threads: int | None = None
) -> Floats32:
    """The z of `mesh` in millimetres, 0 for background: (height, width), or one image per pose.

    As in BOP, pixel (col, row) shows the image plane at (col + 0.5, row + 0.5).
    """
    poses = as_pose(T_cam_obj)
    batch = Pose.stack([poses])
    images = np.zeros((len(batch), camera.height, camera.width), np.float32)
    bands = 1 if poses.shape else min(1 + images.size // _PIXELS_PER_BAND, 8)
    edges = [camera.height * band // bands for band in range(bands + 1)]

    def draw(job: tuple[int, tuple[int, int]]) -> None:
        index, (top, bottom) = job
        patch, place = render_patch(mesh, batch[index], camera, (0, top, camera.width, bottom))
        images[index][place] = patch

    run_jobs(draw, list(product(range(len(batch)), pairwise(edges))), threads)
    return images.reshape(*poses.shape, camera.height, camera.width)


def render_patch(
    mesh: Mesh, T_cam_obj: Pose, camera: Camera, window: Window | None = None
) -> tuple[Floats32, tuple[slice, slice]]:
    """Depth over just the mesh's box in `window` (the image), and that box's rows and columns."""
    window = window or (0, 0, camera.width, camera.height)
    patch, left, top = rasterize(
        mesh.columns, mesh.faces, camera.K, T_cam_obj.as_matrix(), window, None
    )
    return patch, (slice(top, top + patch.shape[0]), slice(left, left + patch.shape[1]))


def render_scene(meshes: Sequence[Mesh], poses: Pose, camera: Camera) -> tuple[Floats32, Ints]:
    """Depth of several instances together, and which one each pixel shows (-1 for none)."""
    depth = np.zeros((camera.height, camera.width), np.float32)
    owners = np.full(depth.shape, -1, np.int32)
    for index, (mesh, pose) in enumerate(zip(meshes, poses, strict=True)):
        patch, place = render_patch(mesh, pose, camera)
        nearer = (patch > 0) & ((owners[place] < 0) | (patch < depth[place]))
        np.copyto(depth[place], patch, where=nearer)
        np.copyto(owners[place], index, where=nearer)
    return depth, owners


def for_opencv_pixels(camera: Camera) -> Camera:
    """The camera to render with so that pixel (col, row) shows (col, row), as in a real image."""
    return Camera(camera.K + np.outer((0.5, 0.5, 0), (0, 0, 1)), camera.width, camera.height)


def shading(depth_mm: Floats32, camera: Camera) -> Floats:
    """Brightness under a lamp at the camera: from 0.35 at grazing angles to 1 head-on."""
    depth = camera.checked_depth(depth_mm)
    if min(depth.shape) < 2:
        return np.ones(depth.shape)
    light = np.full(depth.shape, 0.35)
    # In tiles, which stay in the processor's cache. Each is read with a rim of one pixel.
    for row, col in product(*(range(0, side, _TILE) for side in depth.shape)):
        top, left = max(row - 1, 0), max(col - 1, 0)
        if (tile := depth[top : row + _TILE + 1, left : col + _TILE + 1]).any():
            K = camera.K - np.outer((left, top, 0), (0, 0, 1))
            facing = _facing(Camera(K, *tile.shape[::-1]).backproject(tile))
            inner = facing[row - top :, col - left :][:_TILE, :_TILE]
            light[row : row + _TILE, col : col + _TILE] += 0.65 * inner
    return light


def _facing(points: Floats) -> Floats:
    """The cosine between each pixel's normal and its line of sight."""
    normals = np.cross(*np.gradient(points, axis=(0, 1)))
    lengths = np.linalg.norm(normals, axis=2) * np.linalg.norm(points, axis=2)
    return np.abs((normals * points).sum(axis=2)) / np.maximum(lengths, 1e-30)
