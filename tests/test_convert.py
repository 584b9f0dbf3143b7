import json
import shutil
import tarfile

import pytest
from support import contents, editing

import sixdof
from sixdof import convert_dataset


@pytest.fixture(scope="module")
def root(pristine, tmp_path_factory):
    root = shutil.copytree(pristine, tmp_path_factory.mktemp("source") / "widgets")
    with editing(root / "test/000007/scene_gt.json") as truth:
        truth["1"][0]["remark"] = "dented"
    sixdof.annotate_dataset(root, overwrite="all")
    return root


def parsed(folder, without=()):
    files = contents(folder).items()
    return {
        name: json.loads(data) if name.endswith(".json") else data
        for name, data in files
        if not name.endswith(without)
    }


def test_a_round_trip_through_all_forms_loses_nothing(cli, root, tmp_path, monkeypatch):
    monkeypatch.setattr("sixdof.formats.record_writers._IMAGES_PER_SHARD", 3)
    flat, shards, back = (tmp_path / name for name in ("flat", "shards", "back"))
    notes = cli("dataset", "convert", root, flat, "--to", "imagewise", "--json").json["notes"]
    assert notes == ["test: left out scene_gt_coco.json."]
    assert {path.name.partition(".")[2] for path in flat.glob("test/000007_000001.*")} == {
        *(
            "rgb.png",
            "depth.png",
            "camera.json",
            "gt.json",
            "gt_info.json",
            "mask.json",
            "mask_visib.json",
        )
    }
    convert_dataset(flat, shards, "webdataset")
    assert list(json.loads((shards / "test/key_to_shard.json").read_text()).values()) == [
        0,
        0,
        0,
        1,
    ]
    assert convert_dataset(shards, back).images == {"test": 4}
    assert parsed(back) == parsed(root, "coco.json")
    convert_dataset(shards / "test", tmp_path / "alone", "imagewise")
    assert contents(tmp_path / "alone/test") == contents(flat / "test")


@pytest.mark.parametrize("form", ["scenewise", "webdataset"])
def test_a_subset_is_a_sound_data_set(cli, root, tmp_path, form):
    convert_dataset(root, tmp_path / "whole", form)
    out = tmp_path / "subset"
    cli(
        "dataset",
        "convert",
        tmp_path / "whole",
        out,
        "--scenes",
        "2-7",
        "--every",
        2,
        "--objects",
        "2,5",
    )
    scene = sixdof.Dataset(out).scene(7)
    assert (sixdof.Dataset(out).scene_ids, scene.im_ids) == ([7], [0])
    assert scene.annotations(0).obj_ids.tolist() == [2, 2, 5]
    assert (
        contents(scene.path / "mask")["000000_000002.png"]
        == contents(root / "test/000007/mask")["000000_000003.png"]
    )
    assert sixdof.check_dataset(out).findings == []
    assert sixdof.score(sixdof.truth_as_results(root), out).ar == 1
    assert len(sixdof.truth_as_detections(out)) == 3


def test_refusals_leave_nothing(cli, root, tmp_path):
    out = tmp_path / "out"
    assert "no image is left" in cli("dataset", "convert", root, out, "--scenes", 3).error
    assert "inside the source" in cli("dataset", "convert", root, root / "copy").error
    assert "exists already" in cli("dataset", "convert", root, root.parent).error
    assert "like 1,4-7" in cli("dataset", "convert", root, out, "--scenes", "all").error
    convert_dataset(root, tmp_path / "shards", "webdataset")
    shard = tmp_path / "shards/test/shard-000000.tar"
    with tarfile.open(shard) as archive:
        between_files = archive.getmembers()[-3].offset
    whole = shard.read_bytes()
    flipped = whole[:between_files] + b"?" + whole[between_files + 1 :]
    for content in (whole[:300_000], whole[:between_files], flipped):
        shard.write_bytes(content)
        assert "cut short" in cli("dataset", "convert", tmp_path / "shards", out).error
    assert [path.name for path in tmp_path.iterdir()] == ["shards"]


def test_a_shards_names_and_links_lead_nowhere(root, tmp_path):
    convert_dataset(root, tmp_path / "shards", "webdataset")
    with tarfile.open(tmp_path / "shards/test/shard-000000.tar", "a") as shard:
        link = tarfile.TarInfo("000007_000001.secret.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(root / "models/obj_000001.ply")
        shard.addfile(link)
        shard.addfile(tarfile.TarInfo("../../escaped.txt"))
    done = convert_dataset(tmp_path / "shards", tmp_path / "deep/out")
    assert done.notes == ["test: left out escaped.txt."]
    assert not [*tmp_path.rglob("escaped*"), *tmp_path.rglob("secret*")]


def test_stray_archives_hide_nothing_and_empty_choices_are_named(cli, root, tmp_path):
    source = shutil.copytree(root, tmp_path / "source")
    for name in ("models/cad1.tar", "test/old1.tar"):
        (source / name).write_bytes(b"x")
    shutil.copy(source / "test_targets_bop19.json", source / "test_targets_bop18.json")
    done = convert_dataset(source, tmp_path / "out", scenes=[1, 7, 9])
    assert done.notes == ["test: left out old1.tar.", "test has no scene 9."]
    assert set(contents(source)) - set(contents(tmp_path / "out")) == {"test/old1.tar"}
    assert (
        "none of the chosen"
        in cli("dataset", "convert", root, tmp_path / "b", "--objects", 99).error
    )
