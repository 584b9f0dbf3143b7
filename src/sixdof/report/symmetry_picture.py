"""A picture of a mesh's symmetries: a tile for each axis, with what does not match in red."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sixdof.arrays import Bytes
from sixdof.geometry.camera import Camera
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import frame_along
from sixdof.geometry.surface import Surface
from sixdof.render.color import render_color
from sixdof.symmetry.axes import Axis
from sixdof.symmetry.finder import SymmetryReport, Turn, angles_of, by_axis

_SIDE, _CAPTION, _COLUMNS, _MOST_TILES, _SMOOTHING = 300, 44, 4, 16, 2
_HOLDS, _MISSES, _OFF = (0, 130, 95), (200, 130, 0), (215, 40, 40)


def draw_symmetries(report: SymmetryReport) -> Bytes:
    """Symmetries have a green axis, and near misses an amber one."""
    surface = Surface(report.model.mesh)
    missed = by_axis(report.near_misses)[: _MOST_TILES // 4]
    held = by_axis(report.turns)[: _MOST_TILES - len(missed)]
    tiles = [_tile(surface, turns, report.tolerance_mm, True) for turns in held]
    tiles += [] if held else [_tile(surface, [], report.tolerance_mm, True)]
    tiles += [_tile(surface, turns, report.tolerance_mm, False) for turns in missed]
    columns, height = min(len(tiles), _COLUMNS), _SIDE + _CAPTION
    sheet = Image.new("RGB", (columns * _SIDE, -(-len(tiles) // columns) * height), "white")
    for k, tile in enumerate(tiles):
        sheet.paste(tile, (k % columns * _SIDE, k // columns * height))
    return np.array(sheet)


def _tile(surface: Surface, turns: list[Turn], tolerance_mm: float, holds: bool) -> Image.Image:
    mesh, side = surface.mesh, _SIDE * _SMOOTHING
    axis = turns[0].axis if turns else Axis(np.array([0.0, 0.0, 1.0]), mesh.center)
    worst = max(turns, key=lambda turn: turn.deviation_mm, default=None)
    move = axis.turns(worst.angle_deg or 100 if worst else 0)
    # Look from the side where the turned copy differs most.
    gaps = surface.nearest(move.apply(surface.samples[:2000]))[0]
    outward = surface.samples[gaps.argmax()] - mesh.center
    across = frame_along(axis.direction, outward)
    tilt = 0.55 if outward @ axis.direction >= 0 or gaps.max() < tolerance_mm / 4 else -0.55
    R = frame_along(-(across[1] + 0.35 * across[0] + tilt * axis.direction), -axis.direction)
    radius = float(np.linalg.norm(mesh.vertices - mesh.center, axis=1).max())
    T_cam_obj = Pose(R, (0, 0, 6 * radius) - R @ mesh.center)
    camera = Camera.from_intrinsics(2.45 * side, 2.45 * side, side / 2, side / 2, side, side)
    depth, _, rgb = render_color([mesh], Pose.stack([T_cam_obj]), camera)

    points = (move @ T_cam_obj.inverse()).apply(camera.backproject(depth)[depth > 0])
    gaps = surface.nearest(points, exact=False)[0]
    gaps[gaps > 0.15 * tolerance_mm] = surface.nearest(points[gaps > 0.15 * tolerance_mm])[0]
    redness = (gaps / tolerance_mm - 0.15).clip(0, 0.85)[:, None]
    picture = np.where(depth[..., None] > 0, rgb, np.uint8(255))
    picture[depth > 0] = rgb[depth > 0] * (1 - redness) + redness * _OFF
    image, color = Image.fromarray(picture), _HOLDS if holds else _MISSES
    if turns:
        line = T_cam_obj.apply(
            axis.point + np.outer(np.linspace(-1.15, 1.15, 400) * radius, axis.direction)
        )
        pen = ImageDraw.Draw(image)
        for k, ((u, v), z) in enumerate(zip(camera.project(line), line[:, 2], strict=True)):
            hidden = 0 < depth[int(np.clip(v, 0, side - 1)), int(np.clip(u, 0, side - 1))] < z
            if not hidden or k % 12 == 0:
                pen.ellipse((u - 3, v - 3, u + 3, v + 3), color)

    tile = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
    tile.paste(image.reduce(_SMOOTHING))
    caption = "No symmetry"
    if worst:
        why = (
            "the colours differ" if worst.shows_in_color else f"off by {worst.deviation_mm:.2f} mm"
        )
        caption = f"{'' if holds else 'Near miss: '}{angles_of(turns)}\n{why}"
    font = ImageFont.load_default(15)
    ImageDraw.Draw(tile).text((_SIDE / 2, _SIDE), caption, color, font, anchor="ma", align="center")
    return tile
