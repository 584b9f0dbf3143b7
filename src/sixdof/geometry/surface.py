"""Distances from points to a mesh's surface, whatever its triangles are like.

A tree of boxes gives exact answers. A grid names a triangle near each cell, which is nearly right
at once and so lets most searches of the tree end early.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Floats, Floats32, Ints
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.remesh import bisected, cell_keys, scattered, without_loose_vertices
from sixdof.geometry.tuples import (
    Point,
    add,
    cross,
    dot,
    rows_of,
    scaled,
    subtract,
    transform,
    unit,
)
from sixdof.jit import kernel, leaf

_LEAF = 4
_CELLS_ACROSS, _GRID_MARGIN = 56, 0.12
_SAMPLES, _MORE_SAMPLES, _MOST_VERTICES = 12_000, 150_000, 40_000
_MOST_DOUBTFUL = 4000
# As shares of the diameter: what the first samples can miss, and what is not worth measuring.
_SAMPLING_GAP, _NEGLIGIBLE = 0.024, 2e-4


class _Index(NamedTuple):
    triangles: Floats
    boxes: Floats
    """The low and high corner of each node of a complete binary tree whose root is node 1."""
    hints: Ints
    corner: Point
    cell: float


class Surface:
    """A mesh made ready for distance queries."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh = without_loose_vertices(mesh)
        self.diameter_mm = size = mesh.diameter_mm
        # Long slivers would make every box of the tree overlap.
        pieces = bisected(mesh.vertices[mesh.faces], size / 10, len(mesh.faces) + 60_000)
        self.samples = scattered(pieces, _SAMPLES)
        """Points spread evenly over the surface, in random order."""
        corner, cell = mesh.bounds[0] - _GRID_MARGIN * size, size / _CELLS_ACROSS
        triangles = pieces[np.argsort(_z_order(pieces, corner, size * 1.3 / 1024))]
        shape = np.ceil((mesh.bounds[1] + _GRID_MARGIN * size - corner) / cell).astype(int)
        hints, origin = np.full(shape, -1, np.int32), tuple(corner.tolist())
        self._index = _Index(triangles, _tree(triangles), hints, origin, cell)
        self._gaps = _fill_hints(self._index)

    def nearest(self, points: Floats, *, exact: bool = True) -> tuple[Floats, Floats]:
        """Each point's distance, and the direction in which that grows."""
        found = _nearest(self._index, np.array(points, np.float64).reshape(-1, 3), exact)
        return found[:, 3].reshape(points.shape[:-1]), found[:, :3].reshape(points.shape)

    def rough_gaps(self, moves: Floats, points: Floats, most: float) -> Floats:
        """For each 3x4 move, the mean distance of the moved points, each capped at `most`."""
        return _rough_gaps(self._index, self._gaps, moves.copy(), points.copy(), most)

    def farthest(self, moves: Pose, points: Floats, limit: float = np.inf) -> float:
        """The largest distance of any point under any move; or the first found above `limit`."""
        matrices = moves.as_matrix().reshape(-1, 4, 4)
        floor = _NEGLIGIBLE * self.diameter_mm
        return _farthest(self._index, matrices, points.copy(), floor, float(limit))

    def deviations(self, moves: Pose, tolerance: float, limit: float | None = None) -> Floats:
        """The Hausdorff distance between the surface and each moved copy.

        One that is near `tolerance` is measured more finely. One above `limit`, which by default is
        the tolerance, is only known to be that.
        """
        found, limit = np.empty(len(moves)), tolerance if limit is None else limit
        for k, move in enumerate(moves):
            back = move.inverse()
            both = (
                move
                if np.allclose(back.as_matrix(), move.as_matrix())
                else Pose.stack([move, back])
            )
            found[k] = self.farthest(both, self.probes, limit)
            if self.is_borderline(found[k], tolerance):
                found[k] = max(
                    found[k], *(self._peak(one, tolerance) for one in Pose.stack([both]))
                )
        return found

    def _peak(self, move: Pose, tolerance: float) -> float:
        """The largest distance that is met while looking for one over `tolerance`.

        No point of a triangle is farther than its middle's distance plus its reach. Those that
        may hold such a point are quartered, again and again.
        """
        triangles = move.apply(self._index.triangles.reshape(-1, 3)).reshape(-1, 3, 3)
        known, enough = 0.0, _NEGLIGIBLE / 4 * self.diameter_mm
        while len(triangles) and known <= tolerance:
            middles = triangles.mean(axis=1)
            gaps = self.nearest(middles)[0]
            known = max(known, float(gaps.max()))
            bounds = gaps + np.linalg.norm(triangles - middles[:, None], axis=2).max(axis=1)
            doubtful = np.flatnonzero(bounds > tolerance + enough)
            # Where much of the surface is about as far off, the most doubtful parts must do.
            a, b, c = triangles[doubtful[np.argsort(-bounds[doubtful])[:_MOST_DOUBTFUL]]].swapaxes(
                0, 1
            )
            ab, bc, ca = (a + b) / 2, (b + c) / 2, (c + a) / 2
            quarters = (a, ab, ca), (ab, b, bc), (ca, bc, c), (ab, bc, ca)
            triangles = np.concatenate([np.stack(one, axis=1) for one in quarters])
        return known

    def is_borderline(self, deviation: float, tolerance: float) -> bool:
        return (
            max(tolerance - _SAMPLING_GAP * self.diameter_mm, tolerance / 4)
            < deviation
            <= tolerance
        )

    @cached_property
    def probes(self) -> Floats:
        """The samples, and then the vertices, where the largest distance mostly is."""
        vertices = self.mesh.vertices
        if len(vertices) > _MOST_VERTICES:
            keys = cell_keys(vertices - self.mesh.center, _SAMPLING_GAP / 6 * self.diameter_mm)
            vertices = vertices[np.unique(keys, return_index=True)[1]]
        return np.r_[self.samples, vertices]

    @cached_property
    def fine_probes(self) -> Floats:
        pieces = self._index.triangles
        return np.r_[scattered(pieces, _MORE_SAMPLES, seed=1), pieces[:, 0], self.mesh.vertices]


def _z_order(triangles: Floats, corner: Floats, cell: float) -> Ints:
    bits = ((triangles[:, 0] + triangles[:, 1] + triangles[:, 2]) / 3 - corner) / cell
    spread = sum((np.arange(1024) >> k & 1) << 3 * k for k in range(10))
    return np.asarray(spread)[bits.astype(int).clip(0, 1023)] @ (1, 2, 4)


def _tree(triangles: Floats) -> Floats:
    leaves = 2 ** int(np.ceil(np.log2(max(len(triangles) / _LEAF, 1))))
    boxes = np.empty((2 * leaves, 2, 3))
    boxes[:, 0], boxes[:, 1] = np.inf, -np.inf
    starts, corners = np.arange(0, 3 * len(triangles), 3 * _LEAF), triangles.reshape(-1, 3)
    for side, extreme in enumerate((np.minimum, np.maximum)):
        boxes[leaves : leaves + len(starts), side] = extreme.reduceat(corners, starts)
        width = leaves
        while width := width // 2:
            children = boxes[2 * width : 4 * width, side]
            boxes[width : 2 * width, side] = extreme(children[::2], children[1::2])
    return boxes


@leaf
def _at(table: Floats, row: int, k: int) -> Point:
    return table[row, k, 0], table[row, k, 1], table[row, k, 2]


@leaf
def _offset(triangles: Floats, face: int, p: Point) -> Point:
    """From the triangle's nearest point to p."""
    a, b, c = _at(triangles, face, 0), _at(triangles, face, 1), _at(triangles, face, 2)
    normal = cross(subtract(b, a), subtract(c, a))
    best, above = (np.inf, 0.0, 0.0), True
    for start, end in ((a, b), (b, c), (c, a)):
        edge, to_p = subtract(end, start), subtract(p, start)
        if dot(cross(edge, to_p), normal) <= 0:
            along = min(max(dot(to_p, edge) / (dot(edge, edge) + 1e-300), 0.0), 1.0)
            offset, above = subtract(to_p, scaled(edge, along)), False
            best = offset if dot(offset, offset) < dot(best, best) else best
    return scaled(normal, dot(subtract(p, a), normal) / dot(normal, normal)) if above else best


@leaf
def _cell_of(index: _Index, p: Point) -> tuple[int, int, int]:
    x, y, z = scaled(subtract(p, index.corner), 1 / index.cell)
    a, b, c = index.hints.shape
    return int(min(max(x, 0), a - 1)), int(min(max(y, 0), b - 1)), int(min(max(z, 0), c - 1))


@leaf
def _box_gap(boxes: Floats, node: int, p: Point) -> float:
    total = 0.0
    for k in range(3):
        total += max(boxes[node, 0, k] - p[k], p[k] - boxes[node, 1, k], 0.0) ** 2
    return total


@leaf
def _search(index: _Index, p: Point, enough: float, stack: Ints) -> tuple[float, int]:
    """The least squared distance and its face; or the first that is within `enough`."""
    triangles, boxes = index.triangles, index.boxes
    best_face = index.hints[_cell_of(index, p)]
    offset, leaves, depth = _offset(triangles, best_face, p), len(boxes) // 2, 1
    best, stack[0] = dot(offset, offset), 1
    while depth and best > enough:
        depth -= 1
        node = stack[depth]
        if _box_gap(boxes, node, p) >= best:
            continue
        if node < leaves:
            nearer = 2 * node + (_box_gap(boxes, 2 * node + 1, p) < _box_gap(boxes, 2 * node, p))
            stack[depth], stack[depth + 1] = nearer ^ 1, nearer
            depth += 2
        else:
            first = (node - leaves) * _LEAF
            for face in range(first, min(first + _LEAF, len(triangles))):
                offset = _offset(triangles, face, p)
                if dot(offset, offset) < best:
                    best, best_face = dot(offset, offset), face
    return best, best_face


@kernel
def _nearest(index: _Index, points: Floats, exact: bool) -> Floats:
    out, stack = np.empty((len(points), 4)), np.empty(64, np.int64)
    for i in range(len(points)):
        p = points[i, 0], points[i, 1], points[i, 2]
        square, face = _search(index, p, 0.0 if exact else np.inf, stack)
        way, distance = _offset(index.triangles, face, p), np.sqrt(square)
        # The grid's triangle may be a neighbour of the nearest, so only its plane is to be trusted.
        if distance < (1e-6 if exact else 1.0) * index.cell:
            a = _at(index.triangles, face, 0)
            sides = (
                subtract(_at(index.triangles, face, 1), a),
                subtract(_at(index.triangles, face, 2), a),
            )
            normal = unit(cross(*sides))
            way = scaled(normal, 1.0 if dot(normal, way) >= 0 else -1.0)
            distance = dot(way, subtract(p, a))
        out[i, 0], out[i, 1], out[i, 2] = unit(way)
        out[i, 3] = distance
    return out


@kernel
def _farthest(index: _Index, moves: Floats, points: Floats, floor: float, limit: float) -> float:
    worst, stack = 0.0, np.empty(64, np.int64)
    for i in range(len(points)):
        for move in range(len(moves)):
            p = transform(rows_of(moves[move]), (points[i, 0], points[i, 1], points[i, 2]))
            worst = max(worst, _search(index, p, max(worst, floor * floor), stack)[0])
        if worst > limit * limit:
            break
    return np.sqrt(worst)


@kernel
def _rough_gaps(
    index: _Index, gaps: Floats32, moves: Floats, points: Floats, most: float
) -> Floats:
    out = np.zeros(len(moves))
    for move in range(len(moves)):
        T = rows_of(moves[move])
        for i in range(len(points)):
            cell = _cell_of(index, transform(T, (points[i, 0], points[i, 1], points[i, 2])))
            out[move] += min(gaps[cell], most) / len(points)
    return out


@kernel
def _fill_hints(index: _Index) -> Floats32:
    """Offer each triangle to the cells that it meets, then sweep the best offers across the grid.

    Gives each cell's distance from the surface.
    """
    hints, triangles = index.hints, index.triangles
    gaps = np.empty(hints.shape, np.float32)
    feet = np.empty((*hints.shape, 3), np.float32)  # From each cell's middle to its nearest point.
    gaps[:] = np.inf
    for face in range(len(triangles)):
        a, b, c = _at(triangles, face, 0), _at(triangles, face, 1), _at(triangles, face, 2)
        low = _cell_of(index, (min(a[0], b[0], c[0]), min(a[1], b[1], c[1]), min(a[2], b[2], c[2])))
        high = _cell_of(
            index, (max(a[0], b[0], c[0]), max(a[1], b[1], c[1]), max(a[2], b[2], c[2]))
        )
        for i in range(low[0], high[0] + 1):
            for j in range(low[1], high[1] + 1):
                for k in range(low[2], high[2] + 1):
                    middle = add(index.corner, scaled((i + 0.5, j + 0.5, k + 0.5), index.cell))
                    offset = _offset(triangles, face, middle)
                    if dot(offset, offset) < gaps[i, j, k]:
                        gaps[i, j, k], hints[i, j, k] = dot(offset, offset), face
                        feet[i, j, k, 0], feet[i, j, k, 1], feet[i, j, k, 2] = scaled(offset, -1.0)
    flat_gaps, flat_hints = gaps.reshape(gaps.size), hints.reshape(gaps.size)
    flat_feet, stride = feet.reshape(gaps.size, 3), gaps.size
    for axis in range(3):
        length = hints.shape[axis]
        stride //= length
        for sign in (1, -1):
            for block in range(0, gaps.size, length * stride):
                for step in range(1, length):
                    first = block + (step if sign > 0 else length - 1 - step) * stride
                    for cell in range(first, first + stride):
                        other = cell - sign * stride
                        along = flat_feet[other, axis] - sign * index.cell
                        square = flat_gaps[other] - flat_feet[other, axis] ** 2 + along * along
                        if flat_hints[other] >= 0 and square < flat_gaps[cell]:
                            flat_gaps[cell], flat_hints[cell] = square, flat_hints[other]
                            for k in range(3):
                                flat_feet[cell, k] = along if k == axis else flat_feet[other, k]
    for cell in range(gaps.size):
        flat_gaps[cell] = np.sqrt(abs(flat_gaps[cell]))
    return gaps
