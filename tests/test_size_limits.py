"""Small files that claim or unpack to a great deal end soon, and in little memory."""

import bz2
import gzip
import io
import json
import pickle
import re
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sixdof.formats.images import encode_png

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")

PLY = (
    b"ply\nformat binary_little_endian 1.0\nelement vertex %d\nproperty float x\nproperty float y\n"
    b"property float z\nelement face %d\nproperty list uint int vertex_indices\nend_header\n"
)
TRIANGLE = np.float32([(0, 0, 0), (9, 0, 0), (0, 9, 0)]).tobytes()
DETECTION = b'[{"scene_id": 1, "image_id": 1, "category_id": 1, "score": 1, "segmentation": %b}]'
DEEP = b"[" * 10**6 + b"]" * 10**6


def png(width, height, *extra):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 16, 0, 0, 0, 0))
    rest = [*extra, (b"IDAT", zlib.compress(bytes(1000))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + head + b"".join(chunk(*one) for one in rest)


def tiff(size, tile):
    tags = {256: size, 257: size, 258: 16, 259: 8, 262: 1, 322: tile, 323: tile, 324: 8, 325: 20}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    data = zlib.compress(bytes(512)).ljust(20, b"\0")
    return b"II*\0\x1c\0\0\0" + data + struct.pack("<H", len(tags)) + entries + bytes(4)


def npy(shape, dtype="<f4", data=b""):
    file = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + data


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return file.getvalue()


def prepared(**changes):
    with zipfile.ZipFile(Path(__file__).parent / "data/flange-v1.npz") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    return zipped(entries | {f"{name}.npy": data for name, data in changes.items()})


def bzip2_that_claims_to_be_small(name):
    content = bytearray(zipped({name: bz2.compress(bytes(10**6))}, zipfile.ZIP_STORED))
    content[8] = content[content.rindex(b"PK\1\2") + 10] = zipfile.ZIP_BZIP2
    return content


def glb(binary=TRIANGLE, **changes):
    content = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [accessor(len(binary) // 12, bufferView=0)],
        "bufferViews": [{"buffer": 0, "byteLength": len(binary)}],
        "buffers": [{"byteLength": len(binary)}],
    }
    text = json.dumps(content | changes).encode()
    body = struct.pack("<I4s", len(text), b"JSON") + text
    body += struct.pack("<I4s", len(binary), b"BIN\0") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def accessor(count, kind="VEC3", **more):
    return {"componentType": 5126, "type": kind, "count": count, **more}


def huge_picture():
    file = io.BytesIO()
    Image.new("1", (9000, 9000)).save(file, "PNG")
    return file.getvalue()


def glb_with_texture(picture):
    binary = TRIANGLE + bytes(24) + picture
    spans = (0, 36), (36, 24), (60, len(picture))
    return glb(
        binary,
        meshes=[{"primitives": [{"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "material": 0}]}],
        accessors=[accessor(3, bufferView=0), accessor(3, "VEC2", bufferView=1)],
        bufferViews=[{"buffer": 0, "byteOffset": at, "byteLength": size} for at, size in spans],
        materials=[{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        textures=[{"source": 0}],
        images=[{"bufferView": 2, "mimeType": "image/png"}],
    )


def tangle(corners):
    """One face that crosses itself all over."""
    points = np.random.default_rng(0).random((corners, 3), np.float32) * np.float32([1, 1, 0])
    return PLY % (corners, 1) + points.tobytes() + np.uint32([corners, *range(corners)]).tobytes()


def member(size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo("000001_000001.gt.json")
    header.size, header.type = size, kind
    return header.tobuf(tarfile.GNU_FORMAT)


def repeated_array():
    array = np.zeros(10**5, bool)
    return pickle.dumps({"gt_class_ids": [array] * 10**5})


def many_ids():
    ids = np.arange(1, 1 + 200**2, dtype=np.uint16).reshape(200, 200)
    return encode_png(ids.repeat(5, 0).repeat(5, 1))


# The file's name, which picks its reader; its content; and the refusal, or None if it can be read.
CASES = {
    "a billion vertices": ("mesh.ply", lambda: PLY % (10**9, 1) + TRIANGLE, "1,000,000,000 vertex"),
    "a billion corners": ("mesh.ply", lambda: PLY % (3, 1) + TRIANGLE + b"\xf0" * 16, "cut short"),
    "a header of empty lines": ("mesh.ply", lambda: b"ply" + b"\n" * 2**21, "no PLY header"),
    "a tangled face": ("mesh.ply", lambda: tangle(200_000), "200,000 corners"),
    "a tangled face within the limit": ("mesh.ply", lambda: tangle(10_000), None),
    "a line continued for ever": ("mesh.obj", lambda: b"f" + b" 1 \\\n" * 10**5 + b"x", "line"),
    "four billion triangles": ("mesh.stl", lambda: bytes(80) + b"\xff" * 54, "cut short"),
    "solids without end": ("mesh.stl", lambda: b"solid\n" * 10**5 + b"endsolid", "cut short"),
    "vertices without data": ("mesh.glb", lambda: glb(accessors=[accessor(3 * 10**7)]), "limit"),
    "a mesh placed very often": (
        "mesh.glb",
        lambda: glb(
            TRIANGLE * 10**4, nodes=[{"mesh": 0}] * 5000, scenes=[{"nodes": [*range(5000)]}]
        ),
        "limit",
    ),
    "nodes in a circle": (
        "mesh.glb",
        lambda: glb(nodes=[{"children": [1]}, {"children": [2]}, {"children": [0], "mesh": 0}]),
        "circle",
    ),
    "a long chain of nodes": (
        "mesh.glb",
        lambda: glb(nodes=[{"children": [k + 1], "mesh": 0} for k in range(20_000)] + [{}]),
        "deep",
    ),
    "a huge texture": ("mesh.glb", lambda: glb_with_texture(huge_picture()), None),
    "a huge depth PNG": ("depth.png", lambda: png(10**5, 10**5), "67,108,864"),
    "a large PNG": ("rgb.png", lambda: png(10**4, 10**4), "67,108,864"),
    "a huge PNG": ("rgb.png", lambda: png(10**5, 10**5), "67,108,864"),
    "packed PNG comments": (
        "depth.png",
        lambda: png(4, 4, *[(b"zTXt", b"a\0\0" + zlib.compress(b"a" * 7 * 10**6))] * 200),
        None,
    ),
    "a huge TIFF": ("depth.tif", lambda: tiff(10**5, 16), "67,108,864"),
    "a huge TIFF tile": ("depth.tif", lambda: tiff(16, 20_000), "67,108,864"),
    "a huge array": ("depth.npy", lambda: npy((10**5, 10**5)), "damaged"),
    "a huge array of nothing": ("depth.npy", lambda: npy((10**6, 10**6), "V0"), "67,108,864"),
    "very many masks": ("ids.png", many_ids, "39,999 masks"),
    "a huge mask": (
        "coco.json",
        lambda: DETECTION % b'{"size": [1000000, 1000000], "counts": [1000000000000]}',
        "67,108,864",
    ),
    "a huge run": (
        "coco.json",
        lambda: DETECTION % b'{"size": [2, 2], "counts": "oooooo?"}',
        "add",
    ),
    "packed JSON": ("coco.json.gz", lambda: gzip.compress(bytes(10**7)) * 100, "unpacks to over"),
    "deep detections": ("coco.json", lambda: DETECTION % DEEP, "recursion"),
    "deep model info": ("info.json", lambda: b'{"1": {"name": %b}}' % DEEP, "recursion"),
    "deep results": ("nocs.json", lambda: b'[{"gt_RTs": %b}]' % DEEP, "recursion"),
    "a long number": ("info.json", lambda: b'{"diameter": %b}' % (b"9" * 10**6), "range"),
    "a long matrix": ("camera.txt", lambda: b"1\n" * 10**7, "too long"),
    "a long row": ("results.csv", lambda: b"," * 2 * 10**7, "line 1"),
    "a pickle's far memo": ("nocs.pkl", lambda: b"\x80\2}r\0\0\0\2.", "damaged"),
    "a pickle's huge bytes": ("nocs.pkl", lambda: b"\x80\5\x96" + bytes([9] * 4 + [0] * 4), "dam"),
    "a pickle's deep key": ("nocs.pkl", lambda: b"})" + b"\x85" * 10**6 + b"Ns.", "deep"),
    "a pickle's doubling key": ("nocs.pkl", lambda: b"})" + b"2\x86" * 60 + b"Ns.", "repeats"),
    "a pickle's repeated array": ("nocs.pkl", repeated_array, "repeats"),
    "a pickle's repeated text": (
        "nocs.pkl",
        lambda: b"c_codecs\nencode\nq\0(V%b\nNtq\1" % (b"a" * 10**5) + b"h\0h\1R" * 10**5 + b".",
        "repeats",
    ),
    "a pickle that holds itself": ("nocs.pkl", lambda: b"]q\0h\0a.", "repeats"),
    "a packed model": (
        "prepared.npz",
        lambda: prepared(vertices=npy((10**7, 3), data=bytes(12 * 10**7))),
        "unpacks to",
    ),
    "a model's huge array": ("prepared.npz", lambda: prepared(faces=npy((10**11, 3))), "damaged"),
    "a model's endless rows": (
        "prepared.npz",
        lambda: prepared(symmetries_continuous=npy((10**12, 2, 0))),
        "damaged",
    ),
    "a model in bzip2": (
        "category.npz",
        lambda: bzip2_that_claims_to_be_small("sixdof_category_model.npy"),
        "Deflate",
    ),
    "a zip in bzip2": ("archive.zip", lambda: bzip2_that_claims_to_be_small("a"), "Deflate"),
    "a zip of zeros": ("archive.zip", lambda: zipped({"a": bytes(5 * 10**7)}), "unpacks to"),
    "a shard's huge file": ("shard0.tar", lambda: member(2 * 10**9) + bytes(1024), "cut short"),
    "a shard's huge name": ("shard0.tar", lambda: member(10**11, b"L") + bytes(1024), "cut short"),
    "a shard that leads back": ("shard0.tar", lambda: member(0) + member(-512), "cut short"),
    "a shard of names alone": ("shard0.tar", lambda: member(0, b"L") * 5000, "cut short"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    cases = {}
    for case, (name, content, _) in CASES.items():
        path = tmp_path_factory.mktemp("limit") / name
        path.write_bytes(content())
        cases[str(path)] = case
    command = [sys.executable, Path(__file__).with_name("readers.py"), *cases]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {cases[path]: rest for path, *rest in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize("case", CASES)
def test_a_file_past_a_limit_costs_little(outcomes, case):
    refusal, (outcome, megabytes) = CASES[case][2], outcomes[case]
    assert re.fullmatch(f"SixdofError: .*{refusal}.*" if refusal else "read", outcome)
    assert megabytes < 150
