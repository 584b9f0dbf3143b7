import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image
from scipy.ndimage import gaussian_filter
from support import box, random_pose, seeds, shift

import sixdof
from sixdof import Box, ScenePlan, SixdofError, SixdofWarning
from sixdof.category.accuracy import box_error, shares
from sixdof.category.crop import POINT, VALID, crop_object
from sixdof.category.examples import Rendered, draw_examples
from sixdof.category.recipe import Input, Solver
from sixdof.category.shapes import NOCS_CATEGORIES, GeneratedShapes
from sixdof.category.storage import SHIPPED
from sixdof.datasets.household import generate_shape
from sixdof.formats.images import read_instance_masks
from sixdof.formats.nocs_dataset import REAL_CAMERA
from sixdof.geometry.surface import Surface
from sixdof.render.depth import for_opencv_pixels


@pytest.fixture(scope="module")
def predictor():
    return sixdof.CategoryPredictor()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Two frames of a bottle, a bowl, a camera and a can."""
    root = tmp_path_factory.mktemp("category") / "table"
    sixdof.synthesize(
        root, plan=ScenePlan(scenes=1, frames=2, objects=4, seed=3), shapes=4, format="nocs"
    )
    return root


def sighting(name, random):
    mesh, pose = generate_shape(name, random), random_pose(random, 800, 80)
    true = sixdof.render_depth(mesh, pose, for_opencv_pixels(REAL_CAMERA))
    return (
        mesh,
        sixdof.DepthSensor().measure(true, 590, random),
        true > 0,
        Box(pose, 2 * mesh.bounds[1]),
    )


@pytest.mark.parametrize("category", NOCS_CATEGORIES, ids=lambda category: category.name)
def test_new_shapes_in_any_orientation(predictor, category):
    random, errors, named = np.random.default_rng([9, 9]), [], []
    for _ in range(20):
        _, depth, mask, true = sighting(category.name, random)
        (found,) = predictor.predict(depth, REAL_CAMERA, mask, category.name)
        assert found.pose.is_rigid()
        errors.append(box_error(found.box, true, category))
        named += [one.category for one in predictor.predict(depth, REAL_CAMERA, mask)]
    assert min(shares(errors)["10deg5cm"], shares(errors)["size"]) >= 0.6
    assert named.count(category.name) >= 16


@pytest.mark.parametrize("solver", list(Solver))
def test_every_solver_fits_the_shipped_network(solver):
    _, depth, mask, true = sighting("bowl", np.random.default_rng(1))
    (found,) = sixdof.CategoryPredictor(solver=solver).predict(depth, REAL_CAMERA, mask, "Bowl")
    assert box_error(found.box, true, NOCS_CATEGORIES[1]).degrees < 5


@settings(max_examples=10)
@given(random=seeds)
def test_a_crops_cells_lie_on_the_object(random):
    mesh, pose = generate_shape("camera", random), random_pose(random, 700, 120)
    depth = sixdof.render_depth(mesh, pose, for_opencv_pixels(REAL_CAMERA))
    if crop := crop_object(depth, depth > 0, REAL_CAMERA.K):
        cells = crop.channels.reshape(len(crop.channels), -1).T[crop.picks]
        points = (pose.inverse() @ sixdof.Pose.from_matrix(crop.T_cam_crop)).apply(
            cells[:, POINT : POINT + 3]
        )
        assert cells[:, VALID].all()
        assert np.quantile(Surface(mesh).nearest(points)[0], 0.9) < 1


def test_flipped_examples_keep_their_answers():
    examples = draw_examples(Rendered(GeneratedShapes()), 8, Input.DEPTH, np.random.default_rng(0))

    def coordinates(one):
        cells = np.take_along_axis(one.channels[:, :3].reshape(8, 3, -1), one.picks[:, None], 2)
        return one.T_nocs_crop[..., :3] @ cells + one.T_nocs_crop[..., 3:]

    for flip, mirror in enumerate([1, -1, -1, 1]):
        turned = examples.flipped(flip)
        np.testing.assert_allclose(
            coordinates(turned), coordinates(examples) * [[1], [1], [mirror]], atol=1e-5
        )
        assert (np.linalg.det(turned.T_nocs_crop[..., :3]) > 0).all()


@pytest.mark.parametrize("zoom", [1, 3])
def test_objects_on_a_table_need_no_masks(predictor, zoom):
    random, names = np.random.default_rng(4), ["bottle", "bowl", "can", "mug"]
    camera = sixdof.Camera(REAL_CAMERA.K * [[zoom], [zoom], [1]], 640 * zoom, 480 * zoom)
    meshes = [*(generate_shape(name, random) for name in names), box(2000, 1, 2000)]
    places = [shift(200 * k - 300, mesh.bounds[1, 1], 0) for k, mesh in enumerate(meshes[:4])]
    poses = sixdof.Pose.from_axis_angle((1, 0, 0), 220, (0, 50, 950)) @ sixdof.Pose.stack(
        [*places, shift()]
    )
    depth = sixdof.DepthSensor().measure(
        sixdof.render_color(meshes, poses, camera).depth_mm, 590 * zoom, random
    )
    found = sorted(predictor.predict(depth, camera), key=lambda one: one.pose.t[0])
    assert [one.category for one in found] == names
    assert sixdof.translation_error([one.pose for one in found], poses[:4]).max() < 25
    assert found[2].pose.R[:, 1] @ poses.R[2, :, 1] > 0.98  # A can is given the upright way round.
    assert [one.category for one in predictor.predict(depth, camera, None, "can")] == ["can"]
    for nothing in (0 * depth, 0 * depth + 900):
        assert predictor.predict(nothing, camera) == []


def test_one_frame_from_the_command_line(cli, table, tmp_path):
    frame = sixdof.NocsDataset(table)[0]
    files = "--depth", frame.path("depth.png"), "--camera", table / "camera.json"
    command = "category", "predict", *files, "--json"
    found = cli(
        *command, "--mask", frame.path("mask.png"), "--overlay", tmp_path / "boxes.png"
    ).json["objects"]
    assert [one["category"] for one in found] == [
        NOCS_CATEGORIES[i.class_id - 1].name for i in frame.instances
    ]
    assert sixdof.read_rgb(tmp_path / "boxes.png").shape == (480, 640, 3)

    sixdof.write_image(tmp_path / "one.png", frame.instances[2].mask.astype(np.uint8) * 255)
    (alone,) = cli(*command, "--mask", tmp_path / "one.png").json["objects"]
    assert {**alone, "mask_index": 2} == found[2]
    assert "the model knows bottle" in cli(*command, "--category", "teapot").error
    assert "likely in" in cli(*command, "--depth-units", "m").error
    assert "no meaning" in cli(*command, "--true-masks").error


def test_bad_masks(predictor, table):
    frame = sixdof.NocsDataset(table)[0]
    good, empty = frame.instances[0].mask, np.zeros((480, 640), bool)
    with pytest.warns(SixdofWarning, match="mask 0 has too little depth"):
        assert [
            one.index for one in predictor.predict(frame.depth_mm, frame.camera, [empty, good])
        ] == [1]
    assert predictor.predict(frame.depth_mm, frame.camera, []) == []
    with pytest.raises(SixdofError, match="shape"):
        predictor.predict(frame.depth_mm, frame.camera, good[::2])
    with pytest.raises(SixdofError, match="2 masks, but 3 categories"):
        predictor.predict(frame.depth_mm, frame.camera, [good, good], ["can"] * 3)


def test_a_data_sets_results_can_be_scored(cli, table, tmp_path):
    command = "category", "predict", "--dataset", table, "--out"
    cli(*command, tmp_path / "true.json", "--true-masks", "--threads", 1)
    assert (
        cli("eval", tmp_path / "true.json", "--task", "nocs", "--json").json["ap"]["exact"][
            "iou50"
        ]["mean"]
        > 0.8
    )

    (tmp_path / "masks").mkdir()
    for frame in sixdof.NocsDataset(table):
        masks, class_ids = (
            np.dstack([i.mask for i in frame.instances]),
            [i.class_id for i in frame.instances],
        )
        content = {"masks": masks, "class_ids": np.array(class_ids), "scores": np.full(4, 0.7)}
        (tmp_path / f"masks/results_test_scene_1_{frame.stem.name}.pkl").write_bytes(
            pickle.dumps(content)
        )
    cli(*command, tmp_path / "detected.json", "--detections", tmp_path / "masks", "--threads", 3)
    a, b = (
        json.loads((tmp_path / name).read_text())["images"][1]
        for name in ("true.json", "detected.json")
    )
    assert b == a | {"pred_scores": [0.7] * 4}


def test_predicting_needs_no_pytorch_and_the_weights_are_small(table):
    code = (
        "import sixdof, sys; sixdof.predict_dataset(sys.argv[1]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, table], check=True)
    assert SHIPPED.stat().st_size < 8e6


def test_a_damaged_or_foreign_model_is_refused(tmp_path):
    arrays = dict(np.load(SHIPPED))
    for change, message in [
        ({"sixdof_category_model": 2}, "upgrade"),
        ({"proposer": arrays["proposer"][:999]}, "cannot be loaded"),
        ({"description": np.array([print])}, "no category model"),
    ]:
        np.savez(tmp_path / "model.npz", **arrays | change)
        with pytest.raises(SixdofError, match=message):
            sixdof.CategoryPredictor(tmp_path / "model.npz")


def test_a_model_whose_parts_do_not_fit_each_other_is_refused(tmp_path):
    arrays, (_, depth, mask, _) = dict(np.load(SHIPPED)), sighting("mug", np.random.default_rng(0))
    one_category = np.frombuffer(b'{"categories": [{"name": "mug"}], "recipe": {}}', np.uint8)
    for change in ({"description": one_category}, {"refiner": arrays["proposer"]}):
        np.savez(tmp_path / "model.npz", **arrays | change)
        with pytest.raises(SixdofError, match="the model's network"):
            sixdof.CategoryPredictor(tmp_path / "model.npz").predict(depth, REAL_CAMERA, mask)


@settings(max_examples=8)
@given(random=seeds)
def test_a_nocs_map_leads_back_to_its_box(random):
    mesh, noisy, mask, true = sighting("mug", random)
    exact = sixdof.render_depth(mesh, true.pose, for_opencv_pixels(REAL_CAMERA))
    coordinates = sixdof.nocs_map(exact, REAL_CAMERA, *true)
    assert np.isnan(coordinates[~mask]).all()
    assert (
        sixdof.rotation_error(
            sixdof.box_from_nocs_map(coordinates, mask, noisy, REAL_CAMERA).pose, true.pose
        )
        < 3
    )
    sized = sixdof.box_from_nocs_map(coordinates, mask, noisy, REAL_CAMERA, true.size_mm)
    np.testing.assert_allclose(sized.pose.as_matrix(), true.pose.as_matrix(), atol=0.01)


@pytest.mark.parametrize(("split", "frames"), [("real_test", 1), ("val", 4)])
def test_nocs_frames_give_their_stored_truth_without_it(data, tmp_path, split, frames):
    shutil.copytree(
        data / "nocs/dataset", tmp_path / "nocs", ignore=shutil.ignore_patterns("gts", "*.obj")
    )
    whole, bare = (
        sixdof.NocsDataset(root, split) for root in (data / "nocs/dataset", tmp_path / "nocs")
    )
    assert len(whole) == frames
    pairs = [
        pair
        for a, b in zip(whole, bare, strict=True)
        for pair in zip(sixdof.true_boxes(a), sixdof.true_boxes(b), strict=True)
    ]
    assert max(sixdof.rotation_error(a.box.pose, b.box.pose) for a, b in pairs) < 1
    assert max(sixdof.translation_error(a.box.pose, b.box.pose) for a, b in pairs) < 3


def test_the_real_instances(data, predictor):
    errors = []
    for split in ("real_test", "real_train"):
        frame = sixdof.NocsDataset(data / "nocs/dataset", split)[0]
        for one, true, _ in sixdof.true_boxes(frame):
            (found,) = predictor.predict(frame.depth_mm, frame.camera, one.mask)
            errors.append(box_error(found.box, true, NOCS_CATEGORIES[one.class_id - 1]))
    assert (len(errors), shares(errors)["10deg5cm"] >= 0.8) == (10, True)


@pytest.mark.parametrize(
    "stored", [[{}, {}], {"gt_scales": [[1, 2, 3], [1]]}, {"gt_RTs": "abcd"}, {"gt_class_ids": [1]}]
)
def test_stored_truth_that_does_not_fit_is_named(table, tmp_path, stored):
    root = shutil.copytree(table, tmp_path / "copy")
    min(root.rglob("*.pkl")).write_bytes(pickle.dumps(stored))
    with pytest.raises(SixdofError, match=r"0000\.pkl: "):
        sixdof.true_boxes(sixdof.NocsDataset(root)[0])


def test_masks_as_people_save_them(tmp_path):
    ids = np.zeros((90, 120), np.uint8)
    ids[10:60, 10:50], ids[30:50, 70:100] = 1, 2
    one, both = [ids == 1], [ids == 1, ids == 2]
    for pixels, expected in [
        (ids, both),
        (np.dstack([ids] * 3), both),
        (np.uint8([(0, 0, 0), (0, 200, 0), (255, 0, 0)])[ids], both),
        (np.uint8([0, 255, 128])[ids], both[::-1]),
        (np.uint8([255, 0, 1])[ids], both),
        (np.uint16([65535, 7, 900])[ids], both),
        (ids == 1, one),
        (gaussian_filter((ids == 1) * 255.0, 3).astype(np.uint8), one),
        ((ids == 1) * np.random.default_rng(0).integers(240, 255, ids.shape, np.uint8), one),
    ]:
        Image.fromarray(pixels).save(tmp_path / "mask.png")
        found = read_instance_masks(tmp_path / "mask.png")
        assert len(found) == len(expected)
        assert max((a != b).mean() for a, b in zip(found, expected, strict=True)) < 0.005


def test_nocs_names_may_be_in_any_case_and_frames_unlabelled(table, tmp_path):
    root = shutil.copytree(table, tmp_path / "copy")
    for path in sorted(root.rglob("*"), reverse=True):
        path.rename(path.with_name(path.name.upper()))
    plain, loud = (sixdof.predict_dataset(one)["images"][1] for one in (table, root))
    assert loud == plain | {"image_path": "REAL_TEST/SCENE_1/0001"}
    for path in [*root.rglob("*_MASK.PNG"), *root.rglob("*_META.TXT")]:
        path.unlink()
    assert sixdof.predict_dataset(root)["images"][1]["pred_RTs"] == plain["pred_RTs"]
    with pytest.raises(SixdofError, match="no training split"):
        sixdof.NocsDataset(table, training=True)
