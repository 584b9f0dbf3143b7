"""Masks that are small beside their image, and BOP's folders of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Bools
from sixdof.errors import SixdofError
from sixdof.formats.files import write_bytes
from sixdof.formats.images import encode_png, read_mask
from sixdof.formats.rle import encode_runs

MASK_KINDS = ("mask", "mask_visib")


class Mask(NamedTuple):
    """The `pixels` of a box in an image of `shape`; all outside the box is background."""

    pixels: Bools
    top: int
    left: int
    shape: tuple[int, int]

    @classmethod
    def of(cls, image: Bools) -> "Mask":
        return cls(image, 0, 0, (image.shape[0], image.shape[1]))

    @property
    def place(self) -> tuple[slice, slice]:
        height, width = self.pixels.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def box(self) -> list[int]:
        """x, y, width and height of its pixels; all 0 if it has none."""
        rows, cols = (np.flatnonzero(self.pixels.any(axis=k)).tolist() for k in (1, 0))
        if not rows:
            return [0, 0, 0, 0]
        x, y = self.left + cols[0], self.top + rows[0]
        return [x, y, cols[-1] - cols[0] + 1, rows[-1] - rows[0] + 1]

    def whole(self) -> Bools:
        image = np.zeros(self.shape, bool)
        image[self.place] = self.pixels
        return image

    def runs(self) -> list[int]:
        """COCO's run lengths, without visiting the columns beside the box."""
        (height, width), columns = self.shape, self.pixels.shape[1]
        if not self.pixels.size:
            return [height * width]
        runs = encode_runs(self._replace(left=0, shape=(height, columns)).whole())
        runs[0] += height * self.left
        if rest := height * (width - self.left - columns):
            runs += [runs.pop() + rest if len(runs) % 2 else rest]
        return runs

    def as_png(self) -> bytes:
        return encode_png(self.whole() * np.uint8(255))


def mask_name(im_id: int, gt_id: int) -> str:
    return f"{im_id:06d}_{gt_id:06d}.png"


def read_instance_mask(path: Path, shape: tuple[int, int]) -> Mask:
    if (mask := read_mask(path)).shape != shape:
        raise SixdofError(f"{path}: the mask is {mask.shape}, but the image {shape}")
    return Mask.of(mask)


def write_mask(path: Path, mask: Mask) -> None:
    write_bytes(path, mask.as_png())
