"""What a GLB file would unfold to, checked before trimesh builds it."""

from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta, Struct

from sixdof.errors import SixdofError
from sixdof.formats.files import check_unpacked_size
from sixdof.formats.json_files import decode

_Count: TypeAlias = Annotated[int, Meta(ge=0)]

_JSON_START = 20
_DEEPEST = 100
_BYTES_PER_PART = 10_000
_BYTES_PER_ROW = {"SCALAR": 4, "VEC2": 8, "VEC3": 12, "VEC4": 16}
_COMPRESSIONS = ("draco_mesh_compression", "meshopt_compression")


class _Accessor(Struct):
    count: _Count
    type: str


class _View(Struct):
    byteLength: _Count


class _Primitive(Struct):
    attributes: dict[str, _Count]
    indices: _Count | None = None


class _Mesh(Struct):
    primitives: list[_Primitive]


class _Node(Struct):
    mesh: _Count | None = None
    children: list[_Count] = []


class _Document(Struct):
    accessors: list[_Accessor] = []
    bufferViews: list[_View] = []
    meshes: list[_Mesh] = []
    nodes: list[_Node] = []
    extensionsRequired: list[str] = []


def check_glb(data: bytes) -> None:
    length = int.from_bytes(data[_JSON_START - 8 : _JSON_START - 4], "little")
    if not data.startswith(b"glTF") or not 0 < length <= len(data) - _JSON_START:
        raise SixdofError("this is no GLB file, or one that is cut short")
    document = decode(msgspec.Raw(data[_JSON_START : _JSON_START + length]), _Document)
    if any(name.endswith(_COMPRESSIONS) for name in document.extensionsRequired):
        raise SixdofError("the meshes are compressed; export them without Draco or meshopt")
    _check_tree(document.nodes)
    check_unpacked_size(_unfolded_bytes(document), len(data))


def _check_tree(nodes: list[_Node]) -> None:
    children = [child for node in nodes for child in node.children]
    if len(set(children)) < len(children) or max(children, default=-1) >= len(nodes):
        raise SixdofError("the nodes do not form a tree")
    for _ in range(_DEEPEST):
        children = [child for parent in children for child in nodes[parent].children]
    if children:
        raise SixdofError(f"the nodes form a circle, or are over {_DEEPEST} deep")


def _unfolded_bytes(document: _Document) -> int:
    """Meshes share arrays and nodes share meshes, but each use becomes a copy."""
    arrays = {
        k: one.count * _BYTES_PER_ROW.get(one.type, 64) for k, one in enumerate(document.accessors)
    }

    def part_bytes(part: _Primitive) -> int:
        used = [*part.attributes.values(), part.indices]
        return _BYTES_PER_PART + sum(arrays.get(k, 0) for k in used if k is not None)

    meshes = {k: sum(map(part_bytes, mesh.primitives)) for k, mesh in enumerate(document.meshes)}
    placed = sum(meshes.get(node.mesh, 0) for node in document.nodes if node.mesh is not None)
    views = sum(view.byteLength for view in document.bufferViews)
    return views + sum(arrays.values()) + max(placed, sum(meshes.values()))
