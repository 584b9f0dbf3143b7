"""Poses drawn on their frame."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sixdof.arrays import Bytes, Floats32
from sixdof.datasets.nocs_maps import Box
from sixdof.errors import SixdofError
from sixdof.formats.scene import Frame
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose, PoseLike, as_pose
from sixdof.render.depth import for_opencv_pixels, render_scene, shading

# Okabe and Ito's colours, which stay distinct to colour-blind eyes.
_COLORS = np.array(
    [
        (230, 159, 0),
        (86, 180, 233),
        (0, 158, 115),
        (240, 228, 66),
        (204, 121, 167),
        (213, 94, 0),
        (0, 114, 178),
    ]
)
BOX_EDGES = [(a, a ^ bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]
_AXIS_COLORS = (255, 60, 60), (40, 220, 40), (70, 110, 255)


def draw_overlay(
    frame: Frame, meshes: Sequence[Mesh], poses: PoseLike, labels: Sequence[str] = ()
) -> Bytes:
    """The frame's picture (or its depth) with each posed mesh shaded, outlined and labelled."""
    depth, owners = render_scene(
        meshes, Pose.stack([as_pose(poses)]), for_opencv_pixels(frame.camera)
    )
    picture = backdrop(frame).astype(np.uint8)
    kinds = list(dict.fromkeys(meshes))
    palette = _COLORS[[kinds.index(mesh) % len(_COLORS) for mesh in meshes] + [0]]
    shown = owners >= 0
    lit = palette[owners[shown]] * shading(depth, frame.camera)[shown, None]
    picture[shown] = 0.4 * picture[shown] + 0.6 * lit
    padded = np.pad(owners, 1, mode="edge")
    neighbours = [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]
    outline = shown & np.any([other != owners for other in neighbours], axis=0)
    picture[outline] = palette[owners[outline]]

    image = Image.fromarray(picture)
    pen = ImageDraw.Draw(image)
    rows, cols = np.nonzero(outline)
    for index, label in enumerate(labels):
        own = owners[rows, cols] == index
        if own.any():
            _label(pen, frame, label, float(cols[own].mean()), float(rows[own].min()))
    return np.array(image)


def draw_boxes(frame: Frame, boxes: Sequence[Box], labels: Sequence[str] = ()) -> Bytes:
    """The frame's picture (or its depth) with each box; x, y and z are red, green and blue."""
    image = Image.fromarray(backdrop(frame))
    pen, width = ImageDraw.Draw(image), max(frame.camera.width // 320, 1)
    for index, box in enumerate(boxes):
        points = np.r_[box.corners, [box.pose.t], box.pose.apply(np.diag(box.size_mm) / 2)]
        if points[:, 2].min() <= 0:
            continue
        pixels = frame.camera.project(points).clip(-1e5, 1e5)
        color = tuple(_COLORS[index % len(_COLORS)].tolist())
        lines = [(a, b, color) for a, b in BOX_EDGES]
        for a, b, rgb in lines + [(8, 9 + k, rgb) for k, rgb in enumerate(_AXIS_COLORS)]:
            pen.line([*pixels[a], *pixels[b]], rgb, width)
        if index < len(labels):
            _label(pen, frame, labels[index], pixels[8, 0], pixels[:, 1].min())
    return np.array(image)


def _label(pen: ImageDraw.ImageDraw, frame: Frame, text: str, middle: float, top: float) -> None:
    font, place = (
        ImageFont.load_default(max(frame.camera.width // 50, 10)),
        (middle, max(top - 2, 14)),
    )
    pen.text(place, text, "white", font, anchor="mb", stroke_width=2, stroke_fill="black")


def backdrop(frame: Frame) -> Bytes:
    if frame.rgb is None:
        return _depth_picture(frame.depth_mm)
    if frame.rgb.shape != (*frame.depth_mm.shape, 3):
        raise SixdofError(
            f"the picture has shape {frame.rgb.shape}, but the depth {frame.depth_mm.shape}"
        )
    return frame.rgb


def _depth_picture(depth_mm: Floats32) -> Bytes:
    measured = depth_mm > 0
    near, far = np.quantile(depth_mm[measured], (0.02, 0.98)) if measured.any() else (0, 1)
    grey = np.interp(depth_mm, (near, far + 1e-3), (230, 50)) * measured
    return np.dstack([grey.astype(np.uint8)] * 3)
