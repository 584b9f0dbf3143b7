import pickle
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from support import CAMERA, box, random_pose, seeds

from sixdof import Camera, Mesh, Pose, SixdofError, Symmetries
from sixdof.geometry import diameter


@given(seeds)
def test_poses_form_a_group_that_acts_on_points(random):
    a, b, points = random_pose(random), random_pose(random), random.normal(0, 50, (5, 3))
    np.testing.assert_allclose((a @ b).as_matrix(), a.as_matrix() @ b.as_matrix(), atol=1e-9)
    np.testing.assert_allclose((a @ a.inverse()).as_matrix(), np.eye(4), atol=1e-9)
    np.testing.assert_allclose((a @ b).apply(points), a.apply(b.apply(points)), atol=1e-9)
    np.testing.assert_allclose(Pose.stack([a, b]).apply(points)[1], b.apply(points))


@given(seeds, st.sampled_from([0, 1e-9, 37, 180 - 1e-9, 180]), st.sampled_from(["xyzw", "wxyz"]))
def test_quaternions_and_matrices_round_trip(random, angle, order):
    pose = Pose.from_axis_angle(random.normal(size=3), angle, (1, 2, 3))
    again = Pose.from_quaternion(pose.as_quaternion(order=order), pose.t, order=order)
    np.testing.assert_allclose(again.as_matrix(), pose.as_matrix(), atol=1e-12)
    np.testing.assert_array_equal(Pose.from_matrix(pose.as_matrix()[:3]).R, pose.R)


def test_a_quarter_turn_about_z_takes_x_to_y():
    pose = Pose.from_quaternion((0, 0, 1, 1), (0, 0, 0), order="xyzw")
    np.testing.assert_allclose(pose.apply((1, 0, 0)), (0, 1, 0), atol=1e-12)
    np.testing.assert_allclose(pose.R, Pose.from_axis_angle((0, 0, 2), 90).R, atol=1e-12)
    np.testing.assert_allclose(pose.as_quaternion(order="wxyz"), np.array([1, 0, 0, 1]) / 2**0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pose(np.eye(3), (0, np.nan, 0)), "t holds nan"),
        (lambda: Pose(np.eye(4), (0, 0, 0)), r"R has shape \(4, 4\)"),
        (lambda: Pose.from_matrix(Pose(np.eye(3), (1, 2, 3)).as_matrix().T), "transposed"),
        (lambda: Pose.from_quaternion((0, 0, 0, 0), (0, 0, 0), order="xyzw"), "zero"),
        (lambda: Pose(-np.eye(3), (0, 0, 0)).as_quaternion(order="xyzw"), "not a rotation"),
        (lambda: Camera(CAMERA.K.T, 160, 120), "row by row"),
        (lambda: Camera(CAMERA.K, 10**6, 10**6), "image size"),
        (lambda: Mesh(np.eye(3), [[0, 1, 3]]), "there are 3 vertices"),
        (lambda: Mesh(np.eye(3), []), "point cloud"),
        (lambda: Symmetries([np.diag([-1, 1, 1, 1])]), "not a rotation"),
        (lambda: Symmetries(continuous=[((0, 0, 0), (0, 0, 0))]), "zero"),
    ],
)
def test_bad_geometry_is_named(make, message):
    with pytest.raises(SixdofError, match=message):
        make()


def test_meshes_and_poses_stay_read_only_through_pickling():
    mesh, pose = pickle.loads(pickle.dumps((box(), Pose.identity())))
    assert not (
        mesh.faces.flags.writeable or mesh.vertices.flags.writeable or pose.R.flags.writeable
    )


def test_backprojection_inverts_projection():
    camera = Camera([[200, 3, 80], [0, 210, 60], [0, 0, 1]], 160, 120)
    point = camera.backproject(np.full((120, 160), 500.0))[17, 33]
    np.testing.assert_allclose([*camera.project(point), point[2]], (33, 17, 500))


@given(seeds, st.booleans(), st.sampled_from([(1, 1, 1), (1, 1, 0), (9, 1, 0.1)]))
def test_diameter_is_the_largest_vertex_distance(random, round_, stretch):
    points = random.normal(size=(300, 3))
    if round_:
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = points * stretch + 1000
    assert Mesh(points, [[0, 1, 2]]).diameter_mm == pytest.approx(pdist(points).max(), rel=1e-9)
    with patch.object(diameter, "_FEW_POINTS", 0), patch.object(diameter, "_LARGEST_CLUSTER", 8):
        by_clusters = Mesh(np.tile(points, (2, 1)), [[0, 1, 2]]).diameter_mm
    assert by_clusters == pytest.approx(pdist(points).max(), rel=1e-12)


def test_symmetry_set_is_every_discrete_move_under_315_turns():
    flip, on_axis = Pose.from_axis_angle((1, 0, 0), 180), (5, 0, 0)
    poses = Symmetries([flip], [((0, 0, 3), on_axis)]).poses
    assert len(poses) == 630
    np.testing.assert_array_equal(poses[0].as_matrix(), np.eye(4))
    np.testing.assert_allclose(poses.apply(on_axis), np.tile(on_axis, (630, 1)), atol=1e-12)
    np.testing.assert_allclose(poses[316].as_matrix(), (poses[1] @ flip).as_matrix())
