"""What a depth camera makes of true depth.

The camera triangulates against a projector beside it, so its errors are in disparity: the shift
`focal length x baseline / depth`, in pixels. Errors in depth grow with the square of the distance.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sixdof.arrays import Floats32
from sixdof.errors import SixdofError
from sixdof.geometry.checks import numbers
from sixdof.jit import f32, kernel

# Neighbours are matched in one window unless they bend by more disparity than this.
_WINDOW_BEND_PX = 0.6
_WARP_CELL_PX, _DROPOUT_CELL_PX, _EDGE_CELL_PX = 60.0, 7.0, 3.5


@dataclass(frozen=True)
class DepthSensor:
    """A structured-light camera. The defaults are those of the first Kinect and its kin."""

    baseline_mm: float = 75.0
    """From the camera to the projector on its right. Sets the shadows and the depth resolution."""
    noise_px: float = 0.06
    """The standard deviation of the disparity."""
    grain_px: float = 3.0
    """How far apart two pixels have independent noise."""
    warp_px: float = 0.04
    """The standard deviation of a slow bend of the whole image's disparity."""
    step_px: float = 0.125
    """Disparity comes in these steps; 0 for none."""
    window_px: int = 2
    """The radius of the matching window, which rounds corners and creases."""
    edge_px: float = 0.8
    """The standard deviation of the sideways error, which frays edges."""
    steepest_deg: float = 78.0
    """Surfaces tilted further than about this give no depth."""
    dropouts: float = 0.003
    """The share of the image that is lost in blots."""
    shadows: bool = True
    """Whether what the projector cannot see gives no depth."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = _RANGES.get(name, (0, 100))
            if not least <= numbers(name, value, ()) <= most:
                raise SixdofError(f"the sensor's {name} is {value}, expected {least} to {most}")

    def measure(self, depth_mm: Floats32, focal_px: float, random: Generator) -> Floats32:
        """The depth image that this sensor gives; 0 where it gives none."""
        shape, product = depth_mm.shape, np.float32(focal_px * self.baseline_mm)
        known = depth_mm > 0
        disparity = np.divide(product, depth_mm, np.zeros(shape, np.float32), where=known)
        grain = smooth_noise(random, shape, self.grain_px)
        # Each pixel of a surface tilted by a changes disparity by tan(a) / f of itself.
        slope = float(np.tan(np.radians(self.steepest_deg)) / focal_px)
        seen = _matched(disparity, grain, slope, int(self.window_px), bool(self.shadows))
        seen = frayed(seen, self.edge_px, random)
        known = seen > 0
        if self.dropouts:
            blots = smooth_noise(random, shape, _DROPOUT_CELL_PX)
            sample = np.sort(blots[::5, ::5], axis=None)
            known &= blots > sample[int(self.dropouts * (len(sample) - 1))]
        seen += np.float32(self.noise_px) * grain
        seen += np.float32(self.warp_px) * smooth_noise(random, shape, _WARP_CELL_PX)
        if self.step_px:
            seen = np.rint(seen / np.float32(self.step_px)) * np.float32(self.step_px)
        return np.divide(product, seen, np.zeros(shape, np.float32), where=known & (seen > 0))


_RANGES: dict[str, tuple[float, float]] = {
    "baseline_mm": (0.01, 10_000),
    "grain_px": (1, 100),
    "steepest_deg": (10, 90),
    "dropouts": (0, 1),
}


def smooth_noise(random: Generator, shape: tuple[int, ...], cell_px: float) -> Floats32:
    """Gaussian noise that is independent `cell_px` apart, with a deviation of 1 at those points."""
    height, width = shape
    cells = int(height / cell_px) + 2, int(width / cell_px) + 2
    return _enlarged(random.standard_normal(cells, np.float32), height, width, 1 / cell_px)


def frayed(image: Floats32, deviation_px: float, random: Generator) -> Floats32:
    """The image with each pixel taken from a little way off, so that its edges wander."""
    right, down = (smooth_noise(random, image.shape, _EDGE_CELL_PX) for _ in range(2))
    return _displaced(image, right, down, float(deviation_px))


@kernel
def _enlarged(grid: Floats32, height: int, width: int, scale: float) -> Floats32:
    wide = np.empty((len(grid), width), np.float32)
    for col in range(width):
        k = int(col * scale)
        share = f32(col * scale - k)
        for row in range(len(grid)):
            wide[row, col] = grid[row, k] + share * (grid[row, k + 1] - grid[row, k])
    out = np.empty((height, width), np.float32)
    for row in range(height):
        k = int(row * scale)
        share, upper, lower = f32(row * scale - k), wide[k], wide[k + 1]
        for col in range(width):
            out[row, col] = upper[col] + share * (lower[col] - upper[col])
    return out


@kernel
def _displaced(image: Floats32, right: Floats32, down: Floats32, scale: float) -> Floats32:
    height, width = image.shape
    out = np.empty((height, width), np.float32)
    for row in range(height):
        for col in range(width):
            v = min(max(int(row + 0.5 + scale * down[row, col]), 0), height - 1)
            u = min(max(int(col + 0.5 + scale * right[row, col]), 0), width - 1)
            out[row, col] = image[v, u]
    return out


@kernel
def _matched(
    disparity: Floats32, grain: Floats32, slope: float, window: int, shadows: bool
) -> Floats32:
    """Disparity averaged over the window; 0 in shadow and on surfaces that are too steep."""
    height, width = disparity.shape
    out = np.empty((height, width), np.float32)
    for row in range(height):
        leftmost = np.inf  # Of all to the right of here, as the projector sees them.
        for col in range(width - 1, -1, -1):
            d = disparity[row, col]
            lit = not shadows or col - d < leftmost + 0.5
            leftmost = min(leftmost, col - d) if d > 0 else leftmost
            # The gentler side of a pixel tells its slope; the other may be an edge.
            left, right = disparity[row, max(col - 1, 0)], disparity[row, min(col + 1, width - 1)]
            up, down = disparity[max(row - 1, 0), col], disparity[min(row + 1, height - 1), col]
            change = min(abs(left - d), abs(right - d)) ** 2 + min(abs(up - d), abs(down - d)) ** 2
            if d <= 0 or not lit or change > (slope * d * (1 + 0.2 * grain[row, col])) ** 2:
                out[row, col] = 0
                continue
            # Opposite neighbours count together or not at all, so planes stay planes.
            bends, count = f32(0), 1
            for k in range(1, min(window, row, col, height - 1 - row, width - 1 - col) + 1):
                across = disparity[row, col - k] + disparity[row, col + k] - f32(2) * d
                along = disparity[row - k, col] + disparity[row + k, col] - f32(2) * d
                for bend in (across, along):
                    smooth = abs(bend) < _WINDOW_BEND_PX
                    bends, count = bends + bend * f32(smooth), count + 2 * smooth
            out[row, col] = d + bends / f32(count)
    return out
