"""STL meshes, binary or text.

Read here because trimesh refuses padded files, and drops the last solid of one that is cut short.
"""

import re

import numpy as np

from sixdof.arrays import Floats
from sixdof.errors import SixdofError
from sixdof.geometry.checks import numbers
from sixdof.geometry.mesh import Mesh

_HEADER_BYTES = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_TEXT_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+solid", re.I)
_NAME = re.compile(rb"solid[^\r\n]*+", re.I)
_VERTEX = re.compile(rb"vertex([^\r\n]*+)", re.I)


def parse_stl(data: bytes) -> Mesh:
    """STL repeats a vertex for each of its faces, so equal ones are merged."""
    count = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    padding = len(data) - _HEADER_BYTES - count * _TRIANGLE.itemsize
    if padding >= 0 and (padding < _TRIANGLE.itemsize or not data[-padding:].strip(b"\0 \r\n")):
        corners = np.frombuffer(data, _TRIANGLE, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
    elif _TEXT_START.match(data) and b"\0" not in data[:_HEADER_BYTES]:
        corners = _text_corners(data)
    else:
        raise SixdofError(
            f"the data is not the {count:,} triangles that the header declares; is it cut short?"
        )
    with np.errstate(invalid="ignore"):  # A signalling NaN is reported as any other.
        points = numbers("vertex", corners, (3,), batch=True)
    vertices, merged = np.unique(points, axis=0, return_inverse=True)
    return Mesh(vertices, merged.reshape(-1, 3))


def _text_corners(data: bytes) -> Floats:
    body = _NAME.sub(b"solid", data)
    rows = [match[1].split() for match in _VERTEX.finditer(body)]
    if not rows or len(rows) % 3 or not body.rstrip(b"\0\x1a \t\r\n").lower().endswith(b"endsolid"):
        raise SixdofError("expected whole triangles and then 'endsolid'; is it cut short?")
    try:
        return np.array(rows, np.float64).reshape(len(rows), 3)
    except ValueError:
        raise SixdofError("a vertex is not 3 numbers with decimal points") from None
