"""Rendered views of a shape, as varied as real ones: the sensor, the table, what hides the object
and how well its mask fits."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sixdof.arrays import Bools, Bytes, Floats, Floats32
from sixdof.datasets.sensor import DepthSensor, frayed, smooth_noise
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.solids import block, moved, painted, revolve
from sixdof.render.color import Light, render_color
from sixdof.render.depth import for_opencv_pixels, render_scene

_TABLE = Mesh(np.array([(-1, 0, -1), (1, 0, -1), (1, 0, 1), (-1, 0, 1)]), [(0, 1, 2), (0, 2, 3)])
_CLUTTER = (
    block(1, 0.6, 0.4),
    block(1, 1, 0.1),
    moved(revolve([(0, 0), (0.25, 0), (0.25, 1), (0, 1)], 16), (0, 0, -0.5)),
    moved(revolve([(0, 0), (0.08, 0), (0.08, 1.6), (0, 1.6)], 8), (0, 0, -0.8)),
)
_LEAST_VISIBLE = 0.4


class View(NamedTuple):
    depth_mm: Floats32
    mask: Bools
    rgb: Bytes | None
    camera: Camera
    T_cam_obj: Pose


def random_view(mesh: Mesh, random: Generator, *, color: bool = False) -> View:
    """A small image with the centred mesh in its middle, upright or in any orientation."""
    u, chance = random.uniform, random.random
    diagonal = float(np.linalg.norm(mesh.bounds[1] - mesh.bounds[0]))
    across_px, focal = np.exp(u(np.log(56), np.log(170))), u(400, 700)
    distance, side = focal * diagonal / across_px, int(1.1 * across_px)
    camera = Camera.from_intrinsics(focal, focal, side / 2, side / 2, side, side)
    center = np.array([0, 0, distance])

    R_cam_table = _from_above(random)
    stance = chance()
    R = R_cam_table @ (np.eye(3) if stance < 0.42 else _tipped(random, stance < 0.52))
    placed: list[tuple[Mesh, Floats, Floats]] = [(mesh, R, center)]
    if chance() < (0.85 if stance < 0.52 else 0.5):
        up = R_cam_table[:, 1]
        foot = center + up * (up @ R @ mesh.columns).min()
        placed.append((_TABLE, R_cam_table * (2.2 * diagonal), foot))
    for _ in range(random.choice(3, p=(0.55, 0.3, 0.15))):
        way = u(0, 2 * np.pi)
        place = np.array([np.cos(way), np.sin(way), 0]) * u(0.2, 0.6) + (0, 0, u(-1.2, 0.8))
        if abs(place[2]) > 0.45:
            clutter = _CLUTTER[random.integers(len(_CLUTTER))]
            size = u(0.3, 0.9) * diagonal
            placed.append((clutter, _any_rotation(random) * size, center + place * diagonal))

    # Colour has a generator of its own, so that views are the same with and without it.
    tint = np.random.default_rng(random.integers(2**32))
    depth, mask, rgb = _render(placed, camera, tint if color else None)
    if len(placed) > 2 or (len(placed) == 2 and placed[1][0] is not _TABLE):
        alone = _render(placed[:1], camera, tint if color else None)
        if np.count_nonzero(mask) < _LEAST_VISIBLE * np.count_nonzero(alone[1]):
            depth, mask, rgb = alone
    depth = _random_sensor(random, distance, focal, diagonal).measure(depth, focal, random)
    if chance() < 0.25:  # Black and shiny patches give no depth.
        depth *= (
            smooth_noise(random, depth.shape, across_px * u(0.06, 0.25)) < u(0.2, 1.5)
        ) | ~mask
    if chance() < 0.6:
        mask = _imperfect(mask, across_px / 100, random)
    return View(depth, mask, rgb, camera, Pose(R, center))


def _render(
    placed: list[tuple[Mesh, Floats, Floats]], camera: Camera, tint: Generator | None
) -> tuple[Floats32, Bools, Bytes | None]:
    """Depth, the first mesh's mask and, with `tint`, colour."""
    if tint is None:
        meshes, Rs, ts = zip(*placed, strict=True)
        depth, owners = render_scene(meshes, Pose(Rs, ts), for_opencv_pixels(camera))
        return depth, owners == 0, None
    scaled = [moved(mesh, Pose(R, t)) for mesh, R, t in placed]
    scaled = [m if m.colors is not None else painted(m, tint.integers(30, 256, 3)) for m in scaled]
    x, y = tint.normal(0, 0.6, 2)
    light = Light((x, y, -1.0), *tint.uniform(0.15, 0.5, 4))
    depth, owners, rgb = render_color(
        scaled, Pose.stack([Pose.identity()] * len(scaled)), camera, light
    )
    return depth, owners == 0, rgb


def _from_above(random: Generator) -> Floats:
    """A table's axes, y up, for a camera above it that is held any way round."""
    roll, tilt, yaw = random.uniform(0, 2 * np.pi, 3)
    tilt = np.pi + np.arcsin(0.1 + 0.88 * tilt / (2 * np.pi))
    return _about(2, roll) @ _about(0, tilt) @ _about(1, yaw)


def _about(axis: int, angle: float) -> Floats:
    R, a, b = np.eye(3), (axis + 1) % 3, (axis + 2) % 3
    R[a, a] = R[b, b] = np.cos(angle)
    R[b, a] = np.sin(angle)
    R[a, b] = -R[b, a]
    return R


def _tipped(random: Generator, resting: bool) -> Floats:
    """On its side or its head if `resting`, else any way at all."""
    if not resting:
        return _any_rotation(random)
    return _about(0, np.pi * (0.5 if random.random() < 0.7 else 1)) @ _about(
        1, random.uniform(0, 7)
    )


def _any_rotation(random: Generator) -> Floats:
    first, middle, last = random.random(3)
    return (
        _about(1, 2 * np.pi * first)
        @ _about(0, np.arccos(2 * middle - 1))
        @ _about(1, 2 * np.pi * last)
    )


def _random_sensor(
    random: Generator, distance: float, focal: float, diagonal: float
) -> DepthSensor:
    """Its errors are drawn as shares of the object's size, whatever that is."""
    u = random.uniform
    baseline = distance * u(0.04, 0.11)
    px_per_size = focal * baseline * diagonal / distance**2
    noise = np.exp(u(np.log(0.001), np.log(0.02))) * px_per_size
    if random.random() < 0.3:  # Sharp edges and white noise, as from time of flight.
        return DepthSensor(
            baseline, noise, 1, 0, 0, 0, max(u(-0.5, 0.7), 0), u(72, 90), u(0, 0.02), False
        )
    step = u(0, 0.025) * px_per_size
    window, fraying = int(random.integers(4)), u(0.3, 1.6)
    warp, steepest, lost = u(0, 0.03) * px_per_size, u(62, 86), u(0, 0.15) ** 2
    return DepthSensor(baseline, noise, u(2, 8), warp, step, window, fraying, steepest, lost)


def _imperfect(mask: Bools, scale: float, random: Generator) -> Bools:
    """Shifted against the depth, frayed, and grown or shrunk."""
    shift = np.rint(random.normal(0, 1.1 * scale, 2)).astype(int)
    out = (
        frayed(np.roll(mask, shift, (0, 1)).astype(np.float32), random.uniform(0, 1.2), random) > 0
    )
    growth = int(np.rint(random.normal(0, 1.2 * scale)))
    out ^= growth < 0
    for _ in range(abs(growth)):
        before = out.copy()
        out[1:] |= before[:-1]
        out[:-1] |= before[1:]
        out[:, 1:] |= before[:, :-1]
        out[:, :-1] |= before[:, 1:]
    return out ^ (growth < 0)
