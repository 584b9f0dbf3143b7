"""Whatever is done to a file, its reader gives a result or a `SixdofError`."""

import gzip
import io
import json
import pickle
import re
import tarfile
import zipfile

import numpy as np
import pytest
import tifffile
import trimesh
from hypothesis import given, settings
from PIL import Image
from readers import read
from support import seeds

from sixdof import SixdofError

WORDS = b'0 -1 1e999 1e39 1e-320 nan 4294967296 2147483647 99999999999999999999 null true [] {} ""'
BYTES = [b"", b"\0", b"\xff", b"\x7f", b"\n", b"\\\n", b" ", b",", b'"', b"\xff\xff\xff\x7f"]


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def add_to_shard(file):
    with tarfile.open(fileobj=file, mode="w") as shard:
        for name in ("1_1.gt.json", "long" * 30 + "/1_2.gt.json"):
            member = tarfile.TarInfo(name)
            member.size = 2
            shard.addfile(member, io.BytesIO(b"[]"))


def add_to_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("top/a/é.txt"), "text" * 9, zipfile.ZIP_DEFLATED)


def samples():
    cube, pixels = trimesh.creation.box(), np.arange(48, dtype=np.uint16).reshape(6, 8)
    picture, painted = Image.fromarray(pixels.astype(np.uint8)), cube.copy()
    painted.visual = trimesh.visual.TextureVisuals(cube.vertices[:, :2], image=picture)
    boxes = {"class_ids": np.array([1]), "RTs": np.eye(4)[None], "scales": np.ones((1, 3))}
    image = {f"{side}_{key}": value for side in ("gt", "pred") for key, value in boxes.items()}
    image["pred_scores"] = [np.float64(0.5)]
    ids = {"scene_id": 1, "image_id": 2, "category_id": 3, "score": 0.5, "bbox": [0, 0, 2, 2]}
    found = [ids | {"segmentation": {"size": [2, 3], "counts": c}} for c in ("123", [1, 5])]
    turn = {"symmetries_discrete": [np.eye(4).ravel().tolist()]}
    model = {"diameter": 14, "symmetries_continuous": [{"axis": [0, 0, 1]}]} | turn
    return {
        "mesh.ply": cube.export(file_type="ply"),
        "mesh.text.ply": cube.export(file_type="ply", encoding="ascii"),
        "mesh.obj": b"v 0 0 0 1 0 0\nv 4 0 0 0 1 0\nv 1 1 0 0 0 1\nv 0 4 0 1 1 1\nf 2 3 \\\n-1 1\n",
        "mesh.stl": cube.export(file_type="stl"),
        "mesh.text.stl": cube.export(file_type="stl_ascii").encode(),
        "mesh.glb": painted.export(file_type="glb"),
        "depth.png": saved(lambda file: Image.fromarray(pixels).save(file, "PNG")),
        "depth.tif": saved(lambda file: tifffile.imwrite(file, pixels / 2, compression="zlib")),
        "depth.npy": saved(lambda file: np.save(file, pixels / 2)),
        "rgb.jpg": saved(lambda file: picture.save(file, "JPEG")),
        "rgb.tif": saved(lambda file: tifffile.imwrite(file, np.float32(pixels))),
        "ids.tif": saved(lambda file: tifffile.imwrite(file, np.float32(pixels // 24))),
        "camera.json": b'{"7": {"cam_K": [5,0,3,0,5,2,0,0,1], "width": 8, "height": 6}}',
        "camera.txt": b"K = [[5.5, 0, 3],\n[0, 5, 2],\n[0, 0, 1]]",
        "pose.txt": b"Pose\n1;0;0;2,5\n0;1;0;0\n0;0;1;700\n0;0;0;1\n",
        "results.csv": b'scene_id,im_id,obj_id,score,R,t\n1,2,3,0.5,1 0 0 0 1 0 0 0 1,"[1,2,3]"\n',
        "coco.json": json.dumps(found).encode(),
        "coco.json.gz": gzip.compress(json.dumps(found).encode(), mtime=0),
        "targets.json": b'[{"scene_id": 1, "im_id": 2, "obj_id": 3, "inst_count": 1}]',
        "info.json": json.dumps({"1": model}).encode(),
        "nocs.json": json.dumps([image], default=np.ndarray.tolist).encode(),
        **{f"nocs.{k}.pkl": pickle.dumps(image, k) for k in (0, 2, 5)},
        "category.npz": saved(lambda file: np.savez(file, **category_arrays())),
        "archive.zip": saved(add_to_zip),
        "shard0.tar": saved(add_to_shard)[:4096],
    }


def category_arrays():
    text = np.frombuffer(b'{"categories": [{"name": "cup"}], "recipe": {}}', np.uint8)
    return {"sixdof_category_model": 1, "description": text, "proposer": text, "refiner": text}


SAMPLES = samples()


def mutated(content, random):
    for _ in range(random.integers(1, 4)):
        start = int(random.integers(len(content) + 1))
        stop, new = start + 1, random.bytes(1)
        match random.integers(6), list(re.finditer(rb"[0-9.]+", content)):
            case 0 | 1, [_, *_] as found:
                start, stop = found[random.integers(len(found))].span()
                new = random.choice(WORDS.split())
            case 2, _:
                new = BYTES[random.integers(len(BYTES))]
                stop = start + max(len(new), 1)
            case 3, _:
                stop = int(random.integers(len(content) + 1))
        content = content[:start] + new + content[stop:]
    return content


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, of odd tags.
@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=15)
@given(random=seeds)
def test_a_mutated_file_is_read_or_briefly_refused(tmp_path_factory, name, random):
    path = tmp_path_factory.mktemp("mutated") / name
    path.write_bytes(SAMPLES[name])
    assert read(path) is not None
    for _ in range(8):
        path.write_bytes(mutated(SAMPLES[name], random))
        try:
            read(path)
        except SixdofError as error:
            assert len(str(error)) < 1000
