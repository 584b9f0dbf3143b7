"""The camera file of a single frame."""

import re
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from sixdof.arrays import Bytes, Floats, Floats32
from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import CameraEntry
from sixdof.formats.files import StrPath, read_text
from sixdof.formats.images import read_depth, read_rgb
from sixdof.formats.json_files import decode
from sixdof.geometry.camera import Camera, intrinsic_matrix
from sixdof.geometry.pose import Pose

_LONGEST_MATRIX = 2**16
_WRAPPING = re.compile(
    r"^ *\w+ *[=:] *(?=\S*\[)|\b(?:array|matrix|tensor)\((?=\[)|(?<=\])\)|#.*", re.M
)
_GAPS = r"\s;|\[\]\""


class CameraFile(NamedTuple):
    camera: Camera | Floats
    """Just the 3x3 matrix if the file gives no image size."""
    depth_scale: float
    """1 if the file gives none."""


def read_camera(path: StrPath, image: StrPath | None = None) -> CameraFile:
    """Read BOP's `camera.json`, an entry of `scene_camera.json`, or a 3x3 matrix as text.

    From a whole `scene_camera.json`, take the entry whose id is the name of the `image` file.
    """
    with located(path):
        text = read_text(path)
        if "{" not in text:
            return CameraFile(intrinsic_matrix(_numbers(text, [9]).reshape(3, 3)), 1.0)
        entries = decode(text, dict[str, msgspec.Raw])
        source: str | msgspec.Raw = text
        if entries and all(key.isdecimal() for key in entries):
            name = Path(image or "").stem.lstrip("0")
            own = [
                raw for key, raw in entries.items() if len(entries) == 1 or key.lstrip("0") == name
            ]
            if not own or (len(entries) > 1 and not image):
                raise SixdofError(
                    "this holds several images' cameras; keep only this image's entry"
                )
            source = own[0]
        entry = decode(source, CameraEntry)
        K = entry.matrix()
        camera = Camera(K, entry.width, entry.height) if entry.width and entry.height else K
        return CameraFile(camera, entry.depth_scale or 1.0)


def read_frame_files(
    depth: Path, camera: Path, rgb: Path | None, depth_scale: float | None
) -> tuple[Floats32, Camera | Floats, Bytes | None]:
    """Scaled depth, its camera and its colour. `depth_scale` replaces the camera file's."""
    lens, own_scale = read_camera(camera, depth)
    scaled = read_depth(depth, own_scale if depth_scale is None else depth_scale)
    return scaled, lens, read_rgb(rgb) if rgb else None


def read_pose(path: StrPath) -> Pose:
    """Read a 4x4 or 3x4 matrix as text."""
    values = read_numbers(path, [16, 12])
    with located(path):
        pose = Pose.from_matrix(values.reshape(-1, 4))
        if np.linalg.matrix_rank(pose.R) < 3:  # As when a damaged first row was taken for a title.
            raise SixdofError("the matrix is no pose; is a row or column damaged or missing?")
        return pose


def read_numbers(path: StrPath, counts: list[int]) -> Floats:
    """A text file of one of `counts` numbers."""
    with located(path):
        return _numbers(read_text(path), counts)


def _numbers(text: str, counts: list[int]) -> Floats:
    """The numbers of a matrix as NumPy, Python or a spreadsheet prints it, below any title."""
    if len(text) > _LONGEST_MATRIX:
        raise SixdofError(f"the text is too long for a matrix: over {_LONGEST_MATRIX:,} characters")
    lines = _WRAPPING.sub(" ", "\n".join(text.splitlines())).split("\n")
    if _has_decimal_commas(lines):
        lines = [line.replace(",", ".") for line in lines]
    rows = [re.split(f"[{_GAPS},]+", line) for line in lines]
    values: list[float] = []
    for number, row in enumerate(rows, 1):
        try:
            values += [float(word) for word in row if word]
        except ValueError as error:
            if values:
                raise SixdofError(f"line {number}: {error}") from None
    if len(values) not in counts:
        raise SixdofError(
            f"{len(values)} numbers, expected the {counts[0]} of a matrix, with decimal points"
        )
    return np.array(values)


def _has_decimal_commas(lines: list[str]) -> bool:
    """Whether each comma is alone between digits, and they cannot all mark thousands."""
    body = (line for line in lines if not re.search(r"[^\W\deE]", line))
    marked = [word for word in re.split(f"[{_GAPS}]+", " ".join(body)) if re.search("[.,]", word)]
    return all(re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", word) for word in marked) and not all(
        re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", word) for word in marked
    )
