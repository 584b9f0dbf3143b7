"""PLY meshes: text or binary of either byte order, any number types, polygons and strips."""

import re
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Bytes, Ints
from sixdof.errors import SixdofError
from sixdof.geometry.checks import numbers
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.polygons import triangulate

_TYPES = {
    name: code
    for code, names in {
        "b": "char int8",
        "B": "uchar uint8",
        "h": "short int16",
        "H": "ushort uint16",
        "i": "int int32",
        "I": "uint uint32",
        "q": "int64",
        "Q": "uint64",
        "e": "float16",
        "f": "float float32",
        "d": "double float64",
    }.items()
    for name in names.split()
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_SEEN = "sixdof_seen"
_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+ply\b(.*?)[\r\n][ \t]*+end_header[ \t]*(?:\r?\n|\r)", re.S | re.I
)
_LONGEST_HEADER = 2**20


class _Property(NamedTuple):
    name: str
    type: str
    length_type: str | None


class _Element(NamedTuple):
    name: str
    length: int
    properties: list[_Property]


class _Column(NamedTuple):
    """A property's values in one flat array, and for a list each row's length."""

    values: NDArray[Any]
    lengths: Ints | None


def parse_ply(data: bytes) -> Mesh:
    if not (header := _HEADER.match(data, 0, _LONGEST_HEADER)):
        raise SixdofError("no PLY header (from 'ply' to 'end_header') at the start of the file")
    encoding, elements = _parse_header(header[1].decode("latin-1").lower())
    body, offset = data, header.end()
    if encoding == "ascii":  # Read on as if every value had been stored as a double.
        body, offset = _text_numbers(data, offset).tobytes(), 0
    tables = {}
    for element in elements:
        tables[element.name], offset = _read_element(element, body, offset, encoding)
    if offset < len(body) and (encoding == "ascii" or body[offset:].strip(b"\0 \r\n")):
        raise SixdofError("the file holds more data than its header declares")

    vertex = tables.get("vertex", {})
    if not all(axis in vertex and vertex[axis].lengths is None for axis in "xyz"):
        raise SixdofError("the header declares no vertex element with x, y and z")
    with np.errstate(invalid="ignore"):  # A signalling NaN is reported below.
        stacked = np.stack([vertex[axis].values for axis in "xyz"], axis=1, dtype=np.float64)
    vertices = numbers("vertex", stacked, (3,), batch=True)
    triangles = [triangulate(vertices, *_indices(tables.get("face", {})))]
    if "tristrips" in tables:
        triangles.append(_strip_triangles(*_indices(tables["tristrips"])))
    seen = vertex[_SEEN].values != 0 if _SEEN in vertex and vertex[_SEEN].lengths is None else None
    return Mesh(vertices, np.concatenate(triangles), _colors(vertex, elements), seen)


def encode_ply(mesh: Mesh) -> bytes:
    """Binary PLY, in single precision where that loses nothing."""
    exact = (mesh.vertices.astype(np.float32) == mesh.vertices).all()
    columns = dict.fromkeys("xyz", "float" if exact else "double")
    values: list[Any] = list(mesh.columns)
    if mesh.colors is not None:
        columns |= dict.fromkeys(("red", "green", "blue"), "uchar")
        values += list(mesh.colors.T)
    if mesh.seen is not None:
        columns[_SEEN] = "uchar"
        values.append(mesh.seen)
    layout = np.dtype([(name, "<" + _TYPES[kind]) for name, kind in columns.items()])
    faces = np.empty(len(mesh.faces), [("length", "u1"), ("corners", "<i4", 3)])
    faces["length"], faces["corners"] = 3, mesh.faces
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(mesh.vertices)}",
        *(f"property {kind} {name}" for name, kind in columns.items()),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    return (
        "\n".join(header).encode() + np.rec.fromarrays(values, layout).tobytes() + faces.tobytes()
    )


def _parse_header(text: str) -> tuple[str, list[_Element]]:
    encoding = None
    elements: list[_Element] = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        match line.split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, length] if length.isdecimal() and len(length) < 20:
                elements.append(_Element(name, int(length), []))
            case ["property", "list", n, kind, name] if elements and {n, kind} <= _TYPES.keys():
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[n]))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[kind], None))
            case ["format" | "element" | "property", *_]:
                raise SixdofError(f"line {number}: cannot read {line.strip()[:80]!r}")
    if encoding is None:
        raise SixdofError("the header has no format line")
    return encoding, elements


def _text_numbers(data: bytes, start: int) -> NDArray[np.float64]:
    """All the numbers after `start`, a megabyte at a time to bound the words held at once."""
    parts = [np.empty(0)]
    while start < len(data):
        stop = data.find(b"\n", start + 2**20) + 1 or len(data)
        try:
            parts.append(np.array(data[start:stop].split(), dtype=np.float64))
        except ValueError:
            for word in re.compile(rb"\S+").finditer(data, start, stop):
                try:
                    float(word[0])
                except ValueError:
                    line = data.count(b"\n", 0, word.start()) + 1
                    text = word[0][:40].decode(errors="replace")
                    raise SixdofError(f"line {line}: {text!r} is not a number") from None
            raise
        start = stop
    return np.concatenate(parts)


def _read_element(
    element: _Element, body: bytes, offset: int, encoding: str
) -> tuple[dict[str, _Column], int]:
    """The element's columns, and the offset after it."""
    order, properties = _BYTE_ORDERS[encoding], element.properties
    if encoding == "ascii":
        properties = [_Property(p.name, "d", p.length_type and "d") for p in properties]
    if not (element.length and properties):
        return {}, offset
    cut_short = SixdofError(
        f"the data does not hold the {element.length:,} {element.name} rows that the header "
        "declares; is the file cut short?"
    )
    shortest_row = struct.calcsize(order + "".join(p.length_type or p.type for p in properties))
    if offset + element.length * shortest_row > len(body):
        raise cut_short

    def read_row() -> list[tuple[Any, ...]]:
        nonlocal offset
        row = []
        try:
            for _, kind, length_type in properties:
                length = 1
                if length_type:
                    (length,) = struct.unpack_from(order + length_type, body, offset)
                    offset += struct.calcsize(order + length_type)
                row.append(struct.unpack_from(f"{order}{length:.17g}{kind}", body, offset))
                offset += len(row[-1]) * struct.calcsize(order + kind)
        except struct.error:
            raise cut_short from None
        return row

    # Nearly always every row is shaped like the first, and NumPy reads them all at once.
    start, rows = offset, [read_row()]
    stop = start + element.length * (offset - start)
    if stop <= len(body):
        fields: list[tuple[str, str, tuple[int, ...]]] = []
        for k, (p, values) in enumerate(zip(properties, rows[0], strict=True)):
            if p.length_type:
                fields.append((f"length{k}", order + p.length_type, ()))
            fields.append((f"values{k}", order + p.type, (len(values),)))
        table = np.frombuffer(body, np.dtype(fields), element.length, start)
        lengths = {k: table[f"length{k}"] for k, p in enumerate(properties) if p.length_type}
        if all((column == column[0]).all() for column in lengths.values()):
            sizes = {k: column.astype(np.int64) for k, column in lengths.items()}
            return {
                p.name: _Column(table[f"values{k}"].ravel(), sizes.get(k))
                for k, p in enumerate(properties)
            }, stop
    rows += [read_row() for _ in range(element.length - 1)]
    return {
        p.name: _Column(
            np.array([value for row in rows for value in row[k]]),
            np.array([len(row[k]) for row in rows]) if p.length_type else None,
        )
        for k, p in enumerate(properties)
    }, offset


def _indices(table: dict[str, _Column]) -> tuple[Ints, Ints]:
    """The concatenated vertex indices of a face or strip element, and each row's length."""
    column = table.get("vertex_indices") or table.get("vertex_index")
    if column is None or column.lengths is None:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    with np.errstate(invalid="ignore"):
        indices = column.values.astype(np.int64)
        if column.values.dtype.kind == "f" and (indices != column.values).any():
            raise SixdofError("a face's vertex index is not a whole number")
    return indices, column.lengths


def _strip_triangles(indices: Ints, lengths: Ints) -> Ints:
    """The triangles of strips, which end with their row or at an index of -1."""
    indices = np.insert(indices, np.cumsum(lengths), -1)
    position = np.arange(len(indices))
    odd = (position - np.maximum.accumulate(np.where(indices == -1, position, -1))) % 2 == 0
    triangles = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    triangles[odd[:-2]] = triangles[odd[:-2], ::-1]
    return triangles[(triangles != -1).all(axis=1)]


def _colors(vertex: dict[str, _Column], elements: list[_Element]) -> Bytes | None:
    types = {p.name: p.type for e in elements if e.name == "vertex" for p in e.properties}
    for prefix in ("", "diffuse_"):
        names = [prefix + channel for channel in ("red", "green", "blue")]
        if all(name in vertex and vertex[name].lengths is None for name in names):
            with np.errstate(all="ignore"):
                rgb = np.nan_to_num(np.stack([vertex[name].values for name in names], axis=1) * 1.0)
            if types[names[0]] in "efd" and rgb.max() <= 1:
                rgb *= 255
            elif types[names[0]] == "H" and rgb.max() > 255:
                rgb /= 257
            return rgb.clip(0, 255).round().astype(np.uint8)
    return None
