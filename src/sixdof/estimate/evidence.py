"""How well a pose explains the image: surface, free space, outline and colour."""

import numpy as np

from sixdof.arrays import Floats32
from sixdof.estimate.outline import ABSENT, CONTACT, CONTINUES, EDGE, probe_outline
from sixdof.estimate.pinhole import (
    ONE,
    ZERO,
    backproject,
    nearest_pixel,
    project,
    vector_at,
    vector_in,
)
from sixdof.estimate.scene import Level
from sixdof.estimate.views import COLOR, NORMAL, POINT, Views, nearest_view
from sixdof.geometry.tuples import dot, rotate, rows_of, subtract, transform, unit
from sixdof.jit import kernel, leaf

FIT, NEAR, FREE, HIDDEN, SUNK, MISSING, EDGES, CONTACTS, LEAKS, ABSENTS, COLOUR, AREA, TINT = range(13)


@kernel
def gather_evidence(
    level: Level, views: Views, own_views: bool, size: float, poses: Floats32, samples: int
) -> Floats32:
    out = np.zeros((len(poses), 13), np.float32)
    for index in range(len(poses)):
        view = index if own_views else nearest_view(rows_of(poses[index]))
        _surface(level, views.surface[view], poses[index], np.float32(size), samples, out[index])
        _outline(level, views.outline[view], poses[index], np.float32(size), samples, out[index])
        out[index, AREA] = views.area[view] / size**2
    return out


@leaf
def _surface(level: Level, surface: Floats32, pose: Floats32, size: float, samples: int, out: Floats32) -> None:
    T = rows_of(pose)
    noise = np.float32(level.noise) * pose[2, 3] ** 2
    tolerance = np.float32(0.015) * size + np.float32(2.5) * noise
    mm = ms = ss = tint = ZERO
    for k in range(samples):
        point = transform(T, vector_in(surface, POINT, k))
        normal = rotate(T, vector_in(surface, NORMAL, k))
        u, v = project(level.lens, point)
        row, col = nearest_pixel(level.depth, u, v)
        z = level.depth[row, col]
        if z == 0:
            out[MISSING] += 1
            continue
        gap = abs(z) - point[2]
        residual = abs(dot(subtract(backproject(level.lens, col, row, abs(z)), point), normal))
        residual = max(residual, np.float32(0.35) * abs(gap)) / tolerance
        if residual < 1:
            if z > 0:
                aligned = max(dot(normal, vector_at(level.normals, row, col)) - np.float32(0.5), ZERO) * 2
                fit = (ONE - residual**2) * aligned
                out[FIT] += fit
                out[NEAR] += 1
                if level.rgb.size:
                    r, g, b = vector_at(level.rgb, row, col)
                    pad = np.float32(12)
                    seen = np.float32(r) + pad, np.float32(g) + pad, np.float32(b) + pad
                    own = surface[COLOR, k] + pad, surface[COLOR + 1, k] + pad, surface[COLOR + 2, k] + pad
                    mm, ms, ss = mm + fit * dot(own, own), ms + fit * dot(own, seen), ss + fit * dot(seen, seen)
                    off = subtract(unit(own), unit(seen))
                    tint += fit * np.sqrt(dot(off, off))
            else:
                out[SUNK] += 1
        elif gap > 0:
            # A sensor's edges are uncertain by a pixel or two.
            excused = False
            for dv, du in ((-2, 0), (2, 0), (0, -2), (0, 2)):
                r2, c2 = nearest_pixel(level.depth, u + np.float32(du), v + np.float32(dv))
                excused |= ZERO < level.depth[r2, c2] < point[2] + tolerance
            out[FREE] += np.float32(0.3) if excused else ONE
        elif (z < 0 or residual < 2.5) and not level.taken[row, col]:
            out[SUNK] += 1
        else:
            out[HIDDEN] += 1
    out[COLOUR] = np.sqrt(max(1 - ms * ms / (mm * ss + 1e-9), 0))
    out[TINT] = tint / (out[FIT] + 1e-9)
    for k in range(6):
        out[k] /= samples


@leaf
def _outline(level: Level, outline: Floats32, pose: Floats32, size: float, samples: int, out: Floats32) -> None:
    T = rows_of(pose)
    rim = min(samples // 4, outline.shape[1])
    reach = np.float32(0.04) * size
    slack = np.float32(0.02) * size + pose[2, 3] / level.lens[0]
    for k in range(rim):
        point = transform(T, vector_in(outline, POINT, k))
        kind, offset = probe_outline(level, point, rotate(T, vector_in(outline, NORMAL, k)), size, reach)
        out[EDGES] += (kind == EDGE) / (1 + (offset / slack) ** 2) / rim
        out[CONTACTS] += (kind == CONTACT) / rim
        out[LEAKS] += (kind == CONTINUES) / rim
        out[ABSENTS] += (kind == ABSENT) / rim
