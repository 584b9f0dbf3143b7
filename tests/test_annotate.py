import json
import re
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from support import box, contents, cubes, editing, seeds, shift

import sixdof
from sixdof import SixdofWarning, annotate_dataset
from sixdof.formats.images import read_mask, write_depth
from sixdof.formats.masks import Mask
from sixdof.formats.rle import encode_runs

SCENE = "test/000001"


@pytest.fixture
def bare(dataset):
    """Only meshes, images, cameras and poses."""
    shutil.rmtree(dataset / "models_eval")
    for pattern in ("*targets*", "models/*.json", "test/*/scene_gt_info.json"):
        for path in dataset.glob(pattern):
            path.unlink()
    return dataset


def read(path):
    return json.loads(path.read_text())


def test_a_bare_data_set_becomes_complete_and_scoreable(cli, bare, pristine, tmp_path):
    done = cli("dataset", "annotate", bare, "--json").json
    assert done["masks"] == 2 * 2 * 4 * 2
    info = read(bare / "models_eval/models_info.json")
    assert [len(info[i].get("symmetries_discrete", [])) for i in "125"] == [0, 0, 7]
    assert len(info["2"]["symmetries_continuous"]) == 1
    assert read(bare / "test_targets_bop19.json") == read(pristine / "test_targets_bop19.json")
    assert cli("dataset", "check", bare, "--json").json["findings"] == []

    for name, task, key in [
        ("gt.csv", "localization", "bop19_average_recall"),
        ("gt.json", "segm", "AP"),
    ]:
        cli("dataset", "convert", bare, tmp_path / name)
        scores = cli("eval", tmp_path / name, "--dataset", bare, "--task", task, "--json").json
        assert (scores[key], scores["notes"]) == (pytest.approx(1), [])

    entry, coco = (
        read(bare / SCENE / "scene_gt_info.json")["1"][2],
        read(bare / SCENE / "scene_gt_coco.json"),
    )
    visible = read_mask(bare / SCENE / "mask_visib/000001_000002.png")
    rows, cols = np.nonzero(visible)
    assert entry["px_count_visib"] == len(rows) == coco["annotations"][6]["area"]
    assert entry["bbox_visib"] == [cols.min(), rows.min(), np.ptp(cols), np.ptp(rows)]
    assert coco["annotations"][6]["segmentation"]["counts"] == encode_runs(visible)


def test_nothing_is_overwritten_unasked_and_threads_do_not_matter(bare, tmp_path):
    twin = shutil.copytree(bare, tmp_path / "other/widgets")
    annotate_dataset(bare, threads=1)
    annotate_dataset(twin, threads=3)
    complete = contents(bare)
    assert contents(twin) == complete

    own = bare / SCENE / "mask_visib/000000_000000.png"
    sixdof.write_image(own, np.eye(480, 640, dtype=np.uint8) * 255)
    with editing(bare / "models/models_info.json") as info:
        info["5"] |= {"symmetries_discrete": info["5"]["symmetries_discrete"][3:4], "maker": "us"}
    edited = contents(bare)
    (bare / SCENE / "mask/000001_000003.png").unlink()
    assert annotate_dataset(bare).masks == 1
    assert contents(bare) == edited

    annotate_dataset(bare, overwrite=["coco", "models"])
    assert read(bare / SCENE / "scene_gt_coco.json")["annotations"][0]["area"] == 480
    assert read(bare / "models/models_info.json")["5"] == info["5"]
    annotate_dataset(bare, overwrite="all")
    assert read(bare / "models/models_info.json")["5"]["maker"] == "us"
    assert {k for k, v in contents(bare).items() if v != complete[k]} <= {
        "models/models_info.json",
        "models_eval/models_info.json",
    }


def test_a_failure_leaves_no_part_of_a_file_and_a_second_run_completes(cli, bare):
    depth = bare / "test/000007/depth/000001.png"
    whole = depth.read_bytes()
    depth.write_bytes(whole[:5000])
    assert str(depth) in cli("dataset", "annotate", bare).error
    assert not [*bare.rglob(".*"), *bare.glob("*targets*"), *bare.glob("test/000007/*info*")]
    depth.write_bytes(whole)
    annotate_dataset(bare)
    assert sixdof.check_dataset(bare).findings == []


def test_without_depth_instances_hide_each_other(tmp_path):
    root = cubes(tmp_path / "cubes", [shift(0, 0, 300), shift(29, 0, 500), shift(900, 0, 400)])
    shutil.rmtree(root / "test/000000/depth")
    assert "no depth" in annotate_dataset(root, image_size=(160, 120)).notes[0]
    front, behind, outside = read(root / "test/000000/scene_gt_info.json")["0"]
    assert front["visib_fract"] == 1
    assert 0.3 < behind["visib_fract"] < 0.5
    assert (outside["bbox_obj"], outside["visib_fract"]) == ([-1] * 4, 0)


def test_biased_depth_is_named_and_another_delta_mends_the_masks(bare):
    for path in bare.glob("test/*/depth/*"):
        write_depth(path, (sixdof.read_depth(path, 0.1) - 20).clip(0), 0.1)
    with pytest.warns(SixdofWarning) as caught:
        annotate_dataset(bare, overwrite="all")
    assert re.search("20 mm .* nearer .* --delta is over 25", str(caught[0].message))
    assert read(bare / SCENE / "scene_gt_info.json")["0"][0]["visib_fract"] < 0.2
    annotate_dataset(bare, overwrite="all", delta_mm=40)
    assert read(bare / SCENE / "scene_gt_info.json")["0"][0]["visib_fract"] > 0.9


def test_wrong_units_stop_it_before_anything_is_written(cli, bare):
    mesh = sixdof.read_mesh(bare / "models/obj_000002.ply")
    sixdof.write_mesh(bare / "models/obj_000002.ply", sixdof.Mesh(mesh.vertices / 1000, mesh.faces))
    before = contents(bare)
    assert "metres" in cli("dataset", "annotate", bare).error
    assert contents(bare) == before


def test_a_sensors_files_get_its_suffix(bare):
    for path in list(bare.glob("test/*/*")):
        path.rename(path.with_stem(f"{path.stem}_xyz"))
    annotate_dataset(bare)
    names = {path.name for path in (bare / SCENE).iterdir()}
    assert {
        "mask_xyz",
        "mask_visib_xyz",
        "scene_gt_info_xyz.json",
        "scene_gt_coco_xyz.json",
    } < names
    assert "mask" not in names


def test_a_crowded_image(tmp_path):
    camera = sixdof.Camera.from_intrinsics(1500, 1500, 512, 512, 1024, 1024)
    poses = [shift(50 * (k % 20) - 475, 60 * (k // 20) - 420, 1600) for k in range(300)]
    frame = sixdof.Frame(camera, np.zeros((1024, 1024), np.float32))
    sixdof.write_dataset(
        tmp_path / "crowd", {1: box()}, {1: [sixdof.AnnotatedFrame(frame, [1] * 300, poses)]}
    )
    tracemalloc.start()
    try:
        assert annotate_dataset(tmp_path / "crowd").masks == 600
        assert tracemalloc.get_traced_memory()[1] < 150e6  # The masks, if all held, take 630 MB.
    finally:
        tracemalloc.stop()
    assert read(tmp_path / "crowd/test_targets_bop19.json")[0]["inst_count"] == 300


@given(random=seeds)
def test_a_small_masks_runs_are_those_of_its_whole_image(random):
    top, left, height, width = random.integers(0, 4, 4).tolist()
    shape = top + height + int(random.integers(2)), left + width + int(random.integers(2))
    mask = Mask(random.random((height, width)) < 0.7, top, left, shape)
    assert not min(shape) or mask.runs() == encode_runs(mask.whole())


def test_it_agrees_with_the_official_scripts(data, tmp_path):
    root = tmp_path / "lmo"
    shutil.copytree(data / "replay/lmo", root, ignore=shutil.ignore_patterns("scene_gt_*", "rgb"))
    annotate_dataset(root)
    ours, official = (
        read(root / "test/000002/scene_gt_info.json"),
        read(data / "expected/lmo_scene_gt_info.json"),
    )
    pairs = [pair for im_id in official for pair in zip(ours[im_id], official[im_id], strict=True)]
    assert max(abs(a["px_count_all"] / b["px_count_all"] - 1) for a, b in pairs) < 0.002
    assert max(abs(a["visib_fract"] - b["visib_fract"]) for a, b in pairs) < 0.01
    assert np.mean([a["bbox_obj"] == b["bbox_obj"] for a, b in pairs]) > 0.99
    a, b = (
        read(one / "test/000002/scene_gt_coco.json")["annotations"]
        for one in (root, data / "replay/lmo")
    )
    assert (
        np.mean(
            [x["bbox"] == y["bbox"] and x.keys() == y.keys() for x, y in zip(a, b, strict=True)]
        )
        > 0.99
    )


def test_a_users_targets_are_kept_and_completed(bare):
    (bare / "test_targets_bop24.json").write_text('[{"scene_id": 1, "im_id": 1}]')
    assert "scene 7 has no targets" in annotate_dataset(bare).notes[0]
    assert {(row["scene_id"], row["im_id"]) for row in read(bare / "test_targets_bop19.json")} == {
        (1, 1)
    }
