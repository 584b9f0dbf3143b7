"""Smooth patches of the depth image, parted by steps and concave creases.

A patch nearly always belongs to one object. So a right pose covers the patches that it lies on,
while a pose sunk into something larger covers only pieces of them.
"""

import numpy as np

from sixdof.arrays import Floats32, Ints
from sixdof.estimate.pinhole import BORDER, Lens
from sixdof.jit import kernel, leaf

_CREASE = 0.3
_STEEPEST_SLOPE = 3.0


@kernel
def find_patches(depth: Floats32, normals: Floats32, lens: Lens, noise: float) -> tuple[Ints, Ints]:
    """Each pixel's patch (0 on borders and where depth is not positive), and each patch's size."""
    height, width = depth.shape
    labels = np.zeros((height, width), np.int32)
    parents, count = np.empty(height * width // 2 + 2, np.int32), 1
    parents[0] = 0
    for row in range(BORDER, height - BORDER):
        for col in range(BORDER, width - BORDER):
            z = depth[row, col]
            if z <= 0:
                continue
            step = max(abs(depth[row, col + 1] - z), abs(depth[row + 1, col] - z))
            across = normals[row, col - 2, 0] - normals[row, col + 2, 0]
            down = normals[row - 2, col, 1] - normals[row + 2, col, 1]
            if (
                step > z * (_STEEPEST_SLOPE / lens[0] + 3 * noise * z)
                or max(across, down) > _CREASE
            ):
                continue
            left, up = (
                find_root(parents, labels[row, col - 1]),
                find_root(parents, labels[row - 1, col]),
            )
            if left and up:
                parents[max(left, up)] = labels[row, col] = min(left, up)
            elif left or up:
                labels[row, col] = left + up
            else:
                parents[count] = labels[row, col] = count
                count += 1
    sizes = np.zeros(count, np.int32)
    for label in range(count):
        parents[label] = parents[parents[label]]
    for row in range(height):
        for col in range(width):
            labels[row, col] = parents[labels[row, col]]
            sizes[labels[row, col]] += 1
    return labels, sizes


@leaf
def find_root(parents: Ints, label: int) -> int:
    """The representative of a label's set in a union-find forest."""
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label
