"""Generated machine parts, in millimetres, with their symmetries. Each stands on z = 0."""

from collections.abc import Callable

import numpy as np

from sixdof.errors import SixdofError
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose
from sixdof.geometry.solids import circle, extrude, join, moved, revolve
from sixdof.geometry.symmetries import Symmetries

_Z_AXIS = (0, 0, 1)


def bracket(length: float = 80, rise: float = 56, leg: float = 24, width: float = 22) -> Model:
    """An angle bracket with a boss on its long leg: no symmetry."""
    outline = [(0, 0), (length, 0), (length, leg), (leg * 13 / 12, leg), (leg * 5 / 6, rise)]
    boss = _tube(leg / 6, leg * 5 / 12, leg * 7 / 12, 32)
    place = length - leg * 2 / 3, leg / 2, width
    return Model(join(extrude([*outline, (0, rise)], width), moved(boss, place)))


def flange(
    radius: float = 36, plate: float = 10, hub: float = 18, height: float = 40, holes: int = 0
) -> Model:
    """A flanged bush. It is round, or with bolt holes has one symmetry for each."""
    bore, foot = hub * 5 / 9, hub * 7 / 6
    if not holes:
        profile = [(bore, 0), (radius, 0), (radius, plate), (foot, 1.2 * plate), (hub, height)]
        mesh = revolve([*profile, (bore, height)])
        return Model(mesh, Symmetries(continuous=[(_Z_AXIS, (0, 0, 0))]))
    steps = 12 * holes
    bolts = circle((radius + foot) / 2, holes)[:, None] + circle((radius - foot) / 3, steps)
    disc = extrude(circle(radius, steps), plate, [circle(bore, steps), *bolts])
    neck = revolve([(bore, plate), (foot, plate), (hub, height), (bore, height)], steps)
    return Model(join(disc, neck), _turns(holes))


def gear(teeth: int = 8, radius: float = 41, thickness: float = 16, hub: float = 14) -> Model:
    """A spur gear with a hub of that height: one symmetry for each tooth."""
    angles = (np.arange(teeth)[:, None] + (0.0, 0.15, 0.45, 0.6)).ravel() * (2 * np.pi / teeth)
    root = radius * max(30 / 41, 1 - 4.5 / (teeth + 2))
    radii = np.tile((root, radius, radius, root), teeth)
    disc = extrude(np.c_[radii * np.cos(angles), radii * np.sin(angles)], thickness)
    boss = _tube(root * 7 / 30, root / 2, hub, teeth * -(-64 // teeth))
    return Model(join(disc, moved(boss, (0, 0, thickness))), _turns(teeth))


def screw(size: float = 12, length: float = 40) -> Model:
    """A hexagon-head screw on its head. Its thread is rings, so it has the head's six turns."""
    head, grooves = 0.7 * size, int(0.6 * length / (0.15 * size))
    z = head + length - 0.075 * size * np.arange(2 * grooves, -1, -1)
    thread = np.c_[np.resize((0.5, 0.42), len(z)) * size, z]
    shank = revolve([(0, head), (size / 2, head), *thread, (0, head + length)], 36)
    return Model(join(extrude(circle(0.92 * size, 6), head), shank), _turns(6))


def _tube(inner: float, outer: float, height: float, steps: int) -> Mesh:
    return revolve([(inner, 0), (outer, 0), (outer, height), (inner, height)], steps)


def _turns(count: int) -> Symmetries:
    return Symmetries(Pose.from_axis_angle(_Z_AXIS, np.arange(1, count) * (360 / count)))


_Draw = Callable[[float, float], float]
_RANDOM_PARTS: dict[str, Callable[[_Draw], Model]] = {
    "bracket": lambda u: bracket(u(65, 110), u(40, 62), u(14, 26), u(14, 40)),
    "gear": lambda u: gear(int(u(7, 21)), u(28, 50), u(8, 20), u(8, 20)),
    "flange": lambda u: flange(
        u(34, 50), u(6, 12), u(12, 19), u(22, 45), (0, 3, 4, 6)[int(u(0, 4))]
    ),
    "screw": lambda u: screw(u(14, 22), u(35, 75)),
}
PART_KINDS = tuple(_RANDOM_PARTS)


def generate_part(kind: str, seed: int = 0) -> Model:
    """A bracket, gear, flange or screw of random proportions, 50 to 130 mm across."""
    if kind.lower() not in _RANDOM_PARTS:
        raise SixdofError(f"there is no part {kind!r}; choose from {', '.join(PART_KINDS)}")
    return _RANDOM_PARTS[kind.lower()](np.random.default_rng(seed).uniform)
