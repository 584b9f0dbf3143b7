"""Inputs that cannot fit together: wrong units, and intrinsics for another image size."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Floats32
from sixdof.errors import SixdofError
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.scene import SMALLEST_PIXELS
from sixdof.geometry.camera import Camera, camera_for
from sixdof.geometry.units import likely_unit, millimetres_per

_NEAREST_MM, _FARTHEST_MM = 50.0, 30_000.0
_SMALLEST_USUAL_MM, _FARTHEST_USUAL_MM = 12.0, 4000.0
_USUAL_SHARE_OF_WIDTH = 0.2
_SENSOR_MODES = (
    (640, 360),
    (640, 480),
    (640, 576),
    (848, 480),
    (1280, 720),
    (1280, 960),
    (1920, 1080),
)


def checked_frame(
    depth: ArrayLike, camera: Camera | ArrayLike, depth_units: str
) -> tuple[Floats32, Camera]:
    """Clean depth in millimetres, and its camera from a `Camera` or a 3x3 matrix."""
    sized = camera_for(camera, depth)
    if sized is not camera:
        _check_principal_point(sized)
    depth_mm = sized.checked_depth(depth)
    depth_mm *= millimetres_per(depth_units)
    return depth_mm, sized


def check_depth_range(depth_mm: Floats32) -> None:
    """Stop at depth that no camera would measure."""
    sample = depth_mm[::8, ::8]
    if sample.any() and not _NEAREST_MM < (middle := np.median(sample[sample > 0])) < _FARTHEST_MM:
        _refuse_depth(float(middle))


def _check_principal_point(camera: Camera) -> None:
    """For a camera whose image size was assumed: its principal point should be near the middle.

    Crops move it, so it may be well off, unless it is the middle of another usual sensor mode.
    """
    size, implied = (camera.width, camera.height), 2 * camera.K[:2, 2]
    low, high = sorted(implied / size / 2)
    modes = [mode for mode in _SENSOR_MODES if np.allclose(implied, mode, rtol=0.07)]
    other_mode = size in _SENSOR_MODES and modes and size not in modes
    if other_mode or high < 0.35 or low > 0.7 or low < 0.12 or high > 0.88:
        cx, cy = camera.K[:2, 2]
        raise SixdofError(
            f"the principal point ({cx:.0f}, {cy:.0f}) suits an image of about "
            f"{2 * cx:.0f}x{2 * cy:.0f}, not {camera.width}x{camera.height}; "
            "scale the intrinsics, or for a crop give the camera's width and height"
        )


def check_units(depth_mm: Floats32, camera: Camera, parts: Mapping[int, PreparedModel]) -> None:
    """Stop where sizes and distances cannot fit. An object merely out of range is no error."""
    sample = depth_mm[::4, ::4]
    if not (parts and sample.any()):
        return
    check_depth_range(depth_mm)
    near, middle, far = np.quantile(sample[sample > 0], (0.0005, 0.5, 0.99)).tolist()
    focal = float(camera.K[0, 0])
    diagonal = max(np.hypot(camera.width, camera.height), 1.2 * focal)  # A crop's is no guide.
    unseen = {i for i, part in parts.items() if part.size_mm * focal / near < SMALLEST_PIXELS}
    for obj_id, part in parts.items():
        diameter = part.diameter_mm
        if (obj_id in unseen and diameter < _SMALLEST_USUAL_MM) or diameter > 20 * far:
            unit, factor = likely_unit(
                _USUAL_SHARE_OF_WIDTH * camera.width * middle / focal / diameter
            )
            raise SixdofError(
                f"object {obj_id} is {diameter:.3g} mm across, which is "
                f"{diameter * focal / middle:.3g} pixels at this frame's {middle:.0f} mm; "
                f"the mesh is likely in {unit} (a factor of {factor:g}): set --mesh-units"
            )
    all_too_large = all(part.diameter_mm * focal / far > diagonal for part in parts.values())
    if all_too_large or (len(unseen) == len(parts) and near > _FARTHEST_USUAL_MM):
        _refuse_depth(middle)


def _refuse_depth(middle: float) -> None:
    unit, factor = likely_unit(1000 / middle)
    if _FARTHEST_USUAL_MM < middle < _FARTHEST_MM:
        unit, factor = "tenths of a millimetre", 0.1
    times = f"{factor:g}"
    if factor in (10, 25.4):  # Too alike to tell apart.
        unit, times = "centimetres or inches", "10 or 25.4"
    raise SixdofError(
        f"the depth is about {middle:.3g} mm, which does not fit the objects; it is likely in "
        f"{unit} (a factor of {times}): set --depth-units, --depth-scale or the camera's "
        "depth_scale"
    )
