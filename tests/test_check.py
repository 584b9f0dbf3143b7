import shutil

import numpy as np
import pytest
from support import editing

import sixdof
from sixdof import check_dataset

SCENE = "test/000007"


@pytest.fixture(scope="module")
def annotated(pristine, tmp_path_factory):
    root = shutil.copytree(pristine, tmp_path_factory.mktemp("annotated") / "widgets")
    sixdof.annotate_dataset(root)
    return root


@pytest.fixture
def root(annotated, tmp_path):
    return shutil.copytree(annotated, tmp_path / "widgets")


def edit(name, change, scenes=(SCENE,)):
    def damage(root):
        for scene in scenes:
            with editing(root / scene / name) as content:
                change(content)

    return damage


def in_first(key, change):
    return edit(
        "scene_gt.json",
        lambda gt: gt["1"][0].update({key: change(np.array(gt["1"][0][key])).tolist()}),
    )


def in_all(name, key, factor):
    def change(content):
        for entries in content.values():
            for entry in entries if isinstance(entries, list) else [entries]:
                entry[key] = (np.array(entry[key]) * factor).tolist()

    return edit(name, change, ("test/000001", SCENE))


def in_info(change, folder="models"):
    return edit("models_info.json", change, (folder,))


FAULTS = {
    "mirrored": (
        in_first("cam_R_m2c", np.negative),
        "error",
        "image 1 instance 0: cam_R_m2c is mirrored",
    ),
    "scaled": (in_first("cam_R_m2c", lambda R: 0.9 * R), "error", "scaled or sheared"),
    "floating": (
        in_first("cam_t_m2c", lambda t: 0.9 * t),
        "warning",
        "image 1 instance 0: the camera sees through",
    ),
    "behind": (in_first("cam_t_m2c", np.negative), "error", "behind the camera"),
    "metres": (in_all("scene_gt.json", "cam_t_m2c", 1e-3), "error", "multiply them by 1000"),
    "depth_scale": (in_all("scene_camera.json", "depth_scale", 10), "error", "multiply it by 0.1"),
    "calibration": (in_all("scene_camera.json", "depth_scale", 1.04), "warning", "(4.0%) farther"),
    "called hidden": (
        edit("scene_gt_info.json", lambda info: info["0"][1].update(visib_fract=0)),
        "error",
        "image 0 instance 1: visib_fract is 0",
    ),
    "empty mask": (
        lambda root: sixdof.write_image(
            root / SCENE / "mask_visib/000000_000001.png", np.zeros((480, 640), np.uint8)
        ),
        "error",
        "000000_000001.png: the mask is empty",
    ),
    "reordered": (
        edit("scene_gt.json", lambda gt: gt["1"].reverse()),
        "error",
        "000001_000000.png: the mask is not where",
    ),
    "new scene": (
        lambda root: shutil.copytree(root / SCENE, root / "test/000009"),
        "warning",
        "scene 9 has no targets",
    ),
    "no mask": (
        lambda root: (root / SCENE / "mask/000001_000000.png").unlink(),
        "error",
        "missing",
    ),
    "no depth": (
        lambda root: (root / SCENE / "depth/000001.png").unlink(),
        "error",
        "depth image is missing",
    ),
    "bad picture": (
        lambda root: (root / SCENE / "rgb/000001.png").write_text("?"),
        "error",
        "damaged",
    ),
    "no camera": (edit("scene_camera.json", lambda cameras: cameras.pop("1")), "error", "no entry"),
    "no mesh": (
        lambda root: (root / "models/obj_000002.ply").unlink(),
        "error",
        "object 2 is missing",
    ),
    "diameter": (
        in_info(lambda info: info["1"].update(diameter=110)),
        "warning",
        "the diameter is 110",
    ),
    "false symmetry": (
        in_info(
            lambda info: info["1"].update(symmetries_discrete=[np.diag([-1, -1, 1, 1]).tolist()]),
            "models_eval",
        ),
        "error",
        "symmetries_discrete[0] moves the surface",
    ),
    "lacking symmetry": (
        in_info(lambda info: info["5"].pop("symmetries_discrete")),
        "warning",
        "7 symmetries",
    ),
    "too many targets": (
        edit("test_targets_bop19.json", lambda rows: rows[0].update(inst_count=3), (".",)),
        "error",
        "2 more of object 1",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found_with_its_place(root, fault):
    damage, severity, message = FAULTS[fault]
    damage(root)
    done = check_dataset(root)
    assert [f for f in done.findings if f.severity == severity and message in f.message], (
        done.findings
    )
    assert all(f.message.startswith(str(root)) for f in done.findings)
    assert done.ok == (severity == "warning")
    assert len(done.findings) < 10


def test_the_command_gives_statistics_and_an_exit_status(cli, root, scenes):
    found = cli("dataset", "check", root, "--json").json
    statistics = found["statistics"]["test"]
    assert (found["findings"], statistics["images"], sum(statistics["visibility_histogram"])) == (
        [],
        4,
        16,
    )
    mesh = sixdof.Dataset(root).models().load([1])[1].mesh
    distances = [
        np.linalg.norm(f.poses[0].apply(mesh.center)) for own in scenes.values() for f in own
    ]
    assert statistics["per_object"]["1"]["distance_mm"][::2] == pytest.approx(
        [min(distances), max(distances)]
    )
    FAULTS["mirrored"][0](root)
    outcome = cli("dataset", "check", root)
    assert (outcome.status, "is mirrored" in outcome.out) == (1, True)


@pytest.mark.parametrize("name", ["lm", "lmo", "icbin"])
def test_real_data_sets_raise_no_false_alarm(data, name):
    found = [finding[:2] for finding in check_dataset(data / "real" / name).findings]
    assert found == [("warning", "symmetries")] * (name == "icbin")  # Its cup is 15.6 mm off round.
