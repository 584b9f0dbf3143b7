import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from support import CAMERA, box, seeds, shift

import sixdof
from sixdof import Estimator, Mesh, Model, Pose, SixdofError
from sixdof.datasets.tabletop import tabletop_frame
from sixdof.estimate.planes import find_planes
from sixdof.estimate.views import nearest_view, stored_directions
from sixdof.geometry import solids
from sixdof.geometry.tuples import rows_of
from sixdof.jit import kernel
from sixdof.render.depth import for_opencv_pixels, render_scene


@pytest.fixture(scope="module")
def estimator(models):
    return Estimator(models)


@pytest.fixture(scope="module")
def shot(scenes):
    """Objects 1, 2, 2 and 5 on a table."""
    return scenes[1][0]


@pytest.fixture(scope="module")
def frame(shot):
    return shot.frame.depth_mm, shot.frame.camera


def assert_finds(found, shot, models, instances=None, within=0.02):
    instances = range(len(shot.obj_ids)) if instances is None else instances
    assert sorted(one.obj_id for one in found) == sorted(shot.obj_ids[k] for k in instances)
    for k in instances:
        model = models[shot.obj_ids[k]]
        poses = [one.pose for one in found if one.obj_id == shot.obj_ids[k]]
        assert sixdof.mssd(poses, shot.poses[k], model).min() < within * model.diameter_mm


def as_bytes(found):
    return [(one.obj_id, one.score, one.pose.as_matrix().tobytes()) for one in found]


def test_defaults_find_every_instance_as_a_true_rotation(estimator, frame, shot, models):
    found = estimator.estimate(*frame)
    assert_finds(found, shot, models)
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
    for one in found:
        np.testing.assert_allclose(one.pose.R @ one.pose.R.T, np.eye(3), atol=1e-9)
        assert np.linalg.det(one.pose.R) == pytest.approx(1)


def test_counts_pick_objects_and_never_repeat_an_instance(estimator, frame, shot, models):
    assert_finds(estimator.estimate(*frame, count={2: 2, 5: 0}), shot, models, [1, 2])
    found = estimator.estimate(*frame, count={1: 3, 2: 2, 5: 1})
    assert_finds(found[:4], shot, models)
    assert all(one.score < 0.5 for one in found[4:])


def test_an_absent_object_gives_no_pose(frame):
    assert (
        Estimator([box(70, 50, 35), solids.extrude([(0, 0), (90, 0), (0, 70)], 40)]).estimate(
            *frame
        )
        == []
    )


def test_two_objects_never_claim_the_same_pixels(frame, models):
    assert len(Estimator([models[1], models[1]]).estimate(*frame)) == 1


def test_the_same_bytes_on_any_number_of_threads(estimator, frame):
    expected = as_bytes(estimator.estimate(*frame))
    for threads in (1, 4, 16):
        assert as_bytes(Estimator(estimator.models, threads=threads).estimate(*frame)) == expected
    with ThreadPoolExecutor(3) as pool:
        assert (
            list(pool.map(lambda _: as_bytes(estimator.estimate(*frame)), range(10)))
            == [expected] * 10
        )


def test_metres_and_millimetres_give_the_same_pose(tmp_path, pristine, frame, shot, models):
    mesh = models[1].mesh
    sixdof.write_mesh(tmp_path / "m.ply", Mesh(mesh.vertices / 1000, mesh.faces))
    in_metres = Estimator(tmp_path / "m.ply", mesh_units="m")
    found = in_metres.estimate(frame[0] / 1000, frame[1], depth_units="m")
    assert_finds(found, shot, models, [0])
    a, b = (
        sixdof.score([sixdof.Estimate(1, 0, 1, 1, one.pose)], pristine).ar
        for (one,) in (found, Estimator(mesh).estimate(*frame))
    )
    assert a == pytest.approx(b, abs=1e-3) and a > 0.06  # One target of 16.


@pytest.mark.parametrize(
    ("mesh_scale", "depth_scale", "message"),
    [
        (1e-3, 1, r"mesh is likely in metres \(a factor of 1000\)"),
        (1 / 25.4, 1, "mesh is likely in inches"),
        (1e3, 1, r"factor of 0\.001"),
        (1, 1e-3, r"depth .* metres \(a factor of 1000\)"),
        (1, 1 / 25.4, "depth .* inches"),
        (1, 0.1, "depth .* centimetres"),
        (1e-3, 1e-3, r"depth .* metres"),
        (1, 1e3, r"depth .* factor of 0\.001"),
    ],
)
def test_units_that_cannot_fit_are_named(frame, models, mesh_scale, depth_scale, message):
    estimator = Estimator(Mesh(models[1].mesh.vertices * mesh_scale, models[1].mesh.faces))
    with pytest.raises(SixdofError, match=message):
        estimator.estimate(frame[0] * depth_scale, frame[1])


@pytest.mark.parametrize(
    "change",
    [
        lambda depth: depth.astype(np.float64),
        lambda depth: depth.round().astype(np.uint16),
        lambda depth: depth.astype(">f4")[..., None],
        lambda depth: np.where(depth > 0, depth, np.nan),
        lambda depth: np.where(depth > 0, depth, np.inf),
        np.asfortranarray,
        lambda depth: np.repeat(depth, 2, axis=1)[:, ::2],
    ],
)
def test_depth_arrays_of_any_kind(estimator, frame, shot, models, change):
    depth = change(frame[0])
    before = depth.copy()
    assert_finds(estimator.estimate(depth, frame[1].K, count={1: 1}), shot, models, [0])
    np.testing.assert_array_equal(depth, before)


@pytest.mark.parametrize("value", [0, np.nan, -5, 600, 3900])
def test_frames_with_nothing_in_them_give_nothing(estimator, frame, value):
    assert estimator.estimate(np.full((480, 640), float(value)), frame[1]) == []


@given(random=seeds)
def test_noise_and_tiny_frames_give_a_result_or_a_clear_error(estimator, random):
    shape = random.integers(1, 90, 2)
    depth = random.uniform(200, 200 + 10 ** random.uniform(0, 3), shape) * (
        random.random(shape) > random.random()
    )
    camera = sixdof.Camera.from_intrinsics(300, 300, 20, 20, shape[1], shape[0])
    found = estimator.estimate(depth, camera, count={1: 2})
    assert all(one.pose.is_rigid() and 0 <= one.score < 0.5 for one in found)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e, d, c: e.estimate(d.astype(np.uint8), c), "16-bit"),
        (
            lambda e, d, c: e.estimate(d[::2, ::2], c),
            r"\(240, 320\), but the camera is for \(480, 640\)",
        ),
        (lambda e, d, c: e.estimate(d[::2, ::2], c.K), "suits an image of about 639x479"),
        (lambda e, d, c: e.estimate(d.repeat(2, 0).repeat(2, 1), c.K), "not 1280x960"),
        (lambda e, d, c: e.estimate(np.pad(d, [(0, 0), (0, 208)]), c.K), "not 848x480"),
        (lambda e, d, c: e.estimate(np.empty((0, 0)), c.K), "image size"),
        (lambda e, d, c: e.estimate(d, c, np.zeros((10, 10, 3), np.uint8)), "colour image"),
        (lambda e, d, c: e.estimate(d, c, mask=np.ones((10, 10))), "mask has shape"),
        (lambda e, d, c: e.estimate(d, c, count={9: 1}), "no model for object 9"),
        (lambda e, d, c: e.estimate(d, c, count=-1), "count is -1"),
        (lambda e, d, c: e.refine(d, c, shift(z=0.6), obj_id=1), "metres"),
    ],
)
def test_input_that_does_not_fit_is_named(estimator, frame, call, message):
    with pytest.raises(SixdofError, match=message):
        call(estimator, *frame)


def test_bad_winding_holes_inner_faces_and_a_far_origin(frame, shot, models):
    mesh, away = models[1].mesh, np.array([3e5, -2e5, 1e5])
    faces = mesh.faces.copy()
    faces[::2] = faces[::2, ::-1]
    messy = solids.moved(
        solids.join(Mesh(mesh.vertices, faces[:-9]), solids.moved(box(10, 10, 10), 11)), away
    )
    messy = Mesh(np.r_[messy.vertices, [(0, 0, 0)]], messy.faces)  # And a stray vertex.
    (found,) = Estimator(messy).estimate(*frame)
    assert sixdof.mssd(found.pose @ shift(*away), shot.poses[0], mesh) < 2


@pytest.mark.parametrize(("scale", "size"), [(0.2, (640, 480)), (10, (640, 480)), (1, (1280, 960))])
def test_one_set_of_defaults_fits_any_size(models, scale, size):
    resized = {1: Model(Mesh(models[1].mesh.vertices * scale, models[1].mesh.faces))}
    shot = tabletop_frame(resized, [1, 1], np.random.default_rng(3), size)
    assert_finds(Estimator(resized).estimate(shot.frame.depth_mm, shot.frame.camera), shot, resized)


def test_masks_and_boxes_confine_the_search_and_come_back(estimator, frame, shot, models):
    meshes = [models[i].mesh for i in shot.obj_ids]
    _, owners = render_scene(meshes, shot.poses, for_opencv_pixels(frame[1]))
    for k in (1, 2):
        (found,) = estimator.estimate(*frame, mask=owners == k)
        assert_finds([found], shot, models, [k])
        assert (found.mask & (owners == k)).sum() / (found.mask | (owners == k)).sum() > 0.95
        assert_finds(
            estimator.estimate(*frame, count={2: None}, box={2: found.box}), shot, models, [k]
        )
    assert estimator.estimate(*frame, mask=np.zeros_like(owners), count=1) == []


def test_a_small_part_before_a_far_wall(models):
    small = Mesh(models[1].mesh.vertices * 0.35, models[1].mesh.faces)
    camera, pose = (
        sixdof.Camera.from_intrinsics(572, 572, 320, 240, 640, 480),
        Pose.from_axis_angle((1, 0.3, 0), 140, (0, 0, 450)),
    )
    depth = sixdof.render_depth(small, pose, for_opencv_pixels(camera))
    (found,) = Estimator(small).estimate(np.where(depth > 0, depth, 2000), camera)
    assert sixdof.mssd(found.pose, pose, small) < 1


def test_masks_of_overlapping_objects_share_no_pixel(models):
    camera, mesh = sixdof.Camera.from_intrinsics(572, 572, 320, 240, 640, 480), models[2].mesh
    poses = Pose.from_axis_angle((1, 0, 0), [160, 160], [(0, 0, 500), (50, 0, 492)])
    depth, _ = render_scene([mesh, mesh], poses, for_opencv_pixels(camera))
    first, second = pickle.loads(
        pickle.dumps(Estimator(models[2]).estimate(depth, camera, count=2))
    )
    assert not (first.mask & second.mask).any()
    assert (first.mask | second.mask).sum() > 0.97 * np.count_nonzero(depth)


def test_a_rough_pose_is_refined(estimator, frame, shot, models):
    start = shift(8, -6, 25) @ shot.poses[0] @ Pose.from_axis_angle((1, 1, 1), 15)
    assert_finds([estimator.refine(*frame, start, obj_id=1)], shot, models, [0])
    assert estimator.refine(*frame, shift(z=-200) @ start, obj_id=1).score < 0.2


def test_the_stages_work_on_their_own(estimator, frame, shot, models):
    scene, part = sixdof.PreparedScene(*frame), estimator.models[1]
    poses = sixdof.refine(scene, part, sixdof.propose(scene, part, most=30))
    candidates = {1: (poses, sixdof.verify(scene, part, poses))}
    chosen, rest = sixdof.choose(scene, {1: part}, candidates, {1: math.inf}, {1: 0.5})
    assert_finds(chosen, shot, models, [0])
    assert sixdof.verify(rest, part, chosen[0].pose.as_matrix())[0] < 0.2
    assert len(sixdof.propose(scene, part, most=0)) == 0


def test_the_right_pose_outscores_a_flipped_one_on_a_partial_view(estimator, frame, shot, models):
    center, truth = models[1].mesh.center, shot.poses[0]
    depth = frame[0].copy()
    depth[:, int(frame[1].project(truth.apply(center))[0]) + 10 :] = 300
    scene, part = sixdof.PreparedScene(depth, frame[1]), estimator.models[1]
    flips = [
        truth @ shift(*center) @ Pose.from_axis_angle(axis, 180) @ shift(*-center)
        for axis in np.eye(3)
    ]
    scores = sixdof.verify(scene, part, sixdof.refine(scene, part, Pose.stack([truth, *flips])))
    assert scores[0] > scores[1:].max() + 0.1


def test_colour_tells_apart_objects_of_one_shape(frame, shot, models):
    mesh = models[1].mesh

    def painted(rgb):
        return Mesh(
            mesh.vertices,
            mesh.faces,
            (rgb + np.arange(len(mesh.vertices))[:, None] % 40).astype(np.uint8),
        )

    estimator = Estimator([painted((200, 30, 30)), painted((30, 30, 200))])
    for obj_id, rgb in ((1, (150, 35, 25)), (2, (25, 35, 150))):
        (found,) = estimator.estimate(*frame, np.full((480, 640, 3), rgb, np.uint8))
        assert found.obj_id == obj_id


def test_symmetries_shrink_the_search(estimator, models):
    assert (
        len(estimator.models[2].table.pairs)
        < len(sixdof.prepare_model(sixdof.Model(models[2].mesh)).table.pairs) / 5
    )


def test_a_saved_model_finds_identical_poses(tmp_path, estimator, frame):
    for obj_id, part in estimator.models.items():
        sixdof.save_prepared(tmp_path / f"{obj_id}.npz", part)
    loaded = Estimator({i: tmp_path / f"{i}.npz" for i in estimator.models})
    assert as_bytes(loaded.estimate(*frame)) == as_bytes(estimator.estimate(*frame))


def test_a_file_of_format_version_1_with_outdated_tables_opens(frame, shot, models):
    part = sixdof.load_prepared(Path(__file__).parent / "data/flange-v1.npz")
    assert len(part.model.symmetries.continuous) == 1
    assert_finds(Estimator({2: part}).estimate(*frame), shot, models, [1, 2])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sixdof_prepared_model", lambda _: 99, "version is 99"),
        ("pairs", lambda pairs: pairs + 5000, "inconsistent"),
        ("starts", lambda starts: starts[::-1], "inconsistent"),
        ("surface", lambda surface: surface[:5], "surface is"),
        ("vertices", lambda _: np.array([print], object), "pickle"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, estimator, name, change, message):
    sixdof.save_prepared(tmp_path / "a.npz", estimator.models[2])
    with np.load(tmp_path / "a.npz") as arrays:
        np.savez(tmp_path / "b.npz", **{**arrays, name: change(arrays[name])})
    with pytest.raises(SixdofError, match=f"b.npz: .*{message}"):
        sixdof.load_prepared(tmp_path / "b.npz")


def test_planes_noise_and_normals_of_a_tilted_wall():
    pose = Pose.from_axis_angle((1, 0.4, 0), 30, (0, 0, 500))
    depth = sixdof.render_depth(
        solids.extrude(box(4e3, 4e3).vertices[:4, :2], 1), pose, for_opencv_pixels(CAMERA)
    )
    noisy = 1 / (1 / depth + np.random.default_rng(0).normal(0, 2e-6, depth.shape))
    planes = find_planes(noisy.astype(np.float32), CAMERA.K)
    assert planes.noise == pytest.approx(2e-6, rel=0.1)
    np.testing.assert_allclose(
        planes.table[1, :4], [*pose.R[:, 2], pose.R[:, 2] @ pose.t], rtol=0.01
    )
    level = sixdof.PreparedScene(depth, CAMERA).level(0, sixdof.prepare_model(box()))
    np.testing.assert_allclose(level.normals[60, 80], -pose.R[:, 2], atol=2e-3)
    assert (level.depth <= 0).all()


@kernel
def view_of(pose):
    return nearest_view(rows_of(pose))


def test_each_stored_view_is_the_nearest_to_its_own_direction():
    views = [
        view_of(shift(*-direction).as_matrix().astype(np.float32))
        for direction in stored_directions()
    ]
    assert views == list(range(384))


@pytest.mark.parametrize(
    ("name", "key", "least"),
    [
        ("real/lm", "ar", 0.9),
        ("real/lmo", "ar", 0.65),
        ("real/icbin", "ar", 0.72),
        ("real/ycbv", "ar_vsd", 0.8),
    ],
)
def test_real_frames(data, name, key, least):
    """Floors under the spread over seeds. The measured figures are in docs/performance.md."""
    assert (
        getattr(sixdof.score(sixdof.estimate_dataset(data / name).results, data / name), key)
        >= least
    )
