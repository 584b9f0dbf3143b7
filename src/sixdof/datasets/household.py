"""Generated household objects of the six NOCS categories, in millimetres.

As in NOCS, a shape is centred on its box and y is up. +x is where a mug's handle and a camera's
lens point, the way from a laptop's hinge to its front edge, and the wide side of a flat bottle.
Shapes are built with z up, and turned at the end.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sixdof.arrays import Floats
from sixdof.errors import SixdofError
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.solids import circle, join, loft, moved, painted

_STEPS = 32
_Z_TO_Y = Pose.from_axis_angle((1, 0, 0), -90)
_Z_TO_X = Pose.from_axis_angle((0, 1, 0), 90)


def generate_shape(category: str, random: Generator) -> Mesh:
    """A bottle, bowl, camera, can, laptop or mug; or, as `other`, something that is none."""
    if category not in _FAMILIES:
        raise SixdofError(f"there is no family {category!r}; choose from {', '.join(_FAMILIES)}")
    mesh = moved(_dented(_FAMILIES[category](random), random), _Z_TO_Y)
    return moved(mesh, -mesh.center)


def _dented(mesh: Mesh, random: Generator) -> Mesh:
    """No real thing is as regular as its formula."""
    size = np.linalg.norm(mesh.bounds[1] - mesh.bounds[0])
    waves = np.sin(mesh.vertices @ random.normal(0, 9 / size, (3, 8)) + random.uniform(0, 7, 8))
    depth = size * max(random.uniform(-0.002, 0.003), 0)
    return mesh.with_vertices(mesh.vertices + waves @ random.normal(0, depth, (8, 3)))


def _turned(
    random: Generator,
    profile: ArrayLike,
    flatness: ArrayLike = 1.0,
    squareness: ArrayLike = 2.0,
    lean: ArrayLike = 0.0,
) -> Mesh:
    """Superellipses along a (radius, z) profile, each `flatness` as deep as it is wide."""
    radius, z = np.asarray(profile, np.float64).T[..., None]
    power, ring = np.reshape(squareness, (-1, 1)), circle(1, _STEPS)
    reach = radius / (np.abs(ring[:, 0]) ** power + np.abs(ring[:, 1]) ** power) ** (1 / power)
    x = reach * ring[:, 0] + np.reshape(lean, (-1, 1))
    mesh = loft(np.dstack([x, reach * ring[:, 1] * np.reshape(flatness, (-1, 1)), z + 0 * x]))
    base, label = random.integers(20, 256, (2, 3))
    low, high = np.sort(random.uniform(z.min(), z.max(), 2))
    labelled = (mesh.vertices[:, 2:] > low) & (mesh.vertices[:, 2:] < high)
    return painted(mesh, np.where(labelled & (random.random() < 0.5), label, base))


def _rounded_block(random: Generator, size: ArrayLike, center: ArrayLike, edge: float) -> Mesh:
    x, y, z = np.asarray(size) / 2
    edge = min(edge, 0.9 * min(x, y, z))
    half = [(0, z), (x - edge, z), (x - 0.3 * edge, z - 0.3 * edge), (x, z - edge)]
    profile = np.r_[np.multiply(half, (1, -1)), half[::-1]]
    flatness = (y - x + profile[:, 0]).clip(0) / profile[:, 0].clip(1e-3)
    squareness = np.clip(1.5 * min(x, y) / edge + 1, 2.5, 30)
    return moved(_turned(random, profile, flatness, squareness), center)


def _can(random: Generator) -> Mesh:
    u = random.uniform
    r = u(25, 55)
    h = 2 * r * (u(0.3, 0.8) if random.random() < 0.2 else u(0.9, 3.0))
    ends = []
    for _ in range(2):
        neck = u(0.05, 0.22) * r if random.random() < 0.4 and h > 2.5 * r else u(-0.03, 0.05) * r
        rim, sunk = r - neck, u(0, 5) * (random.random() < 0.7)
        dome = sunk + (u(3, 9) if random.random() < 0.15 and h > 2.5 * r else 0)
        inner = [(0, dome), (0.5 * rim, 0.2 * sunk + 0.8 * dome), (rim - u(2, 5), sunk)]
        ends.append(np.array([*inner, (rim - 1, 0), (rim, 2), (r, 3 + abs(neck) * u(0.8, 2))]))
    return _turned(random, np.r_[ends[0], (ends[1] * (1, -1) + (0, h))[::-1]])


def _flask(random: Generator) -> Mesh:
    """A bottle without a neck: a vacuum flask or a tumbler, under a wide lid."""
    u = random.uniform
    r = u(30, 48)
    h, s = 2 * r * u(2.1, 3.8), np.linspace(0, 1, 14)
    foot = u(0, 0.3) / (1 + np.exp((s - u(0.3, 0.7)) / u(0.04, 0.3))) * (random.random() < 0.7)
    lid, body, edge = r * u(0.75, 1.05), h * u(0.75, 0.93), u(2, 9)
    radii = r * (1 - foot)
    crown = [(lid, body + 2), (lid, h - edge), (lid - edge, h), (0, h - u(-4, 8))]
    return _turned(
        random, np.r_[[(0, 0), (radii[0] - 4, 0)], np.c_[radii, 4 + s * (body - 4)], crown]
    )


def _bottle(random: Generator) -> Mesh:
    u, chance = random.uniform, random.random
    if chance() < 0.12:
        return _flask(random)
    flat, r = chance() < 0.4, u(25, 52)
    h = 2 * r * (u(1.6, 3.2) if flat else u(1.7, 4.4))
    neck = r * (u(0.55, 0.8) if chance() < 0.15 and not flat else u(0.22, 0.5))
    cap, cap_height = neck * u(0.95, 1.25), min(u(0.05, 0.16) * h, 2.5 * neck)
    stem = h * (u(0.08, 0.25) if chance() < 0.25 else u(0, 0.04))
    top = h - cap_height - stem
    shoulder = top * (1 - (u(0.3, 0.6) if chance() < 0.3 else u(0.06, 0.3)))

    s = np.linspace(0, 1, 16)
    waist = u(-0.04, 0.2) * np.exp(-(((s - u(0.35, 0.85)) / u(0.1, 0.3)) ** 2)) * (chance() < 0.5)
    ribs = u(0, 0.05) * random.random(16) * (chance() < 0.3)
    body = r * (1 - waist - ribs + u(-0.15, 0.12) * (s - 0.5) * (chance() < 0.5))
    heel, t = r * u(0.05, 0.35), np.linspace(0, 1, 9)[1:]
    power = u(1, 2.4)
    curve = (1 + np.cos(np.pi * t)) / 2 if chance() < 0.4 else (1 - t**power) ** (1 / power)
    sunk = u(0, 8) * (chance() < 0.5)
    foot = [(0, sunk), (0.6 * body[0], 0.4 * sunk), (body[0] - heel, 0)]
    crown = [(neck, h - cap_height), (cap, h - cap_height), (cap * u(0.85, 1), h)]
    if chance() < 0.3:  # A nozzle, or a sports cap.
        tip, spout = cap * u(0.2, 0.6), u(0.04, 0.12) * h
        crown += [(tip, h + 1), (tip * u(0.4, 1), h + spout)]
    profile = np.r_[
        [*foot, (body[0] - 0.3 * heel, 0.3 * heel)],
        np.c_[body, heel + s * (shoulder - heel)],
        np.c_[neck + (body[-1] - neck) * curve, shoulder + t * (top - shoulder)],
        [*crown, (0, crown[-1][1])],
    ]
    bodily = np.r_[np.ones(20), curve, np.zeros(len(crown) + 1)]
    flatness = u(0.45, 0.85) if flat else 1.0
    depth = np.maximum(1 + (flatness - 1) * np.sqrt(bodily), flatness)
    squareness = 2 + bodily * (u(0, 2) if flat or chance() < 0.08 else 0)
    lean = (1 - bodily) * u(0, 0.9) * (r - cap) * (flat and chance() < 0.35)
    mesh = _turned(random, profile, depth, squareness, lean * random.choice((-1, 1)))
    if chance() < 0.08 and not lean.any():  # A pump or a trigger.
        reach = u(0.6, 1.1) * r
        size = reach + cap, 1.5 * cap, u(8, 25)
        return join(mesh, _rounded_block(random, size, ((reach - cap) / 2, 0, profile[-1, 1]), 4))
    return mesh


def _hollow(random: Generator, outside: Floats, wall: float, floor: float) -> Mesh:
    """The vessel inside a rising (radius, z) curve, on a flat base or a ring."""
    slope = np.gradient(outside, axis=0)
    inside = outside + wall * slope[:, ::-1] * (-1, 1) / np.linalg.norm(slope, axis=1)[:, None]
    heights = np.linspace(max(floor, inside[0, 1]), inside[-1, 1], len(outside))
    inside = np.c_[np.interp(heights, inside[:, 1], inside[:, 0]), heights]
    base, z = outside[0]
    sunk = random.uniform(0, 0.6 * min(wall, 5) + z) * (random.random() < 0.6)
    foot = [(0, sunk), (base - 5, sunk), (base - 4, 0), (base, 0)]
    return _turned(random, np.r_[foot, outside, inside[::-1], [(0, heights[0])]])


def _bowl(random: Generator) -> Mesh:
    u, chance = random.uniform, random.random
    r = u(55, 120)
    h, base, foot = 2 * r * u(0.22, 0.62), r * u(0.25, 0.68), u(2, 10) * (chance() < 0.5)
    angle, bulge = np.linspace(0, u(0.8, 1.08) * np.pi / 2, 12), min(u(0, 1.5), 1)
    arc = np.c_[np.sin(angle) / np.sin(angle[-1]), (1 - np.cos(angle)) / (1 - np.cos(angle[-1]))]
    curve = bulge * arc + (1 - bulge) * np.linspace(0, 1, 12)[:, None]
    outside = (base, foot) + curve * (r - base, h - foot)
    if chance() < 0.35:
        outside = np.r_[outside, [outside[-1] + (u(2, 10), u(1.5, 4))]]
    wall = u(1.5, 7)
    return _hollow(random, outside, wall, foot + wall)


def _mug(random: Generator) -> Mesh:
    u, chance = random.uniform, random.random
    r = u(34, 52)
    h, wall, s = 2 * r * u(0.7, 1.5), u(2.5, 7), np.linspace(0, 1, 12) ** 1.4
    taper = u(0.1, 0.38) if chance() < 0.4 else u(-0.08, 0.06)
    heel = (u(0.2, 0.4) if chance() < 0.25 else u(0.02, 0.15)) * np.exp(-s / u(0.04, 0.2))
    belly = u(-0.06, 0.14) * np.sin(np.pi * s) * (chance() < 0.35)
    flare = u(0, 0.1) * s**8 * (chance() < 0.3)
    radii = r * np.maximum(1 - taper * (1 - s) - heel + belly + flare, 0.4)
    floor = h * u(0.2, 0.8) if chance() < 0.12 else wall + u(0, 6)  # Some hold a drink.
    cup = _hollow(random, np.c_[radii, 0.5 + s * h], wall, floor)

    low, high = h * u(0.1, 0.35), h * u(0.72, 0.94)
    angle, power = np.linspace(-np.pi / 2, np.pi / 2, 15), u(0.55, 1.1)
    rise = np.sign(angle) * np.abs(np.sin(angle)) ** power
    z = (low + high) / 2 + rise * (high - low) / 2
    out = np.abs(np.cos(angle)) ** power * (1 + u(0, 0.4) * rise) * r * u(0.5, 0.95)
    path = np.c_[np.interp(z, s * h, radii) - wall / 2 + out, 0 * z, z]
    along = np.gradient(path, axis=0)
    across = np.cross(along / np.linalg.norm(along, axis=1)[:, None], (0, 1, 0))
    section = circle(1, 8) * (u(2.5, 6), u(4, 10))
    rings = path[:, None] + section[:, :1] * across[:, None] + section[:, 1:] * (0, 1, 0)
    assert cup.colors is not None
    return join(cup, painted(loft(rings), cup.colors[0]))


def _camera(random: Generator) -> Mesh:
    u, chance = random.uniform, random.random
    kind = random.choice(3, p=(0.62, 0.28, 0.1))  # With changeable lenses, compact, for video.
    width = (u(110, 155), u(88, 120), u(50, 75))[kind]
    height = width * (u(0.52, 0.72), u(0.55, 0.68), u(0.9, 1.3))[kind]
    depth = (u(32, 62), u(20, 42), u(90, 140))[kind]
    edge = u(2, 14)
    pieces = [_rounded_block(random, (depth, width, height), (0, 0, 0), edge)]
    side = (u(0, 0.16) * width, u(-0.05, 0.22) * width, u(-0.1, 0.1) * width)[kind]
    radius = min(height, width) * u(0.34, 0.52)
    length = (u(25, 125), u(3, 45), u(5, 35))[kind]
    stops = np.r_[0, np.sort(random.random(3)), 1] * length + depth / 2
    steps = u(0.68, 0.95) ** np.arange(4) if kind else random.uniform(0.88, 1.1, 4)
    barrel = np.c_[np.repeat(radius * steps, 2), np.repeat(stops, 2)[1:-1]]
    rim, front = barrel[-1]
    glass = front - u(0, 10) * (chance() < 0.6)
    lens = _turned(random, [(radius, 0), *barrel, (rim - 3, front), (rim - 5, glass), (0, glass)])
    pieces.append(moved(lens, Pose(_Z_TO_X.R, (0, side, u(-0.08, 0.05) * height))))
    if kind == 0 or chance() < 0.25:
        grip, bulge = min(u(22, 38), 0.35 * width), u(6, 32) * (1 if kind == 0 else 0.4)
        place = bulge / 2, (grip - width) / 2, -0.03 * height
        pieces.append(_rounded_block(random, (depth + bulge, grip, 0.94 * height), place, u(6, 16)))
    if chance() < (0.85, 0.15, 0.4)[kind]:
        size = min(depth, 60) * u(0.9, 1.5), min(u(32, 60), 0.6 * width), u(24, 56)
        pieces.append(_rounded_block(random, size, (u(-4, 10), side, height / 2), u(5, 18)))
    for _ in range(random.integers(4)):
        dial, tall = u(5, 12), u(2, 10)
        knob = _turned(random, [(dial, -8), (dial, tall), (0, tall)])
        pieces.append(moved(knob, (u(-0.1, 0.1) * depth, u(-0.38, 0.38) * width, height / 2)))
    return join(*pieces)


def _laptop(random: Generator) -> Mesh:
    u = random.uniform
    width = u(260, 400)
    depth, base, lid = width * u(0.6, 0.8), u(7, 30), u(3, 13)
    body = _rounded_block(random, (depth, width, base), (depth / 2, 0, -base / 2), u(2, 7))
    wedge = 1 - u(0, 0.6) * (random.random() < 0.4) * body.vertices[:, :1] / depth * (0, 0, 1)
    length = depth * u(0.93, 1.04)
    screen = _rounded_block(random, (length, width, lid), (length / 2, 0, lid / 2), u(1.5, 4))
    opening = u(92, 135) if random.random() < 0.8 else u(60, 150)
    hinge = Pose.from_axis_angle((0, -1, 0), opening, (u(0, 12), 0, -u(0, 0.5) * base))
    return join(body.with_vertices(body.vertices * wedge), moved(screen, hinge))


def _other(random: Generator) -> Mesh:
    """A box, a ball or a heap of them, like the packets, toys and tools that share a table."""
    pieces = []
    for k in range(random.choice((1, 1, 2, 3, 5))):
        size = np.exp(random.uniform(np.log(15), np.log(220 if k == 0 else 120), 3))
        edge = random.uniform(1, 6) if random.random() < 0.6 else 200
        piece = _rounded_block(random, size, (0, 0, 0), edge)
        turn = Pose.from_axis_angle(random.normal(size=3), random.uniform(0, 180) * (k > 0))
        pieces.append(moved(piece, Pose(turn.R, random.normal(0, 25, 3))))
    return join(*pieces)


_FAMILIES: dict[str, Callable[[Generator], Mesh]] = {
    "bottle": _bottle,
    "bowl": _bowl,
    "camera": _camera,
    "can": _can,
    "laptop": _laptop,
    "mug": _mug,
    "other": _other,
}
