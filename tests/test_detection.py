import json
import shutil

import pytest
from support import cubes, editing, shift

import sixdof
from sixdof import DetectionScorer, Estimate, SixdofError
from sixdof.evaluate import comparison

LEFT, RIGHT, NOWHERE = shift(-60, 0, 400), shift(60, 0, 400), shift(0, 90, 400)


def rows(*poses):
    """Estimates by falling score."""
    return [Estimate(0, 0, 1, -k, pose) for k, pose in enumerate(poses)]


def test_a_barely_visible_instance_is_neither_wanted_nor_wrong(tmp_path):
    scorer = DetectionScorer(cubes(tmp_path / "cubes", [LEFT, RIGHT], [0.05, 1]))
    assert scorer.score(rows(RIGHT)).ap == scorer.score(rows(LEFT, RIGHT)).ap == 1
    assert scorer.score(rows(LEFT, LEFT, RIGHT)).ap == 0.5


def test_precision_is_sampled_at_101_recalls_and_millimetres_are_absolute(tmp_path):
    scorer = DetectionScorer(cubes(tmp_path / "cubes", [LEFT, RIGHT], [1, 1]))
    assert scorer.score(rows(LEFT, NOWHERE, RIGHT)).ap == pytest.approx((51 + 50 * 2 / 3) / 101)
    scores = scorer.score(rows(shift(z=9) @ LEFT, shift(z=9) @ RIGHT))
    assert (scores.ap_mssd_mm, scores.ap_mssd) == pytest.approx((0.6, 0.8))


@pytest.mark.parametrize(("name", "limit"), [("cubes", 100), ("xyzibd", 200)])
def test_dropped_estimates_are_counted(tmp_path, name, limit):
    scorer = DetectionScorer(cubes(tmp_path / name, [LEFT], [1]))
    others = [Estimate(0, 0, 7, 5, LEFT), Estimate(0, 3, 1, 5, LEFT), Estimate(4, 0, 1, 5, LEFT)]
    scores = scorer.score(others + rows(*[NOWHERE] * (limit - 1), LEFT))
    assert scores.ap == 0
    assert vars(scores.estimates) == {
        "given": limit + 3,
        "scored": limit - 1,
        "beyond_limit": 1,
        "other_image": 2,
        "absent_object": 1,
    }


def test_an_object_without_targets_is_left_out_of_the_mean(dataset, truth):
    for path in dataset.glob("test/*/scene_gt_info.json"):
        with editing(path) as images:
            for instances in images.values():
                instances[3]["visib_fract"] = 0.05
    scores = DetectionScorer(dataset).score([row for row in truth if row.obj_id != 5])
    assert (scores.ap, list(scores.per_object)) == (1, [1, 2])


def test_ties_follow_the_order_of_the_targets_file(dataset, truth):
    tied = [row._replace(score=1) for row in truth if row.obj_id == 1 and row.im_id == 0]
    tied[0] = tied[0]._replace(pose=NOWHERE)
    for scenes, expected in (([1, 7], 0.5), ([7, 1], 1)):
        targets = [{"scene_id": scene_id, "im_id": 0} for scene_id in scenes]
        (dataset / "test_targets_bop24.json").write_text(json.dumps(targets))
        assert DetectionScorer(dataset).score(tied).per_object[1].ap == pytest.approx(
            expected * 51 / 101
        )


def add_sensor(dataset, sensor):
    for scene in dataset.glob("test/*"):
        for name in ("depth", "rgb", "scene_camera.json", "scene_gt.json", "scene_gt_info.json"):
            (scene / name).rename(
                scene / (scene / name).with_stem(f"{(scene / name).stem}_{sensor}").name
            )
        shutil.copy(scene / f"scene_camera_{sensor}.json", scene / "scene_camera_cam1.json")


def test_the_benchmarks_sensor_is_the_default_among_several(dataset, pristine, rough):
    add_sensor(dataset, "photoneo")
    assert DetectionScorer(dataset).score(rough) == DetectionScorer(pristine).score(rough)
    assert sixdof.score(rough, dataset) == sixdof.score(rough, pristine)
    with pytest.raises(SixdofError, match="no scene_gt"):
        DetectionScorer(sixdof.Dataset(dataset, sensor="cam1"))


def test_unknown_sensors_are_asked_for(cli, dataset, results):
    add_sensor(dataset, "left")
    command = ["eval", results, "--dataset", dataset, "--task", "detection", "--json"]
    assert "--sensor; there is cam1, left" in cli(*command).error
    assert cli(*command, "--sensor", "LEFT").json["bop24_mAP"] > 0


def test_a_fisheye_camera_is_refused_by_name(dataset):
    with editing(dataset / "test/000001/scene_camera.json") as cameras:
        cameras["0"] = {"cam_model": {"projection_model_type": "CameraModelType.FISHEYE624"}}
    with pytest.raises(SixdofError, match="FISHEYE624 is not supported"):
        DetectionScorer(dataset)


@pytest.mark.parametrize("kind", [sixdof.Scorer, DetectionScorer])
def test_scoring_an_image_at_a_time_changes_nothing(pristine, rough, monkeypatch, kind):
    results = rough[:4] + rough[8:] + rough[9:11]  # One image has no estimate.
    whole, matches = kind(pristine).examine(results)
    monkeypatch.setattr(comparison, "_PAIRS_PER_THREAD", 0)
    monkeypatch.setattr(comparison, "_FEWEST_IMAGES_PER_THREAD", 1)
    scorer = kind(pristine, threads=1)
    in_parts, own = scorer.examine(results)
    assert len(list(own.compared.parts())) == 4
    assert in_parts == whole == scorer.score(results)
    assert all((own.taken[name] == taken).all() for name, taken in matches.taken.items())
