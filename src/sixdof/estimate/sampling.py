"""Rough poses from sampled point pairs, each tested directly against the depth image.

For a seed pixel, draw a partner nearby and look up the object's pairs of that shape. Each is a
whole pose. A few points of the object's nearest view, projected into the image, reject nearly all
of them at once. There is no voting: a seed keeps the one pose that tests best.
"""

import numpy as np

from sixdof.arrays import Floats32, Ints
from sixdof.estimate.pairs import LONGEST, PairTable, pair_frame, pair_shape
from sixdof.estimate.pinhole import (
    ONE,
    ZERO,
    backproject,
    nearest_pixel,
    project,
    vector_at,
)
from sixdof.estimate.scene import Level
from sixdof.estimate.views import nearest_view
from sixdof.geometry.tuples import Matrix, Point, compose, dot, invert, rotate, store, transform
from sixdof.jit import f32, i32, i64, kernel, leaf, u32, u64

_PER_SHAPE = 16
_GLANCE, _LOOK = 16, 64
_TOLERANCE = 0.05

# Poses go through each step in batches, which lets the steps vectorise. A batch is one flat array
# of rows this long: the object's pair, the scene's frame and the pose, in 12 rows each.
BATCH = 64
_PAIR, _FRAME, _POSE = 0, 12 * BATCH, 24 * BATCH


@kernel
def try_pairs(
    level: Level,
    table: PairTable,
    surface: Floats32,
    diameter: float,
    size: float,
    seeds: Ints,
    batches: Ints,
    salt: int,
) -> tuple[Floats32, Floats32]:
    """The best pose through each seed (row, column) in its number of `batches`, and its score."""
    poses = np.zeros((len(seeds), 3, 4), np.float32)
    scores = np.zeros(len(seeds), np.float32)
    batch, views = np.zeros(36 * BATCH, np.float32), np.empty(BATCH, np.uint32)
    pixels, depths = np.empty(BATCH * _GLANCE, np.uint32), np.empty(BATCH * _GLANCE, np.float32)
    measured, promise = np.empty(BATCH * _GLANCE, np.float32), np.empty(BATCH, np.int32)
    depth = level.depth.reshape(level.depth.size)
    normals = level.normals.reshape(depth.size * 3)
    prior = level.prior.reshape(depth.size)
    for seed in range(len(seeds)):
        row, col = seeds[seed, 0], seeds[seed, 1]
        state = u64((salt << 40) + (row << 20) + col)
        tolerance = f32(_TOLERANCE * size + level.noise * level.depth[row, col] ** 2)
        best = f32(0.1)
        for _ in range(batches[seed]):
            state, count = _draw(level, table, f32(diameter), row, col, state, batch)
            for k in range(BATCH):
                p, m = _vector(batch, _PAIR, k), _vector(batch, _PAIR + 3 * BATCH, k)
                q, n = _vector(batch, _PAIR + 6 * BATCH, k), _vector(batch, _PAIR + 9 * BATCH, k)
                T = compose(_matrix(batch, _FRAME, k), pair_frame(p, m, q, n))
                _put_matrix(batch, _POSE, k, T)
            for k in range(BATCH):
                views[k] = nearest_view(_matrix(batch, _POSE, k))
            for k in range(count):
                _place(
                    level,
                    surface,
                    views[k],
                    _matrix(batch, _POSE, k),
                    _GLANCE,
                    pixels,
                    depths,
                    k * _GLANCE,
                )
            for k in range(count * _GLANCE):
                measured[k] = depth[pixels[k]]
            for k in range(count * _GLANCE):
                near = abs(measured[k] - depths[k]) < tolerance
                beyond = abs(measured[k]) - depths[k] > tolerance
                pixels[k] = 3 + 2 * i32(near) - 3 * i32(beyond)
            for k in range(count):
                total = 0
                for sample in range(_GLANCE):
                    total += pixels[k * _GLANCE + sample]
                promise[k] = total - 3 * _GLANCE
            for k in range(count):
                if promise[k] >= best * (2 * _GLANCE) + 3:
                    T = _matrix(batch, _POSE, k)
                    _place(level, surface, views[k], T, _LOOK, pixels, depths, i64(0))
                    score = _look(
                        depth,
                        normals,
                        prior,
                        surface,
                        views[k],
                        T,
                        pixels,
                        depths,
                        measured,
                        tolerance,
                    )
                    if score > best:
                        best = scores[seed] = score
                        store(T, poses[seed])
            if count < BATCH // 4:  # Hardly a pair here is shaped like one of the object's.
                break
    return poses, scores


@leaf
def _draw(
    level: Level, table: PairTable, diameter: float, row: int, col: int, state: int, batch: Floats32
) -> tuple[int, int]:
    """Fill the batch with the object's pairs that match pairs drawn around the seed."""
    depth, lens = level.depth, level.lens
    p, m = backproject(lens, col, row, depth[row, col]), vector_at(level.normals, row, col)
    reach = f32(LONGEST) * diameter * lens[0] / p[2]
    count = 0
    for _ in range(BATCH // 2):
        state, bits = _random(state)
        du, dv = _centered(bits), _centered(bits >> u64(16))
        stretch = reach * np.sqrt(np.sqrt(du * du + dv * dv))  # Nearer is likelier on the object.
        r, c = nearest_pixel(depth, f32(col) + du * stretch, f32(row) + dv * stretch)
        if (
            level.prior[r, c] ** 2 <= f32((bits >> u64(32)) & u64(255)) / 256
            or level.normals[r, c, 2] == 0
        ):
            continue
        q, n = backproject(lens, c, r, depth[r, c]), vector_at(level.normals, r, c)
        shape = pair_shape(p, m, q, n, diameter)
        if shape < 0:
            continue
        start, stop = table.starts[shape], table.starts[shape + 1]
        taken = min(stop - start, _PER_SHAPE, BATCH - count)
        start += i64(bits >> u64(40)) * (stop - start - taken + 1) >> 24
        T_cam_pair = invert(pair_frame(p, m, q, n))
        for entry in range(start, start + taken):
            i, j = table.pairs[u64(entry), 0], table.pairs[u64(entry), 1]
            for k in range(6):
                batch[u64(_PAIR + k * BATCH + count)] = table.points[k, i]
                batch[u64(_PAIR + (6 + k) * BATCH + count)] = table.points[k, j]
            _put_matrix(batch, _FRAME, count, T_cam_pair)
            count += 1
        if count == BATCH:
            break
    return state, count


@leaf
def _place(
    level: Level,
    surface: Floats32,
    view: int,
    T: Matrix,
    samples: int,
    pixels: Ints,
    depths: Floats32,
    first: int,
) -> None:
    """The pixels and depths of a view's first points."""
    width = u32(level.depth.shape[1])
    for k in range(samples):
        point = transform(T, (surface[view, 0, k], surface[view, 1, k], surface[view, 2, k]))
        u, v = project(level.lens, point)
        row, col = nearest_pixel(level.depth, u, v)
        pixels[u64(first + k)], depths[u64(first + k)] = row * width + col, point[2]


@leaf
def _look(
    depth: Floats32,
    normals: Floats32,
    prior: Floats32,
    surface: Floats32,
    view: int,
    T: Matrix,
    pixels: Ints,
    depths: Floats32,
    scratch: Floats32,
    tolerance: float,
) -> float:
    """The share of the placed points that the image confirms, less those that it sees through."""
    for k in range(_LOOK):
        scratch[k], scratch[4 * _LOOK + k] = depth[pixels[k]], prior[pixels[k]]
        for axis in range(3):
            scratch[(1 + axis) * _LOOK + k] = normals[u64(3 * pixels[k] + axis)]
    for k in range(_LOOK):
        own = rotate(T, (surface[view, 3, k], surface[view, 4, k], surface[view, 5, k]))
        normal = scratch[_LOOK + k], scratch[2 * _LOOK + k], scratch[3 * _LOOK + k]
        aligned = max(dot(normal, own) - f32(0.6), ZERO) * f32(2.5)
        close = max(ONE - ((scratch[k] - depths[k]) / tolerance) ** 2, ZERO)
        beyond = f32(0.7) if abs(scratch[k]) - depths[k] > tolerance else ZERO
        scratch[k] = (aligned * close * scratch[4 * _LOOK + k] - beyond) * f32(1024)
    total = 0
    for k in range(_LOOK):  # In whole numbers, so that the sum vectorises.
        total += i32(scratch[k])
    return f32(total / (1024 * _LOOK))


@leaf
def _vector(batch: Floats32, first: int, k: int) -> Point:
    return batch[first + k], batch[first + BATCH + k], batch[first + 2 * BATCH + k]


@leaf
def _matrix(batch: Floats32, first: int, k: int) -> Matrix:
    x, y = _vector(batch, first, k), _vector(batch, first + 3 * BATCH, k)
    z, t = _vector(batch, first + 6 * BATCH, k), _vector(batch, first + 9 * BATCH, k)
    return (x[0], y[0], z[0], t[0]), (x[1], y[1], z[1], t[1]), (x[2], y[2], z[2], t[2])


@leaf
def _put_matrix(batch: Floats32, first: int, k: int, T: Matrix) -> None:
    for column in range(4):
        at = first + 3 * column * BATCH + k
        batch[u64(at)], batch[u64(at + BATCH)] = T[0][column], T[1][column]
        batch[u64(at + 2 * BATCH)] = T[2][column]


@leaf
def _random(state: int) -> tuple[int, int]:
    """SplitMix64: the next state and 64 random bits. A stream per seed keeps threads out of it."""
    state += u64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return state, bits ^ (bits >> u64(31))


@leaf
def _centered(bits: int) -> float:
    return f32(bits & u64(0xFFFF)) * f32(2 / 0xFFFF) - ONE
