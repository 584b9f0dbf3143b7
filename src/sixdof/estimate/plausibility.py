"""Inputs that cannot fit together: wrong units, and intrinsics for another image size."""

from collections.abc import Mapping

import numpy as np

from sixdof.arrays import Floats32
from sixdof.errors import SixdofError
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.scene import SMALLEST_PIXELS
from sixdof.geometry.camera import Camera
from sixdof.geometry.units import likely_unit

_NEAREST_MM, _FARTHEST_MM = 20.0, 30_000.0
_HOPELESS_PIXELS = 4.0
_USUAL_SHARE_OF_WIDTH = 0.2


def check_principal_point(camera: Camera) -> None:
    """For a camera whose image size was assumed: its principal point should be near the middle."""
    across, down = camera.K[0, 2] / camera.width, camera.K[1, 2] / camera.height
    low, high = sorted((across, down))
    if high < 0.35 or low > 0.7 or low < 0.12 or high > 0.88:
        cx, cy = camera.K[:2, 2]
        raise SixdofError(
            f"the principal point ({cx:.0f}, {cy:.0f}) suits an image of about "
            f"{2 * cx:.0f}x{2 * cy:.0f}, not {camera.width}x{camera.height}; "
            "scale the intrinsics, or for a crop give the camera's width and height"
        )


def check_units(depth_mm: Floats32, camera: Camera, parts: Mapping[int, PreparedModel]) -> None:
    """Stop if the objects could not be seen anywhere in this depth image."""
    sample = depth_mm[::4, ::4]
    if not (parts and sample.any()):
        return
    near, middle, far = np.quantile(sample[sample > 0], (0.01, 0.5, 0.99)).tolist()
    if not _NEAREST_MM < middle < _FARTHEST_MM:
        unit, factor = likely_unit(1000 / middle) if middle < 1000 else ("micrometres", 0.001)
        raise SixdofError(
            f"the depth is about {middle:.3g} mm, so it is in another unit, likely {unit} "
            f"(a factor of {factor:g}); set --depth-units, or mend depth_scale"
        )
    focal = float(camera.K[0, 0])
    all_too_small = all(part.size_mm * focal / near < SMALLEST_PIXELS for part in parts.values())
    for obj_id, part in parts.items():
        diameter = part.diameter_mm
        too_small = all_too_small or diameter * focal / near < _HOPELESS_PIXELS
        if too_small or diameter > 3 * far:
            unit, factor = likely_unit(
                _USUAL_SHARE_OF_WIDTH * camera.width * middle / focal / diameter
            )
            cause = f"the mesh is likely in {unit} (a factor of {factor:g}): set --mesh-units"
            if too_small and factor < 100:
                cause += "; or the depth is in tenths of a millimetre: set --depth-scale 0.1"
            elif not too_small and diameter < 20 * far:
                cause = "the depth is likely in centimetres (a factor of 10): set --depth-units"
            raise SixdofError(
                f"object {obj_id} is {diameter:.3g} mm across, "
                f"which is {diameter * focal / middle:.3g} pixels "
                f"at this frame's {middle:.0f} mm; {cause}"
            )
