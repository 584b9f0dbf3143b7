import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support import CAMERA, box, random_pose, seeds, shift

import sixdof
from sixdof import Mesh, Model, Pose, SixdofError, Symmetries, mspd, mssd, render_depth, vsd
from sixdof.datasets.protocol import FRACTIONS
from sixdof.evaluate.matching import match, pair_up
from sixdof.evaluate.precision import RECALLS_101, average_precision


def near(pose, random, size):
    return pose @ Pose.from_axis_angle(random.normal(size=3), size * 3, random.normal(0, size, 3))


@given(seeds, st.sampled_from([0.1, 5, 50]), st.booleans())
def test_mssd_and_mspd_equal_the_plain_formula(random, size, continuous):
    axes = [(random.normal(size=3), random.normal(size=3))] * continuous
    symmetries = Symmetries([random_pose(random, 0, 2)], axes)
    model = Model(Mesh(random.normal(0, 20, (50, 3)), [(0, 1, 2)]), symmetries)
    truth = random_pose(random)
    estimate = near(truth @ symmetries.poses[-1], random, size)
    a, b = (
        estimate.apply(model.mesh.vertices),
        (truth @ symmetries.poses).apply(model.mesh.vertices),
    )
    in_image = CAMERA.project(b.reshape(-1, 3)).reshape(len(b), -1, 2) - CAMERA.project(a)
    assert mssd(estimate, truth, model, shortcut=False) == pytest.approx(
        np.linalg.norm(a - b, axis=2).max(axis=1).min()
    )
    assert mspd(estimate, truth, model, CAMERA) == pytest.approx(
        np.linalg.norm(in_image, axis=2).max(axis=1).min()
    )


@given(seeds, st.sampled_from([0.5, 3, 12]))
def test_vsd_equals_the_plain_formula(random, size):
    mesh, truth = box(60, 40, 30), random_pose(random)
    estimate = near(truth, random, size)
    measured = render_depth(mesh, truth, CAMERA) + random.choice([0, -10, -40], (120, 160))
    measured = measured.clip(0) * (random.random(measured.shape) > 0.1)
    E, G, T = (
        np.linalg.norm(CAMERA.backproject(depth), axis=2)
        for depth in (*render_depth(mesh, [estimate, truth], CAMERA), measured)
    )
    V_g, V_e = ((X > 0) & ((X - T <= 15) | (T == 0)) for X in (G, E))
    V_e |= V_g & (E > 0)
    gaps, union = np.abs(G - E)[V_g & V_e] / mesh.diameter_mm, (V_g | V_e).sum()
    expected = [1 - (gaps < tau).sum() / max(union, 1) for tau in FRACTIONS]
    np.testing.assert_allclose(vsd(estimate, truth, mesh, CAMERA, measured), expected, atol=2e-3)


@given(angle=st.floats(0, 360))
def test_a_spun_round_part_stays_within_half_a_step(models, angle):
    truth = Pose.from_axis_angle((1, 0, 0), 130, (0, 0, 400))
    assert mssd(truth, truth, models[2]) == 0
    assert (
        mssd(truth @ Pose.from_axis_angle((0, 0, 1), angle), truth, models[2])
        <= 36 * np.pi / 315 + 1e-9
    )


def test_shortcuts_are_about_the_centre_of_an_off_centre_mesh():
    far = np.array([900.0, 0, 0])
    half_turn = shift(*far) @ Pose.from_axis_angle((0, 0, 1), 180) @ shift(*-far)
    model = Model(Mesh(box().vertices + far, box().faces), Symmetries([half_turn]))
    truth = shift(-900, 0, 300)
    assert mssd(truth @ half_turn, truth, model) < 1e-9
    assert not vsd(
        truth @ half_turn, truth, model, CAMERA, render_depth(model.mesh, truth, CAMERA)
    ).any()


def test_mssd_is_infinite_a_diameter_away_unless_asked():
    assert mssd(shift(x=70), shift(), box()) == np.inf
    assert mssd(shift(x=70), shift(), box(), shortcut=False) == 70


def test_degenerate_poses_fail_every_threshold():
    truth, depth = shift(z=300), np.zeros((120, 160))
    for estimate in (shift(), shift(z=20), shift(z=-300), Pose(np.zeros((3, 3)), (0, 0, 0))):
        assert not mssd(estimate, truth, box()) < 35
        assert (vsd(estimate, truth, box(), CAMERA, depth) == 1).all()
    assert mspd(shift(z=20), truth, box(), CAMERA) == np.inf


def test_batches_broadcast_and_equal_single_pairs():
    random = np.random.default_rng(0)
    truth = random_pose(random)
    estimates = Pose.stack([near(truth, random, 3) for _ in range(600)])
    depth = render_depth(box(), truth, CAMERA)
    for error, extra in ((mssd, ()), (mspd, (CAMERA.K,)), (vsd, (CAMERA.K, depth))):
        batch = error(estimates.as_matrix(), truth, box(), *extra)
        np.testing.assert_array_equal(batch[431], error(estimates[431], truth, box(), *extra))
        np.testing.assert_array_equal(
            batch, error(estimates, [truth] * 600, box(), *extra, threads=1)
        )
        assert len(error([], truth, box(), *extra)) == 0
    with pytest.raises(SixdofError, match="600 estimates, but 2"):
        mssd(estimates, [truth, truth], box())


def test_matching_is_greedy_strict_and_afresh_for_each_threshold():
    pairs = pair_up(np.array([0, 0, 1]), np.array([0, 0, 2]))
    assert pairs.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    errors, limits = np.array([2.0, 2.0, 1.0, 3.0]), np.array([1.0, 2.0, 3.0, 4.0])
    assert match(pairs, errors, limits, 3).tolist() == [
        [-1, -1, -1],
        [-1, 0, -1],
        [0, -1, -1],
        [0, 1, -1],
    ]
    assert match(pairs, errors, limits[:1], 3, inclusive=True).tolist() == [[-1, 0, -1]]
    assert match(pairs, errors, limits[3:], 3, costs=-errors).tolist() == [[0, 1, -1]]
    assert (match(pairs, errors * np.nan, limits, 3) == -1).all()


@given(seeds, st.sampled_from([None, RECALLS_101]))
def test_average_precision_equals_the_plain_formula(random, recalls):
    outcome = random.integers(-1, 2, (1, 30)).astype(np.int8)
    ranking, targets = random.permutation(30), int((outcome == 1).sum() + random.integers(1, 9))
    hits = outcome[0, ranking][outcome[0, ranking] >= 0].cumsum()
    precision, recall = hits / np.arange(1, len(hits) + 1), hits / targets
    at = np.arange(1, targets + 1) / targets if recalls is None else recalls
    expected = np.mean([precision[recall >= r].max(initial=0) for r in at])
    assert average_precision(outcome, ranking, targets, recalls)[0] == pytest.approx(expected)


@given(
    seeds, st.sampled_from([3, 50, 1500]), st.sampled_from([0.1, 30]), st.sampled_from([1, -0.8])
)
def test_mean_distances_equal_the_plain_formulas(random, count, size, scale):
    mesh, truth = Mesh(random.normal(0, 20, (count, 3)), [(0, 1, 2)]), random_pose(random)
    estimate = near(truth, random, size) @ Pose(np.eye(3) * scale, (0, 0, 0))
    a, b = estimate.apply(mesh.vertices), truth.apply(mesh.vertices)
    in_image = np.linalg.norm(CAMERA.project(a) - CAMERA.project(b), axis=1)
    assert sixdof.add(estimate, truth, mesh) == pytest.approx(np.linalg.norm(a - b, axis=1).mean())
    assert sixdof.add_s(estimate, truth, mesh) == pytest.approx(cdist(b, a).min(axis=1).mean())
    assert sixdof.projection_error(estimate, truth, mesh, CAMERA) == pytest.approx(in_image.mean())


def test_rotation_and_translation_errors(models):
    truth = random_pose(np.random.default_rng(0))
    estimate = shift(3, 0, 4) @ truth @ Pose.from_axis_angle((0, 0, 1), 50)
    assert sixdof.translation_error(estimate, truth) == pytest.approx(5)
    assert sixdof.rotation_error(estimate, truth) == pytest.approx(50)
    assert sixdof.rotation_error(estimate, truth, models[5]) == pytest.approx(5)  # Eight teeth.
