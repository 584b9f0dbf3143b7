"""Comparing a mesh's colours with a frame's, under unknown light."""

import numpy as np

from sixdof.arrays import Bytes, Floats, Floats32, Ints
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.tuples import Point, cross, dot
from sixdof.jit import f32, kernel, leaf

PALETTE_CELLS = 48
COLOR_BINS = 16
_FEWEST_COLORS = 32


def color_palette(mesh: Mesh, radius: float, symmetries: Pose) -> Bytes:
    """Two colours for each cell of a grid over the centred cube of that radius; empty for none.

    The first is the nearest vertex's. The second is the one least like it that a symmetry brings
    to the same place, since poses are found only up to the symmetries.
    """
    # A few flat colours are a CAD program's choice, and say nothing of the real part.
    if mesh.colors is None or len(np.unique(mesh.colors @ (1 << 16, 1 << 8, 1))) < _FEWEST_COLORS:
        return np.empty((0, 0, 0, 6), np.uint8)
    from scipy.ndimage import distance_transform_edt

    shape = (PALETTE_CELLS,) * 3
    flat = np.ravel_multi_index(palette_cells(mesh.vertices - mesh.center, radius), shape)
    counts = np.bincount(flat, minlength=PALETTE_CELLS**3)
    sums = np.stack([np.bincount(flat, channel, len(counts)) for channel in mesh.colors.T], axis=1)
    grid = (sums / np.maximum(counts, 1)[:, None]).reshape(*shape, 3)
    empty = counts.reshape(shape) == 0
    grid = grid[tuple(distance_transform_edt(empty, return_distances=False, return_indices=True))]

    own = twin = grid.reshape(-1, 3)
    centers = ((np.indices(shape).reshape(3, -1).T + 0.5) / PALETTE_CELLS - 0.5) * 2 * radius
    for move in symmetries[1 :: max(len(symmetries) // 12, 1)]:
        other = grid[palette_cells(move.apply(centers), radius)]
        is_farther = np.abs(other - own).sum(axis=1) > np.abs(twin - own).sum(axis=1)
        twin = np.where(is_farther[:, None], other, twin)
    return np.c_[own, twin].astype(np.uint8).reshape(*shape, 6)


def palette_cells(points: Floats | Floats32, radius: float) -> tuple[Ints, ...]:
    """The palette's indices for centred points."""
    cells = ((points / (2 * radius) + 0.5) * PALETTE_CELLS).astype(np.intp)
    return tuple(np.moveaxis(cells.clip(0, PALETTE_CELLS - 1), -1, 0))


@leaf
def color_mismatch(own: Point, seen: Point) -> float:
    """0 for colours that light can turn into each other, up to 1 for those that it cannot."""
    dark = f32(30)  # In the dark, hue and brightness are noise.
    a = f32(own[0]), f32(own[1]), f32(own[2])
    b = f32(seen[0]), f32(seen[1]), f32(seen[2])
    length_a, length_b = np.sqrt(dot(a, a)) + dark, np.sqrt(dot(b, b)) + dark
    across = cross(a, b)
    hue = (np.sqrt(dot(across, across)) / (length_a * length_b) - f32(0.1)) * f32(5)
    # Shadows darken more than highlights brighten.
    light = max(length_a / length_b - f32(2.5), length_b / length_a - f32(2)) / 2
    return min(max(hue, light, f32(0)), f32(1))


@kernel
def color_mismatches(colors: Floats32) -> Floats32:
    """For each bin of RGB, its mismatch with the nearest of an object's `colors` (N, 3)."""
    table = np.empty((COLOR_BINS, COLOR_BINS, COLOR_BINS), np.float32)
    step = 256 / COLOR_BINS
    for r in range(COLOR_BINS):
        for g in range(COLOR_BINS):
            for b in range(COLOR_BINS):
                seen, least = ((r + 0.5) * step, (g + 0.5) * step, (b + 0.5) * step), f32(1)
                for k in range(len(colors)):
                    least = min(
                        least, color_mismatch((colors[k, 0], colors[k, 1], colors[k, 2]), seen)
                    )
                table[r, g, b] = least
    return table
