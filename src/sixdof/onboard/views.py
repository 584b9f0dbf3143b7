"""Reference views, cut down to their object."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Bools, Bytes, Floats, Floats32, Ints
from sixdof.errors import SixdofError
from sixdof.estimate.plausibility import check_depth_range
from sixdof.estimate.scene import PreparedScene
from sixdof.formats.masks import Mask
from sixdof.formats.scene import Frame
from sixdof.geometry.camera import Camera, checked_mask, checked_rgb
from sixdof.geometry.pose import PoseLike

_FEWEST_PIXELS = 60
_MOST_PIXELS_ACROSS = 220
_MARGIN = 0.45


@dataclass(frozen=True, eq=False)
class ReferenceView:
    """A frame, the pixels that show the object, and if it is known the object's pose."""

    frame: Frame
    mask: ArrayLike
    pose: PoseLike | None = None
    name: str = ""
    """What messages call it."""


class UselessView(SixdofError):
    """A view that shows too little. The others may still do."""


class Cutout:
    """The part of a view around its mask, at no more pixels than the work needs."""

    def __init__(self, view: ReferenceView) -> None:
        frame = view.frame
        depth = frame.camera.checked_depth(frame.depth_mm)
        mask = checked_mask(view.mask, depth.shape)
        if not mask.any():
            raise UselessView("its mask is empty")
        if not depth.any():
            raise UselessView("it has no depth")
        if (count := np.count_nonzero(depth[mask])) < _FEWEST_PIXELS:
            raise UselessView(f"only {count} of its mask's {mask.sum()} pixels have depth")
        if mask.mean() > 0.9:
            raise UselessView("its mask covers the whole image; is it inverted?")
        check_depth_range(depth * mask)
        x, y, width, height = Mask.of(mask).box()
        step, margin = (
            -(-max(width, height) // _MOST_PIXELS_ACROSS),
            int(_MARGIN * max(width, height)),
        )
        left, top = max(x - margin, 0), max(y - margin, 0)
        place = np.s_[top : y + height + margin : step, left : x + width + margin : step]
        self.depth_mm: Floats32 = depth[place].copy()
        self.mask: Bools = mask[place].copy()
        self.rgb: Bytes | None = None
        if frame.rgb is not None:
            self.rgb = checked_rgb(frame.rgb, depth.shape)[place].copy()
        K = (frame.camera.K - np.outer((left, top, 0), (0, 0, 1))) / [[step], [step], [1]]
        self.camera = Camera(K, *self.mask.shape[::-1])

    @cached_property
    def scene(self) -> PreparedScene:
        return PreparedScene(self.depth_mm, self.camera, self.rgb)

    @cached_property
    def solid(self) -> Bools:
        """The masked pixels with depth, but not where the mask spills onto what is far."""
        rows, cols = np.nonzero(self.mask)
        measured = self.mask & (self.depth_mm > 0)
        middle = np.median(self.depth_mm[measured])
        across = np.hypot(np.ptp(rows), np.ptp(cols)) * middle / self.camera.K[0, 0]
        spread = np.quantile(np.abs(self.depth_mm[measured] - middle), 0.8)
        return measured & (np.abs(self.depth_mm - middle) < max(0.6 * across, 2.2 * spread))

    @cached_property
    def points(self) -> Floats:
        """Those pixels, in the camera's frame."""
        return self.camera.backproject(self.depth_mm)[self.solid]  # Without keeping `cloud`.

    @cached_property
    def cloud(self) -> Floats:
        return self.camera.backproject(self.depth_mm)

    @cached_property
    def normals(self) -> Floats32:
        """(height, width, 3), facing the camera; zero where there is too little depth."""
        return self.scene.normals_of(self.depth_mm * self.solid)

    @cached_property
    def pixel_mm(self) -> float:
        return float(np.median(self.points[:, 2]) / self.camera.K[0, 0])

    @cached_property
    def noise_mm(self) -> float:
        return float(self.scene.planes.noise * np.median(self.points[:, 2]) ** 2)

    @cached_property
    def inside_px(self) -> Floats32:
        """How far each pixel is inside the mask's edge; negative outside."""
        from scipy.ndimage import distance_transform_edt

        gaps = distance_transform_edt(self.mask) - distance_transform_edt(~self.mask)
        return (gaps - 0.5 * np.sign(gaps)).astype(np.float32)

    @cached_property
    def on_support(self) -> Bools:
        """The pixels of large planes that reach beyond the mask and have the object before them."""
        planes, labels = self.scene.planes.table, self.scene.plane_labels()
        own, rest = (np.bincount(labels[x], minlength=len(planes)) for x in (self.mask, ~self.mask))
        is_large = planes[:, 4] > self.mask.sum() * self.pixel_mm**2
        depths = self.points[:: len(self.points) // 500 + 1] @ planes[:, :3].T - planes[:, 3]
        is_behind = (depths < 3 * self.noise_mm + self.pixel_mm).mean(axis=0) > 0.9
        return (is_large & is_behind & (rest > own))[labels] & (labels > 0)

    @cached_property
    def clutter(self) -> Bools:
        """Other things and their shadows, behind which the object may go on."""
        from scipy.ndimage import binary_dilation, binary_opening

        others = binary_opening(~self.mask & (self.depth_mm > 0) & ~self.on_support, iterations=2)
        return binary_dilation(others, iterations=12, mask=~self.mask & ~self.on_support)

    def spread(self, count: int) -> tuple[Ints, Ints]:
        """The rows and columns of about that many pixels with normals, in a mixed order."""
        rows, cols = np.nonzero(self.solid & self.normals.any(axis=2))
        if len(rows) < _FEWEST_PIXELS // 2:
            raise UselessView("its depth is too sparse to show a surface")
        chosen = np.random.default_rng(0).permutation(len(rows))[:count]
        return rows[chosen], cols[chosen]

    @cached_property
    def _front_mm(self) -> float:
        """What is nearer than this may hide the object."""
        return float(np.quantile(self.points[:, 2], 0.3))

    def contradicts(self, points_cam: Floats, slack_mm: float) -> Bools:
        """Where the object cannot be: before what was measured, or unhidden beside the mask."""
        z = np.maximum(points_cam[..., 2], 1e-3)
        cols, rows = (
            np.rint(points_cam @ row / z).clip(0, size - 1).astype(np.intp)
            for row, size in zip(self.camera.K[:2], self.mask.shape[::-1], strict=True)
        )
        measured = self.depth_mm[rows, cols]
        beside = self.inside_px[rows, cols] * self.pixel_mm < -slack_mm
        hidden = (measured > 0) & (measured < self._front_mm)
        return np.where(beside, ~hidden, self.solid[rows, cols] & (z < measured - 2 * slack_mm))
