"""The pinhole camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Bools, Bytes, Floats, Floats32
from sixdof.errors import SixdofError
from sixdof.geometry.checks import SMALLEST_SIZE, numbers

MOST_PIXELS = 2**26


@dataclass(frozen=True, eq=False, init=False)
class Camera:
    """A 3x3 intrinsic matrix and an image size. x points right, y down and z forward."""

    K: Floats
    width: int
    height: int

    def __init__(self, K: ArrayLike, width: int, height: int) -> None:
        check_image_size(width, height)
        vars(self).update(K=intrinsic_matrix(K), width=int(width), height=int(height))

    @classmethod
    def from_intrinsics(
        cls, fx: float, fy: float, cx: float, cy: float, width: int, height: int
    ) -> "Camera":
        return cls(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), width, height)

    def project(self, points_cam: ArrayLike) -> Floats:
        """Image coordinates (u, v) of one point or many."""
        scaled = numbers("points", points_cam, (3,), batch=True) @ self.K.T
        return scaled[..., :2] / scaled[..., 2:]

    def backproject(self, depth_mm: ArrayLike) -> Floats:
        """The (height, width, 3) points of a depth image, with pixel (col, row) at u, v = col, row.

        Pixels without depth give (0, 0, 0).
        """
        depth = self.checked_depth(depth_mm)
        rows, cols = np.indices(depth.shape)
        rays = np.stack([cols, rows, np.ones_like(cols)], axis=-1) @ np.linalg.inv(self.K).T
        return rays * depth[..., None]

    def checked_depth(self, depth_mm: ArrayLike) -> Floats32:
        """A float32 copy of a depth image of this size, with NaN, inf and negatives set to 0."""
        depth = np.asarray(depth_mm)
        if depth.shape[2:] == (1,):
            depth = depth[..., 0]
        if depth.shape != (self.height, self.width):
            raise SixdofError(
                f"the depth image has shape {depth.shape}, "
                f"but the camera is for ({self.height}, {self.width})"
            )
        return clean_depth(depth)

    def __reduce__(self) -> tuple[Any, ...]:
        return Camera, (self.K, self.width, self.height)


def camera_for(camera: Camera | ArrayLike, image: ArrayLike) -> Camera:
    """`camera` itself, or the camera of that 3x3 matrix and the image's size."""
    if isinstance(camera, Camera):
        return camera
    if len(shape := np.shape(image)) < 2:
        raise SixdofError(f"the image has shape {shape}, expected (height, width)")
    return Camera(camera, shape[1], shape[0])


def checked_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Bools:
    if np.shape(mask) != shape:
        raise SixdofError(f"the mask has shape {np.shape(mask)}, but the depth image {shape}")
    return np.ascontiguousarray(np.asarray(mask) > 0)


def checked_masks(masks: Any, shape: tuple[int, ...]) -> list[Bools]:
    """From one mask, or from a list or stack of them."""
    is_list = isinstance(masks, Sequence) and (not masks or np.ndim(masks[0]) > 1)
    several = is_list or np.shape(masks)[1:] == shape
    return [checked_mask(mask, shape) for mask in (masks if several else [masks])]


def checked_rgb(rgb: ArrayLike | None, shape: tuple[int, ...]) -> Bytes:
    """A (height, width, 3) copy of a grey, RGB or RGBA image of the depth image's shape."""
    array = np.asarray(rgb)
    if array.dtype != np.uint8 or array.shape not in (shape, (*shape, 3), (*shape, 4)):
        raise SixdofError(
            f"the colour image is {array.dtype} {array.shape}, expected uint8 {(*shape, 3)}, "
            "aligned to the depth image"
        )
    return np.dstack([array] * 3) if array.ndim == 2 else array[..., :3].copy()


def clean_depth(depth: ArrayLike) -> Floats32:
    """A float32 copy in which every value that is no distance is 0."""
    array = np.asarray(depth)
    if array.dtype.kind not in "iuf" or array.dtype.itemsize == 1:
        raise SixdofError(
            f"the depth image holds {array.dtype} values, so it is a picture of depth at best; "
            "use the camera's 16-bit or float image"
        )
    if array.dtype.kind != "u":
        array = np.where((array > 0) & (array < np.float32(1e9)), array, 0)
    return array.astype(np.float32, order="C")


def intrinsic_matrix(K: ArrayLike) -> Floats:
    """`K` as a read-only array, if it is a pinhole camera's matrix."""
    matrix = numbers("K", K, (3, 3))
    (fx, _, _), (zero, fy, _), last_row = matrix.tolist()
    if zero or last_row != [0, 0, 1] or min(fx, fy) < SMALLEST_SIZE:
        raise SixdofError(
            f"K is {matrix.ravel().tolist()}, expected fx 0 cx 0 fy cy 0 0 1, row by row"
        )
    return matrix


def check_image_size(width: int, height: int) -> None:
    if not (min(width, height) >= 1 and width * height <= MOST_PIXELS) or width % 1 or height % 1:
        raise SixdofError(
            f"the image size is {width}x{height}, expected 1 to {MOST_PIXELS:,} whole pixels"
        )
