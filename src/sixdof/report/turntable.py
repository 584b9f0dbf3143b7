"""A mesh from all round, with the surface that no reference view showed in hatched magenta."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sixdof.arrays import Bytes
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import frame_along
from sixdof.geometry.solids import circle, painted
from sixdof.render.color import render_color

_SIDE, _SMOOTHING, _CAPTION = 240, 2, 34
_UNSEEN = (225, 60, 200)
_EYES = np.r_[np.c_[circle(1, 6), np.full(6, 0.45)], [(0, -0.05, 1), (0, -0.05, -1)]]


def draw_turntable(mesh: Mesh, caption: str = "") -> Bytes:
    """Six views round the z axis, one from above and one from below."""
    side, radius = _SIDE * _SMOOTHING, np.linalg.norm(mesh.vertices - mesh.center, axis=1).max()
    camera = Camera.from_intrinsics(2.4 * side, 2.4 * side, side / 2, side / 2, side, side)
    stripes = np.add(*np.indices((side, side))) % 16 < 7
    guessed = painted(mesh, np.where(mesh.seen, 0, 255)[:, None]) if mesh.seen is not None else None
    sheet = Image.new("RGB", (4 * _SIDE, 2 * _SIDE + _CAPTION), "white")
    for k, eye in enumerate(_EYES):
        R = frame_along(-eye, np.array([0, 0, -1.0]))
        pose = Pose([R], [(0, 0, 5 * radius) - R @ mesh.center])
        _, owners, rgb = render_color([mesh], pose, camera)
        if guessed:
            rgb[stripes & (render_color([guessed], pose, camera).rgb[..., 0] > 70)] = _UNSEEN
        rgb[owners < 0] = 255
        sheet.paste(Image.fromarray(rgb).reduce(_SMOOTHING), (k % 4 * _SIDE, k // 4 * _SIDE))
    place = 2 * _SIDE, 2 * _SIDE + _CAPTION / 2
    ImageDraw.Draw(sheet).text(place, caption, "black", ImageFont.load_default(16), anchor="mm")
    return np.array(sheet)
