import json

import numpy as np
import pytest
from hypothesis import given, settings
from support import CAMERA, box, contents, random_pose, seeds, shift

import sixdof
from sixdof import DepthSensor, ScenePlan, SixdofError, synthesize
from sixdof.datasets import parts
from sixdof.formats.camera_file import read_frame_files
from sixdof.formats.images import read_mask
from sixdof.formats.nocs_dataset import decode_coordinates
from sixdof.geometry.solids import moved, painted
from sixdof.geometry.surface import Surface
from sixdof.render.color import Light
from sixdof.render.depth import for_opencv_pixels
from sixdof.synth.stage import set_stage

SMALL = sixdof.Camera.from_intrinsics(300, 300, 159.5, 119.5, 320, 240)


@pytest.mark.parametrize("layout", ["table", "bin", "views"])
def test_each_layout_is_a_sound_and_complete_data_set(tmp_path, layout):
    plan = ScenePlan(layout, scenes=2, frames=2, objects=6, camera=SMALL)
    done = synthesize(tmp_path / "a", [moved(parts.bracket().mesh, 300)], plan, parts=2, threads=1)
    assert done.objects == {1: "obj_000001", 2: "bracket_0", 3: "gear_1"}
    assert sixdof.check_dataset(done.folder).findings == []
    missing = sixdof.annotate_dataset(done.folder)
    assert (missing.files, missing.masks) == ([], 0)
    assert sixdof.score(sixdof.truth_as_results(done.folder), done.folder).ar == 1

    synthesize(tmp_path / "b", [moved(parts.bracket().mesh, 300)], plan, parts=2, threads=3)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_depth_masks_maps_and_poses_tell_one_story(tmp_path):
    synthesize(tmp_path / "s", plan=ScenePlan("bin", 1, 2, 12, SMALL, noise=0), parts=4)
    dataset = sixdof.Dataset(tmp_path / "s")
    scene, models = dataset.scene(1), dataset.models().load()
    frame, covered = scene.frame(1), 0
    points = frame.camera.backproject(frame.depth_mm)
    coordinates = decode_coordinates(sixdof.read_rgb(scene.path / "nocs/000001.png"))
    for k, (obj_id, pose) in enumerate(zip(*scene.annotations(1), strict=True)):
        mesh, mask = models[obj_id].mesh, read_mask(scene.path / f"mask_visib/000001_{k:06d}.png")
        own, covered = pose.inverse().apply(points[mask]), covered + mask
        assert Surface(mesh).nearest(own)[0].max(initial=0) < 0.2
        diagonal = np.linalg.norm(np.ptp(mesh.bounds, axis=0))
        assert np.abs((own - mesh.center) / diagonal - coordinates[mask]).max(initial=0) < 0.004
    assert covered.max() == 1

    cameras = json.loads((scene.path / "scene_camera.json").read_text()).values()
    in_world = [
        sixdof.Pose(np.reshape(c["cam_R_w2c"], (3, 3)), c["cam_t_w2c"]).inverse()
        @ scene.annotations(k).poses
        for k, c in enumerate(cameras)
    ]
    np.testing.assert_allclose(in_world[0].as_matrix(), in_world[1].as_matrix(), atol=1e-6)


@pytest.mark.parametrize("size", [0.1, 1, 20])
def test_parts_of_any_size_come_to_rest_on_a_face(size):
    mesh = moved(box(30 * size, 50 * size, 80 * size), 1000)
    poses = set_stage({1: mesh}, ScenePlan(objects=4), 0, 0).T_world_obj
    heights = np.sort(poses.apply(mesh.vertices)[..., 2])
    assert heights.min() > -1e-6
    assert (heights[:, 3] < 0.5 * size).sum() >= 3


@pytest.mark.parametrize("count", [30, 70])
def test_parts_in_a_heap_do_not_pass_through_each_other(count):
    poses = set_stage({1: box()}, ScenePlan("bin", objects=count), 0, 0).T_world_obj
    overlaps = [
        sixdof.box_iou(poses[k], [40] * 3, poses[k + 1 :], [40] * 3).max() for k in range(count - 1)
    ]
    assert max(overlaps) < 0.01
    assert 50 < poses.t[:, 2].max() < 250


def test_a_nocs_data_set_reads_back(cli, tmp_path):
    cli(
        "synth",
        "--shapes",
        6,
        "--format",
        "nocs",
        "--scenes",
        1,
        "--frames",
        2,
        "--noise",
        0,
        "--out",
        tmp_path / "n",
    )
    frame = sixdof.NocsDataset(tmp_path / "n")[1]
    stored = sixdof.true_boxes(frame)
    assert {one.instance.class_id for one in stored} == {1, 2, 3, 4, 5, 6}
    for path in tmp_path.rglob("*.pkl"):
        path.unlink()
    for one, fitted in zip(stored, sixdof.true_boxes(frame), strict=True):
        if one.instance.mask.sum() > 500:
            assert sixdof.rotation_error(one.box.pose, fitted.box.pose) < 0.5
            assert sixdof.translation_error(one.box.pose, fitted.box.pose) < 3
            assert one.handle_visible == fitted.handle_visible


def test_bad_requests_are_refused_and_leave_nothing(cli, tmp_path):
    out = tmp_path / "out"
    sixdof.write_mesh(tmp_path / "metres.ply", box(0.03, 0.05, 0.08))
    assert "no objects" in cli("synth", "--out", out).error
    assert "--mesh-units" in cli("synth", tmp_path / "metres.ply", "--out", out).error
    assert "objects is 5000" in cli("synth", "--parts", 1, "--objects", 5000, "--out", out).error
    assert "split" in cli("synth", "--parts", 1, "--split", "../x", "--out", out).error
    assert "exists already" in cli("synth", "--parts", 1, "--out", tmp_path).error
    assert [path.name for path in tmp_path.iterdir()] == ["metres.ply"]


@settings(max_examples=15)
@given(random=seeds)
def test_colour_is_interpolated_over_the_faces_that_depth_shows(random):
    mesh, pose = box(100, 100, 100), random_pose(random, z=random.choice([20, 400]))
    mesh = painted(mesh, 2 * mesh.vertices + 120)
    flat = Light(lamp=0, headlamp=0, ambient=1, gloss=0)
    depth, owners, rgb = sixdof.render_color([mesh], sixdof.Pose.stack([pose]), CAMERA, flat)
    np.testing.assert_allclose(
        depth, sixdof.render_depth(mesh, pose, for_opencv_pixels(CAMERA)), rtol=1e-6
    )
    points = pose.inverse().apply(CAMERA.backproject(depth)[owners == 0])
    assert np.abs(rgb[owners == 0] - (2 * points + 120)).max(initial=0) < 2


def measured(depth, **settings):
    exact = {"noise_px": 0, "warp_px": 0, "step_px": 0, "edge_px": 0, "dropouts": 0}
    return DepthSensor(**exact | settings).measure(np.float32(depth), 600, np.random.default_rng(0))


def test_the_sensor_casts_shadows_and_loses_steep_surfaces():
    depth = np.full((60, 200), 1000.0)
    depth[:, 100:150] = 500
    assert np.flatnonzero(measured(depth)[30] == 0).tolist() == list(
        range(56, 100)
    )  # 600 * 75 / 1000.
    for degrees, kept in [(60, 1), (86, 0)]:
        tilted = sixdof.Pose.from_axis_angle((1, 0, 0), degrees, (0, 0, 800))
        camera = sixdof.Camera.from_intrinsics(600, 600, 10, 5, 20, 10)
        slope = sixdof.render_depth(box(900, 900, 0.1), tilted @ shift(), camera)
        assert (measured(slope)[2:-2] > 0).mean() == kept


def test_the_sensors_errors_grow_with_the_square_of_the_distance():
    near, far = (
        measured(np.full((200, 200), z), noise_px=0.1, grain_px=1).std() for z in (500, 1000)
    )
    assert (near, far) == pytest.approx((0.1 * 500**2 / 45_000, 0.1 * 1000**2 / 45_000), rel=0.05)
    steps = np.diff(np.unique(measured(np.full((200, 200), 1000), noise_px=0.2, step_px=0.125)))
    assert steps.mean() == pytest.approx(2.78, rel=0.02)
    assert (measured(np.full((300, 300), 900), dropouts=0.1) == 0).mean() == pytest.approx(
        0.1, abs=0.02
    )
    with pytest.raises(SixdofError, match="dropouts"):
        DepthSensor(dropouts=2)


def test_the_camera_file_gives_every_frames_depth_in_millimetres(tmp_path):
    plan = ScenePlan("views", frames=1, camera=SMALL)
    root = synthesize(tmp_path / "alike", [box(y=50)], plan).folder
    scene = sixdof.Dataset(root).scene(1)
    depth_mm, _, _ = read_frame_files(scene.depth_path(0), root / "camera.json", None, None)
    np.testing.assert_array_equal(depth_mm, scene.frame(0).depth_mm)

    root = synthesize(tmp_path / "unlike", [box(y=50), box(400, 500, 600)], plan).folder
    assert len({sixdof.Dataset(root).scene(i).depth_scale(0) for i in (1, 2)}) == 2
    assert not (root / "camera.json").exists()
