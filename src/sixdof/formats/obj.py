"""Wavefront OBJ meshes: every `v` and `f` line, whatever the groups and materials.

Read here because trimesh cuts concave faces into fans, which spill out of the part.
"""

from array import array

import numpy as np

from sixdof.errors import SixdofError
from sixdof.geometry.checks import numbers
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.polygons import triangulate


def parse_obj(data: bytes) -> Mesh:
    coordinates, colors = array("d"), array("d")
    corners, sizes = array("q"), array("q")
    carried = ""
    for number, line in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
        line, carried = carried + line.partition("#")[0], ""
        keyword, *words = line.split() or [""]
        keyword = keyword.lower()
        if keyword not in ("v", "f"):
            continue
        if line.endswith("\\"):
            carried = line[:-1] + " "
            continue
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
                f"line {number}: expected at least 3 numbers in {line.strip()[:80]!r}"
            ) from None
    vertices = numbers("vertex", np.array(coordinates).reshape(-1, 3), (3,), batch=True)
    rgb = None
    if colors and len(colors) == len(coordinates):
        values = np.nan_to_num(np.array(colors).reshape(-1, 3)).clip(0, 255)
        rgb = (values * (255 if values.max() <= 1 else 1)).round().astype(np.uint8)
    return Mesh(vertices, triangulate(vertices, np.array(corners), np.array(sizes)), rgb)
