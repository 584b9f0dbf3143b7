"""A frame made ready for the search: a pyramid of depth, normals, planes and colour."""

from collections import OrderedDict
from copy import copy
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sixdof.arrays import Bools, Bytes, Floats, Floats32, Ints
from sixdof.estimate.colors import COLOR_BINS
from sixdof.estimate.normals import fit_normals
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.pinhole import BORDER, Lens, lens_of
from sixdof.estimate.planes import find_planes, label_pixels
from sixdof.estimate.segments import find_patches
from sixdof.geometry.camera import Camera, camera_for, checked_rgb
from sixdof.jit import f32, kernel

# An object is searched at the level where it is from one to two times this many pixels across.
SEARCH_PIXELS = 40.0
SMALLEST_PIXELS = 12.0
_MOST_PIXELS_FOR_PLANES = 600_000
_BACKGROUND_AREA = 1.0
_LEVELS_KEPT = 24


class Level(NamedTuple):
    """One level of the pyramid, as one object sees it. The images have an empty border."""

    lens: Lens
    noise: float
    """The standard deviation of 1/z."""
    depth: Floats32
    """0 where missing. Negative where `taken`, and on planes too large to be part of the object."""
    taken: Bools
    """Pixels that an accepted pose explains."""
    normals: Floats32
    rgb: Bytes
    """Empty unless both the frame and the object have colour."""
    plane_of: Ints
    planes: Floats32
    patches: Ints
    patch_sizes: Ints
    prior: Floats32
    """From 0 to 1: how well a pixel's colour and the size of its patch suit the object."""


class _Shared(NamedTuple):
    """The part of a level that is the same for all objects."""

    lens: Lens
    depth: Floats32
    normals: Floats32
    rgb: Bytes
    plane_of: Ints


class PreparedScene:
    """What all objects share of one frame. `camera` is a `Camera` or a 3x3 matrix."""

    def __init__(
        self, depth_mm: ArrayLike, camera: Camera | ArrayLike, rgb: ArrayLike | None = None
    ) -> None:
        self.camera = camera_for(camera, depth_mm)
        self.depth_mm = self.camera.checked_depth(depth_mm)
        self._depths, self._colors = [self.depth_mm], [_colors(rgb, self.depth_mm.shape)]
        while min(self._depths[-1].shape) >= SEARCH_PIXELS:
            depth, colors = _halve(self._depths[-1], self._colors[-1])
            self._depths.append(depth)
            self._colors.append(colors)
        sizes = [depth.size for depth in self._depths]
        self._plane_level = min(sum(n > _MOST_PIXELS_FOR_PLANES for n in sizes), len(sizes) - 1)
        self.planes = find_planes(self._depths[self._plane_level], self._K(self._plane_level))
        self._levels: dict[int, _Shared] = {}
        self._seen_by: OrderedDict[tuple[int, PreparedModel], Level] = OrderedDict()
        self._locks: dict[PreparedModel, Lock] = {}
        self._lock = Lock()
        self.taken = np.zeros(self.depth_mm.shape, bool)

    def level(self, index: int, part: PreparedModel) -> Level:
        """A level as `part` sees it. The latest few are kept."""
        with self._locks.setdefault(part, Lock()):
            if (level := self._seen_by.get((index, part))) is None:
                level = self._seen_by[index, part] = self._specialise(index, part)
        with self._lock:
            while len(self._seen_by) > _LEVELS_KEPT:
                self._seen_by.popitem(last=False)
        return level

    def _specialise(self, index: int, part: PreparedModel) -> Level:
        with self._lock:
            if index not in self._levels:
                self._levels[index] = self._build(index)
        lens, depth, normals, rgb, plane_of = self._levels[index]
        noise, planes = self.planes.noise, self.planes.table
        taken = self.at_level(self.taken, index)
        large_planes = int((planes[:, 4] > _BACKGROUND_AREA * part.diameter_mm**2).sum())
        depth = np.where(taken | ((plane_of > 0) & (plane_of <= large_planes)), -depth, depth)
        rgb = rgb if part.palette.size else rgb[:0]
        patches, sizes = find_patches(depth, normals, lens, noise)
        largest = float(part.views.area.max() * lens[0] * lens[1])
        prior = _prior(depth, patches, sizes, largest, rgb, part.foreign_colors)
        return Level(
            lens, noise, depth, taken, normals, rgb, plane_of, planes, patches, sizes, prior
        )

    def without(self, taken: Bools) -> "PreparedScene":
        """The same scene, in which these pixels can hide an object but not support one."""
        scene = copy(self)
        scene.taken, scene._lock = taken, self._lock  # They share the levels that it guards.
        return scene

    def forget_levels(self) -> None:
        """Free what searches have built, while none runs. It is built again when needed."""
        self._levels, self._seen_by, self._locks = {}, OrderedDict(), {}

    def __getstate__(self) -> dict[str, Any]:
        """Without the locks, which cannot be pickled, and what is kept for each part."""
        return vars(self) | {"_seen_by": OrderedDict(), "_locks": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())

    def normals_of(self, depth_mm: Floats32) -> Floats32:
        """The normals of this frame's depth, or of a part of it."""
        lens, inner = lens_of(self._K(0, BORDER)), np.s_[BORDER:-BORDER]
        return _normals(np.pad(depth_mm, BORDER), lens, self.planes.noise)[inner, inner].copy()

    def plane_labels(self) -> Ints:
        """The row of `planes.table` that each pixel lies on."""
        step = 0.5**self._plane_level
        return label_pixels(self.depth_mm, self.planes, step, (step - 1) / 2)

    def at_level(self, mask: Bools, index: int) -> Bools:
        """A mask of the frame at a level's size, with its border."""
        step, (height, width) = 2**index, self._depths[index].shape
        small = np.zeros((height + 2 * BORDER, width + 2 * BORDER), bool)
        small[BORDER:-BORDER, BORDER:-BORDER] = mask[step // 2 :: step, step // 2 :: step][
            :height, :width
        ]
        return small

    def level_index(self, size_mm: float, z_mm: ArrayLike) -> NDArray[Any]:
        """The level at which an object at these distances is searched; -1 if it is too small."""
        size_px = size_mm * self.camera.K[0, 0] / np.maximum(z_mm, 1e-3)
        index = np.log2(size_px / SEARCH_PIXELS).clip(0, len(self._depths) - 1).astype(int)
        return np.where(size_px >= SMALLEST_PIXELS, index, -1)

    def _K(self, index: int, border: int = 0) -> Floats:
        scale = 0.5**index
        shift = (scale - 1) / 2 + border
        return np.array([[scale, 0, shift], [0, scale, shift], [0, 0, 1]]) @ self.camera.K

    def _build(self, index: int) -> _Shared:
        depth, rgb = np.pad(self._depths[index], BORDER), self._colors[index]
        if rgb.size:
            rgb = np.pad(rgb, [(BORDER, BORDER), (BORDER, BORDER), (0, 0)])
        lens, noise = lens_of(self._K(index, BORDER)), self.planes.noise
        step = 2.0 ** (index - self._plane_level)
        plane_of = label_pixels(depth, self.planes, step, (step - 1) / 2 - BORDER * step)
        return _Shared(lens, depth, _normals(depth, lens, noise), rgb, plane_of)


def _colors(rgb: ArrayLike | None, shape: tuple[int, ...]) -> Bytes:
    """Empty for a grey image too."""
    array = None if rgb is None else checked_rgb(rgb, shape)
    if array is None or (array[::8, ::8, 0] == array[::8, ::8, 2]).all():
        return np.empty((0, 0, 3), np.uint8)
    return array


@kernel
def _normals(depth: Floats32, lens: Lens, noise: float) -> Floats32:
    return fit_normals(depth, lens, noise)


@kernel
def _prior(
    depth: Floats32, patches: Ints, sizes: Ints, largest: float, rgb: Bytes, foreign: Floats32
) -> Floats32:
    """`largest` is the object's largest silhouette in pixels, times the square of its distance."""
    prior = np.zeros(depth.shape, np.float32)
    step = 256 // COLOR_BINS
    for row in range(depth.shape[0]):
        for col in range(depth.shape[1]):
            z, patch = depth[row, col], patches[row, col]
            if z > 0:
                weight = (
                    min(max(1.5 * largest / (sizes[patch] * z * z), 0.6), 1.0) if patch else 0.9
                )
                if rgb.size:
                    r, g, b = rgb[row, col, 0], rgb[row, col, 1], rgb[row, col, 2]
                    weight *= 1 - 0.5 * foreign[r // step, g // step, b // step]
                prior[row, col] = weight
    return prior


@kernel
def _halve(depth: Floats32, rgb: Bytes) -> tuple[Floats32, Bytes]:
    """Each 2x2 block's mean over the pixels near its second farthest, so that edges stay sharp."""
    out = np.empty((depth.shape[0] // 2, depth.shape[1] // 2), np.float32)
    for row in range(out.shape[0]):
        upper, lower = depth[2 * row], depth[2 * row + 1]
        for col in range(out.shape[1]):
            a, b, c, d = upper[2 * col], upper[2 * col + 1], lower[2 * col], lower[2 * col + 1]
            anchor = max(min(max(a, b), max(c, d)), min(a, b), min(c, d))
            total = count = f32(0)
            for z in (a, b, c, d):
                near = f32(abs(z - anchor) <= f32(0.015) * anchor)
                total, count = total + near * z, count + near
            out[row, col] = total / count
    small = np.empty((rgb.shape[0] // 2, rgb.shape[1] // 2, 3), np.uint8)
    for row in range(small.shape[0]):
        for col in range(small.shape[1]):
            for k in range(3):
                r, c2 = 2 * row, 2 * col
                small[row, col, k] = (
                    rgb[r, c2, k] + rgb[r, c2 + 1, k] + rgb[r + 1, c2, k] + rgb[r + 1, c2 + 1, k]
                ) // 4
    return out, small
