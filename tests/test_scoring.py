import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image
from support import CAMERA, cubes, editing, shift

import sixdof
from sixdof import Estimate, Pose, Scorer, SixdofError, SixdofWarning, score
from sixdof.formats.images import write_depth
from sixdof.geometry.solids import revolve


def recalls(scores):
    return scores.ar_vsd, scores.ar_mssd, scores.ar_mspd


@pytest.fixture(scope="module")
def clean(pristine, rough):
    scores = score(rough, pristine)
    assert all(0.2 < recall < 0.95 for recall in recalls(scores))
    return scores


def test_ground_truth_scores_one(pristine, truth):
    scores = score(truth, pristine)
    assert (scores.ar, scores.targets, scores.time_per_image, scores.notes) == (1, 16, 0.5, [])


def test_scores_known_in_closed_form(tmp_path):
    """A 40 mm face at 200 mm covers 40x42 pixels; 10 mm sideways is 10 of them."""
    root = cubes(tmp_path / "cubes", [shift(z=220)])
    scorer, estimate = Scorer(root), [Estimate(0, 0, 1, 1, shift(x=10, z=220))]
    errors = scorer.errors(estimate)
    assert (errors["mssd_mm"][0], errors["mspd_px"][0]) == pytest.approx((10, 10))
    assert (errors["vsd_0.05"][0], errors["vsd_0.50"][0]) == pytest.approx((0.4, 0.4), abs=2e-4)
    # 10 mm is 0.144 d, and 10 px are 40 px at a width of 640. An error at a threshold fails it.
    assert recalls(scorer.score(estimate)) == pytest.approx((0.2, 0.8, 0.2))


def test_breakdowns_agree_with_the_total(clean):
    for parts in (clean.per_object, clean.per_scene):
        assert sum(p.ar * p.targets for p in parts.values()) / 16 == pytest.approx(clean.ar)
    assert {i: part.targets for i, part in clean.per_object.items()} == {1: 4, 2: 8, 5: 4}
    assert np.shape(clean.per_threshold["vsd"]) == (10, 10)
    assert [np.mean(clean.per_threshold[k]) for k in ("vsd", "mssd", "mspd")] == pytest.approx(
        recalls(clean)
    )


def test_threads_files_and_repeats_give_the_same_scores(pristine, results, rough, truth, clean):
    for threads in (1, 7):
        scorer = Scorer(pristine, threads=threads)
        assert scorer.score(results) == scorer.score(rough) == clean
        assert scorer.score(truth).ar == 1


def test_a_scorer_keeps_depth_images_within_its_budget(dataset, rough, clean):
    scorers = [Scorer(dataset), Scorer(dataset, depth_cache_mb=2)]  # Room for all 4, and for 3.
    assert [scorer.score(rough) for scorer in scorers] == [clean, clean]
    for path in dataset.glob("test/*/depth/*"):
        path.unlink()
    assert scorers[0].score(rough) == clean
    with pytest.raises(SixdofError, match=r"000007.depth.000001\.png"):
        scorers[1].score(rough)


def test_only_the_best_scored_estimates_and_most_visible_instances_count(tmp_path):
    left, right = shift(-50, 0, 400), shift(50, 0, 400)
    scorer = Scorer(cubes(tmp_path / "cubes", [left, right], [0.05, 0.8]))

    def recall(*rows):
        return scorer.score([Estimate(0, 0, 1, *row) for row in rows]).ar

    assert recall((0.1, left), (0.9, right)) == 1
    assert recall((0.9, left), (0.1, right)) == 0  # The hidden one wastes the only slot.
    assert (recall((0.5, right), (0.5, left)), recall((0.5, left), (0.5, right))) == (1, 0)


def test_estimates_are_accounted_for(pristine, truth):
    extra = [
        truth[0]._replace(score=0),
        truth[0]._replace(obj_id=9),
        truth[0]._replace(im_id=9, time=3),
    ]
    scores = score([*truth, *extra], pristine)
    assert vars(scores.estimates) == {
        "given": 19,
        "scored": 16,
        "beyond_count": 1,
        "not_a_target": 2,
    }
    assert scores.time_per_image == 1
    assert score([*truth, truth[0]._replace(time=-1)], pristine).time_per_image == -1
    with pytest.raises(SixdofError, match=r"row 16: time is 3, but 0\.5"):
        score([*truth, truth[0]._replace(time=3)], pristine)


def test_no_estimates_score_zero_with_a_warning(pristine):
    with pytest.warns(SixdofWarning, match="none of the 0 estimates"):
        assert score([], pristine).ar == 0


@pytest.mark.parametrize(
    ("removed", "notes"),
    [
        (
            ["test_targets_bop19.json"],
            ["No targets file: the targets are the 16 instances in 4 images"],
        ),
        (
            ["test_targets_bop19.json", "test/*/scene_gt_info.json"],
            ["No scene_gt_info", "No targets"],
        ),
        (["models_eval"], ["Used the meshes in models, in place of models_eval"]),
        (["models_eval/models_info.json"], ["No models_eval/models_info.json"]),
        (["models", "test/*/rgb"], []),
    ],
)
def test_missing_files_are_derived_and_said(dataset, rough, clean, removed, notes):
    for path in [path for pattern in removed for path in dataset.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    scores = score(rough, dataset)
    assert recalls(scores) == recalls(clean)
    assert all(note.startswith(start) for note, start in zip(scores.notes, notes, strict=True))


def test_derived_targets_leave_out_hidden_instances(tmp_path):
    root = cubes(tmp_path / "cubes", [shift(z=600), shift(z=300)])
    shutil.rmtree(root / "test/000000/depth")
    scores = Scorer(root, image_size=(160, 120)).score([Estimate(0, 0, 1, 1, shift(z=300))])
    assert (scores.targets, scores.ar_mssd) == (1, 1)


def test_without_model_info_diameters_are_measured(dataset, truth):
    for path in dataset.glob("models*/models_info.json"):
        path.unlink()
    scores = score(truth, dataset)
    assert scores.ar == 1
    assert "no object counts as symmetric" in scores.notes[0]


def test_without_depth_there_is_no_ar(dataset, rough, clean):
    for folder in dataset.glob("test/*/depth"):
        shutil.rmtree(folder)
    scores = score(rough, dataset)
    assert (scores.ar, *recalls(scores)) == (None, None, clean.ar_mssd, clean.ar_mspd)
    assert "no AR" in scores.notes[0]
    for folder in dataset.glob("test/*/rgb"):
        shutil.rmtree(folder)
    with pytest.raises(SixdofError, match="--image-size"):
        score(rough, dataset)


def test_layout_comes_from_the_files(dataset, rough, clean):
    for path in dataset.glob("models_eval/*.ply"):
        trimesh.load(path, process=False).export(path.with_name(f"OBJ_{int(path.stem[4:])}.obj"))
        path.unlink()
    for path in dataset.glob("test/*/depth/*.png"):
        Image.open(path).save(path.with_name(f"{int(path.stem)}.TIF"))
        path.unlink()
    for path in dataset.glob("test/*/scene_gt.json"):
        entries = {key.zfill(6): value for key, value in json.loads(path.read_text()).items()}
        path.write_text(json.dumps(entries), "utf-8-sig")
    (dataset / "test/000007").rename(dataset / "test/7")
    (dataset / "test").rename(dataset / "Test_kinect")
    (dataset / "test_targets_bop19.json").rename(dataset / "TEST_targets_bop19.json")
    assert recalls(score(rough, dataset)) == recalls(clean)


def test_splits_are_chosen_or_asked_for(dataset):
    shutil.copytree(dataset / "test", dataset / "val")
    assert sixdof.Dataset(dataset).split == "test"
    assert sixdof.Dataset(dataset, "val").targets_path() is None
    shutil.copytree(dataset / "test", dataset / "test_b")
    (dataset / "test").rename(dataset / "test_a")
    with pytest.raises(SixdofError, match="one of test_a, test_b with --split"):
        sixdof.Dataset(dataset)


def test_itodd_has_its_own_delta(dataset, rough, clean):
    scores = score(rough, dataset.rename(dataset.with_name("bop_itodd")))
    assert (scores.vsd_delta_mm, clean.vsd_delta_mm) == (5, 15)
    assert scores.ar_vsd != clean.ar_vsd


@pytest.mark.parametrize(
    ("factor", "message"), [(1e-3, "metres; multiply t by 1000"), (0.1, "centimetres")]
)
def test_results_in_another_unit_stop_the_run(pristine, rough, factor, message):
    with pytest.raises(SixdofError, match=message):
        score([row._replace(pose=Pose(row.pose.R, row.pose.t * factor)) for row in rough], pristine)


@pytest.mark.parametrize("with_info", [True, False])
def test_meshes_in_metres_stop_the_run(dataset, models, truth, with_info):
    mesh = models[1].mesh
    sixdof.write_mesh(
        dataset / "models_eval/obj_000001.ply", sixdof.Mesh(mesh.vertices / 1000, mesh.faces)
    )
    if not with_info:
        with editing(dataset / "models_eval/models_info.json") as info:
            info["1"]["diameter"] /= 1000
    with pytest.raises(SixdofError, match=r"object 1.*(1000.*metres|metres.*1000)"):
        score(truth, dataset)


def test_a_wrong_depth_scale_stops_the_run(dataset, truth):
    with editing(dataset / "test/000007/scene_camera.json") as cameras:
        for camera in cameras.values():
            camera["depth_scale"] /= 1000
    with pytest.raises(SixdofError, match=r"000007.*depth_scale.*multiply it by 1000"):
        score(truth, dataset)


def test_a_ring_before_a_far_wall_is_no_wrong_depth_scale(tmp_path):
    ring, pose = revolve([(40, 0), (50, 0), (50, 10), (40, 10)]), shift(z=350)
    depth = sixdof.render_depth(ring, pose, CAMERA)
    frame = sixdof.Frame(CAMERA, np.where(depth > 0, depth, 2000))
    sixdof.write_dataset(
        tmp_path / "rings", {1: ring}, {0: [sixdof.AnnotatedFrame(frame, [1], [pose])]}
    )
    assert score([Estimate(0, 0, 1, 1, pose)], tmp_path / "rings").ar == 1


def test_other_meshes_keep_the_data_sets_symmetries(dataset, tmp_path):
    shutil.copytree(dataset / "models", tmp_path / "own", ignore=shutil.ignore_patterns("*.json"))
    models = sixdof.Dataset(dataset, models=tmp_path / "own").models().load()
    assert len(models[2].symmetries.poses) == 315


def test_matrices_that_are_no_rotations_are_scored_as_given(pristine, truth, models):
    rows = [
        row._replace(pose=Pose(row.pose.R * k, row.pose.t))
        for row, k in zip(truth, (0.9, -1), strict=False)
    ]
    with pytest.warns(SixdofWarning, match=r"row 0: .* 2 of 16 estimates \(1 mirrored, 1 scaled"):
        assert score(rows + truth[2:], pristine).ar < 1
    farthest = np.linalg.norm(models[1].mesh.vertices, axis=1).max()
    assert Scorer(pristine).errors(rows)["mssd_mm"][0] == pytest.approx(0.1 * farthest)


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def short_rotation(path):
    with editing(path) as entries:
        entries["1"][0]["cam_R_m2c"].pop()


def drop_entry(path):
    with editing(path) as entries:
        del entries["1"]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("test/000007/depth/000001.png", cut, "damaged"),
        ("test/000007/depth/000001.png", flip_a_byte, "damaged"),
        ("test/000007/depth/000001.png", lambda path: path.unlink(), "missing"),
        (
            "test/000007/depth/000001.png",
            lambda path: Image.new("L", (640, 480)).save(path),
            "16-bit",
        ),
        (
            "test/000007/depth/000001.png",
            lambda path: write_depth(path, np.ones((240, 320))),
            "320x240",
        ),
        (
            "test/000007/depth/000000.png",
            lambda path: write_depth(path, np.ones((240, 320))),
            "320x240",
        ),
        ("test/000007", shutil.rmtree, "missing"),
        ("test/000007", lambda path: shutil.rmtree(path / "depth"), "no depth images"),
        ("test/000007", lambda path: (path / "scene_gt.json").unlink(), "no scene_gt.json"),
        ("test/000007/scene_gt.json", short_rotation, "image 1: cam_R_m2c has 8 numbers"),
        ("test/000007/scene_gt.json", cut, "truncated"),
        ("test/000007/scene_camera.json", drop_entry, "image 1: no entry"),
        ("models_eval/obj_000002.ply", lambda path: path.unlink(), "missing"),
        ("models_eval/obj_000002.ply", cut, "cut short"),
        ("models_eval/models_info.json", drop_entry, "object 1: no entry"),
    ],
)
def test_damage_stops_the_run_and_is_named(cli, dataset, results, tmp_path, name, damage, message):
    damage(dataset / name)
    error = cli("eval", results, "--dataset", dataset, "--eval-path", tmp_path / "out").error
    assert str(dataset / name) in error
    assert message in error
    assert not (tmp_path / "out").exists()


def test_an_earlier_score_does_not_stand_in_for_a_failed_run(cli, dataset, results, tmp_path):
    command = "eval", results, "--dataset", dataset, "--eval-path", tmp_path / "out", "--json"
    assert cli(*command).json["bop19_average_recall"] > 0
    flip_a_byte(depth := dataset / "test/000007/depth/000001.png")
    assert str(depth) in cli(*command).error


def test_writing_never_replaces_a_folder_or_leaves_half_of_one(tmp_path, dataset, models, scenes):
    with pytest.raises(SixdofError, match="exists already"):
        sixdof.write_dataset(dataset, models, scenes)
    with pytest.raises(SixdofError, match="no model for object 2"):
        sixdof.write_dataset(tmp_path / "new", {1: models[1]}, scenes)
    assert list(tmp_path.iterdir()) == [dataset]
