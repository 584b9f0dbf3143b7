"""Masks of the objects that stand on a table, from depth alone."""

from typing import NamedTuple

import numpy as np

from sixdof.arrays import Bools, Floats, Floats32, Ints
from sixdof.datasets.nocs_maps import Box
from sixdof.estimate.planes import find_planes, label_pixels
from sixdof.geometry.camera import Camera
from sixdof.geometry.rotations import frame_along
from sixdof.geometry.solids import circle

_MOST_PIXELS, _MOST_PIECES = 500_000, 400
_STEEPEST_SLOPE = 4.0
_EDGE_MM, _OUTGROWTH_MM = 10.0, 25.0
_WAYS = np.r_[np.c_[circle(1, 16), np.zeros(16)], [(0, 0, 1)]]
_SMALLEST_MM, _LARGEST_MM = 35.0, 650.0
_HIGHEST_FOOT_MM = 45.0
_LEAST_CLEARANCE_MM = 5.0
_FEWEST_PIXELS = 150
_SUPPORTS_TRIED = 3
_LEAST_FILL = 0.25
_WALL_MM2 = 450.0**2


class Standing(NamedTuple):
    plane: Floats | None
    """The support's upward unit normal n and offset d, so that heights are `n . p + d`."""
    masks: list[Bools]

    def carries(self, box: Box, mask: Bools, camera: Camera) -> bool:
        """Whether a box rests on the support, and its mask fills enough of it to be the object."""
        from scipy.spatial import ConvexHull

        assert self.plane is not None
        corners, diagonal = box.corners, np.linalg.norm(box.size_mm)
        lowest = (corners @ self.plane[:3] + self.plane[3]).min()
        if corners[:, 2].min() <= 0 or not -0.3 * diagonal < lowest < _HIGHEST_FOOT_MM:
            return False
        return bool(mask.sum() > _LEAST_FILL * ConvexHull(camera.project(corners)).volume)


def standing_objects(depth_mm: Floats32, camera: Camera) -> Standing:
    """A mask for each object on the large plane that carries the most.

    Objects are parted at steps in depth and at narrow contacts. Those that touch broadly are one.
    """
    step = 1 + int(np.sqrt(depth_mm.size / _MOST_PIXELS))
    depth = np.ascontiguousarray(depth_mm[::step, ::step])
    small = Camera(camera.K / [[step], [step], [1]], depth.shape[1], depth.shape[0])
    planes, points = find_planes(depth, small.K), small.backproject(depth)
    plane_of = label_pixels(depth, planes, 1.0, 0.0)
    free = (depth > 0) & (planes.table[plane_of, 4] < _WALL_MM2)
    smooth = _away_from_steps(depth, small.K[0, 0], planes.noise)
    sample = points[::3, ::3][depth[::3, ::3] > 0]

    counts, tried = np.bincount(plane_of.ravel()), list[Floats]()
    best: tuple[Floats | None, list[Ints]] = None, []
    for label in 1 + np.argsort(-counts[1:], kind="stable"):
        if len(tried) == _SUPPORTS_TRIED or counts[label] < np.count_nonzero(depth) / 50:
            break
        own = points[::4, ::4][plane_of[::4, ::4] == label]
        if any(np.abs(own @ plane[:3] + plane[3]).mean() < _HIGHEST_FOOT_MM / 3 for plane in tried):
            continue
        plane, roughness = _widened(planes.table[label, :4] * (-1, -1, -1, 1), sample, planes.noise)
        tried.append(plane)
        clearance = max(_LEAST_CLEARANCE_MM, 3 * roughness)
        level = np.abs(planes.table[:, :3] @ plane[:3]) > 0.98
        found = _objects(points, free, smooth, level[plane_of], plane, clearance)
        if sum(len(one) ** 0.5 for one in found) > sum(len(one) ** 0.5 for one in best[1]):
            best = plane, found
    masks = np.zeros((len(best[1]), depth.size), bool)
    for mask, pixels in zip(masks, best[1], strict=True):
        mask[pixels] = True
    rows, cols = (
        (np.arange(n) / step).round().astype(int).clip(0, m - 1)
        for n, m in zip(depth_mm.shape, depth.shape, strict=True)
    )
    return Standing(best[0], [mask.reshape(depth.shape)[rows][:, cols] for mask in masks])


def _away_from_steps(depth: Floats32, focal: float, noise: float) -> Bools:
    allowed = depth * (_STEEPEST_SLOPE / focal + 3 * noise * depth)
    down, right = (np.abs(np.diff(depth, axis=k, append=0)) for k in (0, 1))
    # A hole in the depth is no step.
    down[:-1][depth[1:] == 0], right[:, :-1][depth[:, 1:] == 0] = 0, 0
    return np.maximum(down, right) <= allowed


def _widened(plane: Floats, points: Floats, noise: float) -> tuple[Floats, float]:
    """Refit a plane to all that lies on it, since a sensor breaks a table into several."""
    reach, roughness = 4 + 3 * noise * points[:, 2] ** 2, 0.0
    for _ in range(3):
        near = points[np.abs(points @ plane[:3] + plane[3]) < reach]
        if len(near) < 3:
            break
        center = near.mean(axis=0)
        axes = np.linalg.eigh(np.cov(near.T))[1]
        normal = axes[:, 0] * -np.sign(axes[:, 0] @ center)
        plane = np.append(normal, -normal @ center)
        roughness = 1.5 * float(np.median(np.abs((near - center) @ normal)))
    return plane, roughness


def _objects(
    points: Floats, free: Bools, smooth: Bools, level: Bools, plane: Floats, clearance: float
) -> list[Ints]:
    """The pixels of each object that stands on the plane. `level` ones lie on parallel planes."""
    from scipy import ndimage
    from scipy.spatial import KDTree

    placed = points @ frame_along(plane[:3], np.array([0.0, 1, 0])).T + (0, 0, plane[3])
    heights = np.where(points[..., 2] > 0, placed[..., 2], np.inf)
    above = free & (heights > clearance) & (heights < 1.2 * _LARGEST_MM)
    table = placed[::4, ::4][(np.abs(heights[::4, ::4]) < clearance) & level[::4, ::4]]
    # Pieces are labelled by their cores, and then win their edges back.
    pieces, count = ndimage.label(ndimage.binary_erosion(above & smooth))
    if not count or len(table) < _FEWEST_PIXELS:
        return []
    placed, pieces, pixels = placed.reshape(-1, 3), pieces.ravel(), np.flatnonzero(above)
    cores, edges = pixels[pieces[pixels] > 0][::2], pixels[pieces[pixels] == 0]
    gaps, nearest = KDTree(placed[cores]).query(placed[edges], distance_upper_bound=_EDGE_MM)
    pieces[edges[gaps < np.inf]] = pieces[cores[nearest[gaps < np.inf]]]
    pixels = pixels[np.argsort(pieces[pixels], kind="stable")]
    groups = np.split(pixels, np.searchsorted(pieces[pixels], np.arange(count) + 1))[1:]

    table_reach, found = (table @ _WAYS[:-1].T).max(axis=0), []
    for own in _joined(list[Ints](sorted(groups, key=len, reverse=True)[:_MOST_PIECES]), placed):
        spots = placed[own[:: len(own) // 500 + 1]]
        low, high = np.quantile(spots[:, 2], (0.01, 0.99))
        size = np.hypot(np.linalg.norm(np.ptp(spots[:, :2], axis=0)), high)
        stands = len(own) >= _FEWEST_PIXELS and low < _HIGHEST_FOOT_MM and high > 2 * clearance
        overhang = np.quantile((spots @ _WAYS[:-1].T - table_reach).max(axis=1), 0.1)
        if stands and _SMALLEST_MM < size < _LARGEST_MM and overhang < _EDGE_MM:
            found.append(own)
    return found


def _joined(pieces: list[Ints], placed: Floats) -> list[Ints]:
    """Join each piece, from the largest, to one that it lies within or is a small outgrowth of.

    So too the near and the far wall of a vessel: equally high, and nearer than they are wide.
    """
    wholes: list[list[Ints]] = []
    reaches = np.empty((0, len(_WAYS)))  # How far each whole extends all round, and upward.
    for piece in pieces:
        along = placed[piece[:: len(piece) // 200 + 1]] @ _WAYS.T
        reach = np.sort(along, axis=0)[len(along) * 98 // 100]
        beyond = np.median((along - reaches[:, None]).max(axis=2), axis=1)
        is_small = len(piece) < 0.15 * np.array([len(whole[0]) for whole in wholes])
        united = np.maximum(reach, reaches)
        is_vessel = (np.abs(reaches[:, -1] - reach[-1]) < _EDGE_MM) & (
            _width(united) < 1.3 * np.maximum(_width(reach), _width(reaches))
        )
        fits = np.flatnonzero(
            is_vessel | (beyond < np.where(is_small, _OUTGROWTH_MM, _EDGE_MM / 2))
        )
        if not len(fits):
            wholes.append([piece])
            reaches = np.r_[reaches, [reach]]
            continue
        k = fits[beyond[fits].argmin()]
        wholes[k].append(piece)
        reaches[k] = united[k] if is_vessel[k] else reaches[k]
    return [np.concatenate(whole) for whole in wholes]


def _width(reaches: Floats) -> Floats:
    """The largest, seen from above."""
    return (reaches[..., :8] + reaches[..., 8:16]).max(axis=-1)
