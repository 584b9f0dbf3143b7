"""Wavefront OBJ meshes: every `v` and `f` line, whatever the groups and materials.

Read here because trimesh cuts concave faces into fans, which spill out of the part.
"""

import io
from array import array
from collections.abc import Iterator

import numpy as np

from sixdof.errors import SixdofError
from sixdof.geometry.checks import numbers
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.polygons import triangulate


def parse_obj(data: bytes) -> Mesh:
    coordinates, colors = array("d"), array("d")
    corners, sizes = array("q"), array("q")
    for number, (keyword, *words) in _statements(data):
        try:
            if len(words) < 3:
                raise ValueError
            if keyword == "v":
                coordinates.extend(map(float, words[:3]))
                colors.extend(map(float, words[3:6] if len(words) >= 6 else ()))
            else:  # Indices count from 1, or back from the latest vertex.
                indices = [int(word.partition("/")[0]) for word in words]
                corners.extend([i - 1 if i >= 0 else len(coordinates) // 3 + i for i in indices])
                sizes.append(len(indices))
        except (ValueError, OverflowError):
            raise SixdofError(
                f"line {number}: expected at least 3 numbers in {' '.join(words)[:80]!r}"
            ) from None
    vertices = numbers("vertex", np.array(coordinates).reshape(-1, 3), (3,), batch=True)
    rgb = None
    if colors and len(colors) == len(coordinates):
        values = np.nan_to_num(np.array(colors).reshape(-1, 3)).clip(0, 255)
        rgb = (values * (255 if values.max() <= 1 else 1)).round().astype(np.uint8)
    return Mesh(vertices, triangulate(vertices, np.array(corners), np.array(sizes)), rgb)


def _statements(data: bytes) -> Iterator[tuple[int, list[str]]]:
    """The words of each `v` and `f` line, with those of the lines that a backslash joins to it."""
    lines = enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace"), 1)
    for number, line in lines:
        words = line.partition("#")[0].lower().split()
        if words and words[0] in ("v", "f"):
            while words[-1].endswith("\\"):
                words[-1:] = [
                    *words[-1].rstrip("\\").split(),
                    *next(lines, (0, ""))[1].partition("#")[0].split(),
                ]
            yield number, words
