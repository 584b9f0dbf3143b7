import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CAMERA, box, random_pose, seeds, shift

from sixdof import Camera, Dataset, Mesh, Pose, render_depth
from sixdof.datasets.visibility import visible_fractions
from sixdof.geometry.solids import revolve
from sixdof.render.depth import render_patch


def ray_cast(mesh, pose, camera):
    rows, cols = np.indices((camera.height, camera.width)) + 0.5
    rays = np.dstack([cols, rows, np.ones_like(cols)]) @ np.linalg.inv(camera.K).T
    depth = np.full(rows.shape, np.inf)
    for corners in pose.apply(mesh.vertices)[mesh.faces]:
        weights = rays @ np.linalg.inv(corners)
        depth = np.where(
            (weights >= 0).all(axis=2), np.minimum(depth, 1 / weights.sum(axis=2)), depth
        )
    return np.where(np.isinf(depth), 0, depth)


@given(seeds, st.sampled_from([0, 60, 300]))
def test_random_triangles_match_ray_casting_also_across_the_near_plane(random, z):
    mesh = Mesh(random.normal(0, 60, (18, 3)), np.arange(18).reshape(6, 3))
    pose = random_pose(random, z)
    agree = np.isclose(render_depth(mesh, pose, CAMERA), ray_cast(mesh, pose, CAMERA), rtol=5e-3)
    assert (~agree).sum() <= 20  # Samples within 1/256 pixel of an edge.


def test_pixels_sample_their_centres():
    camera = Camera.from_intrinsics(100, 100, 0, 0, 8, 6)
    square = Mesh(
        [(1.6, 0.4, 0), (4.6, 0.4, 0), (4.6, 2.4, 0), (1.6, 2.4, 0)], [(0, 1, 2), (0, 3, 2)]
    )
    expected = np.zeros((6, 8))
    expected[0:2, 2:5] = 100
    np.testing.assert_allclose(render_depth(square, shift(z=100), camera), expected)


@given(seeds)
def test_shared_edges_cover_each_pixel_exactly_once(random):
    camera = Camera.from_intrinsics(1, 1, 0, 0, 12, 12)
    hub = np.r_[random.integers(2, 22, 2) / 2, 0]  # Often exactly on samples.
    rim = [
        (-2.5, -2.5),
        (5.5, -2.5),
        (14.5, -2.5),
        (14.5, 14.5),
        (5.5, 14.5),
        (-2.5, 14.5),
        (-2.5, 6.5),
    ]
    vertices = np.r_[[hub], np.c_[rim, np.zeros(7)]]
    faces = [[(0, 1 + k, 1 + (k + 1) % 7)] for k in range(7)]
    hits = sum(render_depth(Mesh(vertices, face), shift(z=1), camera) > 0 for face in faces)
    assert (hits == 1).all()


@given(seeds)
def test_a_closed_mesh_around_the_camera_leaves_no_gap(random):
    angles = np.linspace(0, np.pi, 12)
    ball = revolve(np.c_[100 * np.sin(angles), 100 * np.cos(angles)], 17)
    assert render_depth(ball, random_pose(random, 0, 15), CAMERA).all()


@pytest.mark.parametrize("t", [(0, 0, -100), (1e6, 0, 100), (0, -1e30, 100), (0, 0, 1e35)])
def test_objects_out_of_view_draw_nothing(t):
    assert not render_depth(box(), shift(*t), CAMERA).any()


@pytest.mark.parametrize("size", [(1, 1), (3, 1001), (2064, 1544)])
def test_any_image_size_and_number_of_threads(size):
    camera = Camera.from_intrinsics(3000, 3000, size[0] / 2, size[1] / 2, *size)
    pose = Pose.from_axis_angle((1, 1, 0), 30, (0, 0, 150))
    image = render_depth(box(), pose, camera, threads=1)
    assert image[size[1] // 2, size[0] // 2] == pytest.approx(150 - 20 / np.cos(np.pi / 6), abs=0.1)
    np.testing.assert_array_equal(render_depth(box(), pose, camera, threads=5), image)
    np.testing.assert_allclose(render_depth(box(), [pose, pose], camera)[1], image, rtol=1e-6)


def test_visibility_counts_occlusion_and_truncation():
    camera = Camera.from_intrinsics(100, 100, 50, 50, 100, 100)
    sheet = box(20, 20, 0.01)
    poses = Pose.stack([shift(z=200), shift(x=10, z=100), shift(x=-50, z=100), shift(y=400, z=100)])
    assert visible_fractions([sheet] * 4, poses, camera) == [0.5, 1, 0.5, 0]


def test_silhouettes_and_visibility_match_the_official_renderer(data):
    dataset = Dataset(data / "replay/lmo")
    scene, models = dataset.scene(2), dataset.models().load()
    expected = json.loads((data / "expected/lmo_scene_gt_info.json").read_text())
    for im_id in scene.im_ids[::10]:
        frame, (obj_ids, poses) = scene.frame(im_id), scene.annotations(im_id)
        meshes = [models[i].mesh for i in obj_ids]
        fractions = visible_fractions(meshes, poses, frame.camera, frame.depth_mm)
        for mesh, pose, fraction, info in zip(
            meshes, poses, fractions, expected[str(im_id)], strict=True
        ):
            patch, _ = render_patch(mesh, pose, frame.camera, (-640, -480, 1280, 960))
            assert abs(np.count_nonzero(patch) - info["px_count_all"]) <= 2
            assert fraction == pytest.approx(info["visib_fract"], abs=3e-3)
