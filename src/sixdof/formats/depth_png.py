"""Plain 16-bit grey PNG files, decoded twice as fast as by libpng.

Decoding is most of the time that scoring takes, and libdeflate unpacks much faster than zlib.
"""

import struct

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Bytes
from sixdof.jit import i64, kernel, leaf

_GREY_16_BITS = bytes([16, 0, 0, 0, 0])  # And neither interlaced nor packed in another way.
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


def decode_plain(png: bytes, width: int, height: int) -> NDArray[np.uint16] | None:
    """None for a PNG of another kind, with further chunks, or with a wrong checksum."""
    if png[24:29] != _GREY_16_BITS or not (packed := _image_data(png)):
        return None
    rows = np.empty((height, 1 + 2 * width), np.uint8)
    try:
        size = len(imagecodecs.deflate_decode(packed, out=rows.reshape(-1)))
    except imagecodecs.DeflateError:
        return None
    return _unfilter(rows) if size == rows.size and rows[:, 0].max() <= _PAETH else None


def _image_data(png: bytes) -> bytes | None:
    view, parts, at = memoryview(png), list[memoryview](), 8
    while at + 12 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        end = at + 8 + length
        if png[end : end + 4] != imagecodecs.deflate_crc32(view[at + 4 : end]).to_bytes(4):
            break
        if kind == b"IEND":
            return b"".join(parts)
        if kind == b"IDAT":
            parts.append(view[at + 8 : end])
        elif at > 8:
            break
        at = end + 4
    return None


@kernel
def _unfilter(rows: Bytes) -> NDArray[np.uint16]:
    """Each row is its filter's number, then each pixel's high and low byte less their guesses."""
    pixels = np.empty((len(rows), rows.shape[1] // 2), np.uint16)
    above = np.zeros(pixels.shape[1], np.uint16)
    for y in range(len(rows)):
        kind, row, out = rows[y, 0], rows[y, 1:], pixels[y]
        high = low = corner = 0
        if kind == _SUB:
            for x in range(len(out)):
                high, low = high + i64(row[2 * x]), low + i64(row[2 * x + 1])
                out[x] = high << 8 | low & 255
        elif kind in (_NONE, _UP):
            for x in range(len(out)):
                up = i64(above[x]) * (kind == _UP)
                out[x] = (i64(row[2 * x]) + (up >> 8)) << 8 | (i64(row[2 * x + 1]) + up) & 255
        else:
            for x in range(len(out)):
                up = i64(above[x])
                high = (i64(row[2 * x]) + _guess(kind, high, up >> 8, corner >> 8)) & 255
                low = (i64(row[2 * x + 1]) + _guess(kind, low, up & 255, corner & 255)) & 255
                out[x], corner = high << 8 | low, up
        above = out
    return pixels


@leaf
def _guess(kind: int, left: int, up: int, corner: int) -> int:
    """Paeth's is the neighbour nearest to left + up - corner; here in a form without branches."""
    if kind == _AVERAGE:
        return (left + up) >> 1
    least, most, turn = min(left, up), max(left, up), 3 * corner - left - up
    inner = least if most <= turn else corner
    return most if turn <= least else inner
