"""What the image says for and against a pose: surface, free space, outline, support and colour."""

import numpy as np

from sixdof.arrays import Floats32, Ints
from sixdof.estimate.colors import color_mismatch
from sixdof.estimate.outline import CONTINUES, CREASE, EDGE, RIM, probe_outline
from sixdof.estimate.pinhole import (
    HALF,
    ONE,
    ZERO,
    backproject,
    in_image,
    nearest_pixel,
    project,
    vector_at,
    vector_in,
)
from sixdof.estimate.scene import Level
from sixdof.estimate.views import COLOR, NORMAL, POINT, Views, nearest_view
from sixdof.geometry.tuples import Matrix, add, dot, rotate, rows_of, scaled, subtract, transform
from sixdof.jit import f32, kernel, leaf

# The columns of the evidence. First, shares of the surface that the pose shows:
NEAR = 0  # Measured about where the pose has it.
FIT = 1  # The same, weighted by how near it is and how well the normals agree.
OFF_COLOR = 2  # Fitting, but of another colour.
FREE = 3  # Seen through: the measured surface lies behind it.
SUNK = 4  # Just under the measured surface, too near it to be hidden by another object.
IN_PLANE = 5  # On a table or wall.
MISSING = 6  # Without depth.
COVERED_UP = 7  # Hidden by an accepted pose.
# Shares of its outline:
EDGES = 8  # On a step in depth.
CONTACTS = 9  # On a crease.
LEAKS = 10  # Where the surface goes on.
# And of the whole pose:
WHOLE = 11  # The share that it covers of the smooth patches under it.
CUT = 12  # How deep a table or wall cuts into it, in sizes.
GRAIN = 13  # The depth noise and half a pixel there, in sizes.
KNOWN = 14  # The share of its silhouette that is not guessed surface.
_KINDS = 15


@kernel
def gather_evidence(
    level: Level,
    views: Views,
    own_views: bool,
    extremes: Floats32,
    size_mm: float,
    poses: Floats32,
    samples: int,
) -> Floats32:
    """A row of evidence for each centred 3x4 pose. `extremes` are points of the convex hull."""
    out = np.zeros((len(poses), _KINDS), np.float32)
    hits, patches = np.zeros(len(level.patch_sizes), np.int32), np.zeros(samples, np.int32)
    size = f32(size_mm)
    for index in range(len(poses)):
        T = rows_of(poses[index])
        view = index if own_views else nearest_view(T)
        out[index, KNOWN] = views.known[view]
        _weigh_surface(level, views.surface[view], T, size, patches, out[index])
        _weigh_outline(level, views.outline[view], T, size, samples, out[index])
        pixels_per_sample = views.area[view] * (level.lens[0] / T[2][3]) ** 2 / samples
        out[index, WHOLE] = _covered(level.patch_sizes, patches, pixels_per_sample, hits)
        out[index, CUT] = _cut(level, views.outline[view], extremes, T, size)
        out[index, GRAIN] = (level.noise * T[2][3] + 0.5 / level.lens[0]) * T[2][3] / size
    return out


@leaf
def _weigh_surface(
    level: Level, surface: Floats32, T: Matrix, size: float, patches: Ints, out: Floats32
) -> None:
    """Also notes the patch under each sample that fits."""
    tolerance = f32(0.015 * size + 2.5 * level.noise * T[2][3] ** 2)
    share = f32(1 / len(patches))
    for k in range(len(patches)):
        patches[k] = 0
        point = transform(T, vector_in(surface, POINT, k))
        normal = rotate(T, vector_in(surface, NORMAL, k))
        u, v = project(level.lens, point)
        row, col = nearest_pixel(level.depth, u, v)
        z = level.depth[row, col]
        gap = abs(z) - point[2]
        residual = abs(dot(subtract(backproject(level.lens, col, row, abs(z)), point), normal))
        residual = max(residual, f32(0.35) * abs(gap)) / tolerance
        if z == 0:
            out[MISSING] += share * in_image(level.depth, row, col)
        elif level.taken[row, col] and gap < 0 and residual >= 1:
            out[COVERED_UP] += share
        elif z > 0 and residual < 1:
            aligned = max(dot(normal, vector_at(level.normals, row, col)) - HALF, ZERO) / HALF
            fit = (ONE - residual**2) * aligned * share
            out[FIT] += fit
            out[NEAR] += share
            patches[k] = level.patches[row, col]
            if level.rgb.size:
                seen = vector_at(level.rgb, row, col)
                own, twin = vector_in(surface, COLOR, k), vector_in(surface, COLOR + 3, k)
                out[OFF_COLOR] += fit * min(color_mismatch(own, seen), color_mismatch(twin, seen))
        elif gap > 0 and residual >= 1:
            at_edge = False  # A sensor misplaces edges by a pixel or two.
            for du, dv in ((-2, 0), (2, 0), (0, -2), (0, 2)):
                row, col = nearest_pixel(level.depth, u + f32(du), v + f32(dv))
                at_edge |= ZERO < level.depth[row, col] < point[2] + tolerance
            out[FREE] += share * (f32(0.3) if at_edge else ONE)
        elif residual < 2.5:
            out[IN_PLANE if z < 0 and not level.taken[row, col] else SUNK] += share


@leaf
def _weigh_outline(
    level: Level, outline: Floats32, T: Matrix, size: float, samples: int, out: Floats32
) -> None:
    rim = min(samples // 4, outline.shape[1])
    slack = f32(0.02) * size + T[2][3] / level.lens[0]
    known = 0
    for k in range(rim):
        known += dot(vector_in(outline, NORMAL, k), vector_in(outline, NORMAL, k)) > 0
    share = 1 / max(known, rim / 3)
    for k in range(rim):
        point = transform(T, vector_in(outline, POINT, k))
        outward = rotate(T, vector_in(outline, NORMAL, k))
        kind, offset = probe_outline(level, point, outward, size, f32(0.04) * size)
        out[EDGES] += (kind == EDGE) / (1 + (offset / slack) ** 2) * share
        out[CONTACTS] += ((kind == CREASE) | (kind == RIM)) * share
        out[LEAKS] += (kind == CONTINUES) * share


@leaf
def _covered(patch_sizes: Ints, patches: Ints, pixels_per_sample: float, hits: Ints) -> float:
    """`hits` is scratch space, zero before and after."""
    covered = total = 1e-3
    for patch in patches:
        hits[patch] += 1
    for patch in patches:
        if patch:
            covered += min(hits[patch] * pixels_per_sample / patch_sizes[patch], 1.0)
            total += 1
    for patch in patches:
        hits[patch] = 0
    return covered / total


@leaf
def _cut(level: Level, outline: Floats32, extremes: Floats32, T: Matrix, size: float) -> float:
    """Against the largest of the main planes that are seen on and around the outline."""
    largest = 0
    for k in range(16):
        outward = scaled(vector_in(outline, NORMAL, k), f32(0.15 * (k % 4)) * size)
        u, v = project(level.lens, transform(T, add(vector_in(outline, POINT, k), outward)))
        row, col = nearest_pixel(level.depth, u, v)
        if level.planes[level.plane_of[row, col], 4] > level.planes[largest, 4]:
            largest = level.plane_of[row, col]
    plane = level.planes[largest]
    if plane[4] < 2 * size**2 or plane[4] < 0.1 * level.planes[1, 4]:
        return 0.0
    above = below = ZERO
    for k in range(extremes.shape[1]):
        height = plane[3] - dot(
            (plane[0], plane[1], plane[2]), transform(T, vector_in(extremes, 0, k))
        )
        above, below = max(above, height), max(below, -height)
    return max(min(above, below) - 3 * level.noise * T[2][3] ** 2, 0.0) / size
