import csv
import json
import shutil

import numpy as np
import pytest
from support import CAMERA, box, cubes, editing, shift

import sixdof
from sixdof import Estimate, Pose, Scorer
from sixdof.datasets.tabletop import tabletop_frame


def test_the_two_areas_under_the_curve(tmp_path):
    """Errors of 20 mm and 60 mm, and a miss."""
    poses = [shift(x, 0, 900) for x in (-300, 0, 300)]
    estimates = [
        Estimate(0, 0, 1, 1, shift(z=dz) @ pose) for dz, pose in zip((20, 60), poses, strict=False)
    ]
    pooled = Scorer(cubes(tmp_path / "cubes", poses)).classic(estimates).pooled
    assert (pooled["add_auc_posecnn"], pooled["add_auc"]) == pytest.approx((0.6, 0.4))
    assert (pooled["add_recall_0.1d"], pooled["recall_5deg_5cm"]) == pytest.approx((0, 1 / 3))


def test_add_s_is_used_for_symmetric_objects_only(pristine, truth):
    spun = [row._replace(pose=row.pose @ Pose.from_axis_angle((0, 0, 1), 90)) for row in truth]
    scores = Scorer(pristine).classic(spun)
    assert scores.symmetric_ids == [2, 5]
    assert [one["add(-s)_recall_0.1d"] for one in scores.per_object.values()] == [0, 1, 1]
    assert (scores.pooled["add(-s)_recall_0.1d"], scores.pooled["add_recall_0.1d"]) == (0.75, 0)
    assert scores.object_mean["add(-s)_recall_0.1d"] == pytest.approx(2 / 3)
    assert (scores.pooled["recall_5deg_5cm"], scores.pooled["recall_5deg_5cm_symmetric"]) == (
        0,
        0.75,
    )
    assert Scorer(pristine).classic(spun, symmetric=[5]).pooled["add(-s)_recall_0.1d"] == 0.25


def test_bop18_takes_one_estimate_and_missing_depth_for_hidden(tmp_path):
    poses = [shift(-50, 0, 400), shift(50, 0, 400)]
    depth = sixdof.render_depth(box(), poses[0], CAMERA)
    frame = sixdof.AnnotatedFrame(sixdof.Frame(CAMERA, depth), [1, 1], poses)
    sixdof.write_dataset(tmp_path / "cubes", {1: box()}, {0: [frame]})

    def recall(*poses):
        rows = [Estimate(0, 0, 1, -k, pose) for k, pose in enumerate(poses)]
        return Scorer(tmp_path / "cubes").classic(rows).pooled["bop18_vsd_recall"]

    assert (recall(*poses), recall(*poses[::-1])) == (1, 0)
    assert (recall(shift(z=15) @ poses[0]), recall(shift(z=25) @ poses[0])) == (1, 0)


@pytest.mark.parametrize("limits", ["3deg,1cm", "10 mm 3°", "3DEG0.01m"])
def test_limits_of_the_users_own(cli, pristine, truth, tmp_path, limits):
    steps = [(2, 9), (4, 9), (2, 11), (0, 0)] * 4
    rows = [
        row._replace(pose=shift(z=mm) @ row.pose @ Pose.from_axis_angle((1, 0, 0), degrees))
        for row, (degrees, mm) in zip(truth, steps, strict=True)
    ]
    sixdof.write_results(tmp_path / "r.csv", rows)
    scores = cli(
        "eval", tmp_path / "r.csv", "--dataset", pristine, "--recall-at", limits, "--json"
    ).json
    assert scores["classic"]["pooled"]["recall_3deg_1cm"] == 0.5


def test_the_exported_matches_add_up_to_the_scores(cli, pristine, results, tmp_path):
    scores = cli(
        "eval", results, "--dataset", pristine, "--errors", tmp_path / "e.csv", "--json"
    ).json
    with (tmp_path / "e.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name, prefix, cells in (
        ("mssd", "match_mssd", 10),
        ("mspd", "match_mspd", 10),
        ("vsd", "matches_vsd", 100),
    ):
        matches = sum(
            int(value) for row in rows for key, value in row.items() if key.startswith(prefix)
        )
        assert matches / (16 * cells) == pytest.approx(scores[f"bop19_average_recall_{name}"])


@pytest.mark.parametrize(
    ("script", "ending", "extra", "written"),
    [
        (
            "eval_bop19_pose",
            "csv",
            ["--renderer_type=vispy", "--num_worker", "3", "--cleanup_eval"],
            "bop19",
        ),
        ("eval_bop24_pose", "csv", ["--use_gpu", "--device", "cuda:0", "--num_workers=1"], "bop24"),
        (
            "eval_bop22_coco",
            "json",
            ["--ann_type", "bbox", "--bbox_type", "amodal"],
            "bop22_coco_bbox",
        ),
        ("eval", "csv", [], "bop19"),
    ],
)
def test_official_command_lines(
    cli, dataset, results, tmp_path, monkeypatch, script, ending, extra, written
):
    boxes = json.dumps(
        [{"scene_id": 1, "image_id": 0, "category_id": 1, "score": 1, "bbox": [0, 0, 9, 9]}]
    )
    names = [f"{method}_widgets-test_v1.2.{ending}" for method in "ab"]
    for name in names:
        (tmp_path / name).write_text(boxes if ending == "json" else results.read_text())
    for variable, folder in (("BOP_PATH", ""), ("BOP_RESULTS_PATH", ""), ("BOP_EVAL_PATH", "out")):
        monkeypatch.setenv(variable, str(tmp_path / folder))
    flags = ["--result_filenames", ",".join(names), "--targets_filename", "test_targets_bop19.json"]
    assert cli(script, *flags, *extra).status == 0
    found = sorted(
        path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.glob("out/*/*")
    )
    assert found == [f"{method}_widgets-test_v1/scores_{written}.json" for method in "ab"]
    assert "cannot tell" in cli(script, "--result_filenames", f"a_lmo-test.{ending}").error


@pytest.fixture(scope="module")
def industry(tmp_path_factory, models):
    """IndustryShapes' quirks: scene ids that repeat, two depth scales, models in a folder of their
    own without symmetries, no targets files, and onboarding frames without ground truth."""
    root, random = tmp_path_factory.mktemp("IndustryShapes"), np.random.default_rng(5)
    plain = {i: model.mesh for i, model in models.items()}
    for name, depth_scale, offset in (("Classic", 1.0, 0), ("Extended", 0.1, 300)):
        shot, folder = (
            tabletop_frame(models, [1, 2, 5], random),
            root / f"IndustryShapes_{name}_test",
        )
        sixdof.write_dataset(folder, plain, {1: [shot]}, depth_scale=depth_scale)
        poses = [shot.poses[0], shot.poses[1], shift(offset) @ shot.poses[2]]
        sixdof.write_results(
            root / f"{name}.csv", sixdof.Results.from_arrays(1, 0, [1, 2, 5], 1, poses)
        )
        if name == "Classic":
            sixdof.write_coco_results(
                root / "classic-2d.json", sixdof.estimate_dataset(folder, coco=True).coco
            )
        shutil.copytree(
            folder / "models", root / "IndustryShapes_cad_models/models", dirs_exist_ok=True
        )
        (folder / "test_targets_bop19.json").unlink()
        for path in folder.glob("models*"):
            shutil.rmtree(path)
    with editing(folder / "test/000001/scene_gt.json") as truth:
        truth["0"][0]["cam_R_m2c"] = [1.01 * x for x in truth["0"][0]["cam_R_m2c"]]
    ignore = shutil.ignore_patterns("scene_gt*")
    shutil.copytree(folder / "test", root / "IndustryShapes_Onboardings_static", ignore=ignore)
    return root


def test_industryshapes_rows_keep_the_sets_apart(cli, industry):
    files = [industry / name for name in ("Extended.csv", "Classic.csv", "classic-2d.json")]
    command = ["eval", *files, "--dataset", industry, "--task", "industryshapes"]
    rows = cli(*command, "--json").json
    classic, extended = rows["classic"], rows["extended"]
    assert (classic["add_recall_0.1d"], classic["ar"]) == (1, 1)
    assert min(classic["bbox_map"], classic["segm_map"]) > 0.9
    assert (extended["add_recall_0.1d"], extended["ar_mssd"]) == pytest.approx((2 / 3, 2 / 3))
    assert extended["bbox_map"] is None
    assert "does not state its ADD threshold" in cli(*command).out


def test_industryshapes_results_must_name_their_set(cli, industry, tmp_path):
    path = shutil.copy(industry / "Classic.csv", tmp_path / "r.csv")
    assert (
        "'classic' or 'extended'"
        in cli("eval", path, "--dataset", industry, "--task", "industryshapes").error
    )
