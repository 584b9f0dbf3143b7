import numpy as np
import pytest
from hypothesis import given
from scipy.spatial.transform import Rotation
from support import random_pose, seeds

import sixdof
from sixdof import (
    RegistrationError,
    SixdofError,
    fit_anisotropic,
    fit_ransac,
    fit_umeyama,
    register,
)
from sixdof.datasets.parts import bracket
from sixdof.geometry.remesh import scattered

MESH = bracket(200, 140, 50, 60).mesh
SURFACE = scattered(MESH.vertices[MESH.faces], 5000)
SOLVERS = [register, fit_ransac, fit_umeyama, fit_anisotropic]


def problem(random, count=200, wrong=0.0, scale=1.0, noise=0.0):
    source, pose = SURFACE[random.choice(len(SURFACE), count, replace=False)], random_pose(random)
    matched, bad = source.copy(), round(wrong * count)
    matched[:bad] = SURFACE[random.integers(len(SURFACE), size=bad)]
    return source, pose.apply(matched * scale) + random.normal(0, noise, source.shape), pose


def degrees(found, pose):
    return sixdof.rotation_error(found.pose, pose)


@pytest.mark.parametrize("solver", SOLVERS)
@given(random=seeds)
def test_exact_correspondences_give_the_exact_similarity(solver, random):
    scale = np.exp(random.uniform(-5, 5))
    source, target, pose = problem(random, random.integers(6, 60), scale=scale)
    found = solver(source, target, 1e-3 * scale)
    np.testing.assert_allclose(found.R, pose.R, atol=1e-6)
    np.testing.assert_allclose(found.t, pose.t, atol=1e-3 * scale)
    np.testing.assert_allclose(found.s, scale, rtol=1e-6)
    assert found.inliers.all()


@given(random=seeds)
def test_umeyama_is_the_weighted_least_squares_fit(random):
    source, target, _ = problem(random, 40, scale=1.7, noise=8)
    w = random.uniform(0, 1, 40)
    p, q = (x - np.average(x, 0, w) for x in (source, target))
    R = Rotation.align_vectors(q, p, w)[0].as_matrix()
    found = fit_umeyama(source, target, weights=w)
    np.testing.assert_allclose(found.R, R, atol=1e-9)
    assert found.s == pytest.approx((w @ (q * (p @ R.T)).sum(1)) / (w @ (p * p).sum(1)))
    assert fit_umeyama(source, target, scale=False).s == 1


@given(random=seeds)
def test_each_axis_gets_its_own_scale_among_outliers(random):
    scales = random.uniform(0.5, 2, 3)
    source, target, pose = problem(random, 300, 0.3, scales, 0.3)
    found = fit_anisotropic(source, target, 1.5)
    np.testing.assert_allclose(found.s, scales, rtol=0.01)
    assert degrees(found, pose) < 0.5


@pytest.mark.parametrize(
    ("solver", "wrong", "free"),
    [(register, 0.95, True), (register, 0.99, False), (fit_ransac, 0.9, True)],
)
def test_nearly_all_may_be_wrong(solver, wrong, free):
    random = np.random.default_rng(0)
    for _ in range(10):
        scale = random.uniform(0.5, 2) if free else 1
        source, target, pose = problem(random, 1000, wrong, scale, 1.0)
        found = solver(source, target, noise=4, scale=free)
        assert degrees(found, pose) < 2
        assert found.s == pytest.approx(scale, rel=0.02)
        assert found.inliers[round(1000 * wrong) :].mean() > 0.85


def test_matches_that_all_lead_to_one_point_do_not_shrink_the_object():
    source, target, pose = problem(np.random.default_rng(1), 400, noise=0.5)
    target[:340] = target[-1]
    assert degrees(register(source, target, 2), pose) < 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("count", [12, 100, 1000])
def test_all_wrong_correspondences_are_refused(solver, count):
    random = np.random.default_rng(count)
    for _ in range(4):
        with pytest.raises(RegistrationError, match="wrong"):
            solver(*problem(random, count, wrong=1)[:2], 4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_what_fixes_no_pose_is_named(solver):
    source, target, _ = problem(np.random.default_rng(2), 30)
    line = np.outer(np.arange(30), (1, 2, 3))
    holed = target.copy()
    holed[7, 1] = np.nan
    for arguments, message in [
        ((source[:2], target[:2]), "too few"),
        (([], []), "too few"),
        ((line, line + 5), "on a line"),
        ((source, np.zeros((30, 3))), "on a line"),
        ((source, holed), r"target\[7\] is NaN"),
    ]:
        with pytest.raises(RegistrationError, match=message):
            solver(*arguments, 1)
    assert solver(source, holed, 1, weights=np.arange(30) != 7).inliers.sum() == 29
    for arguments, message in [
        ((source, target[:9], 1), "shape"),
        ((source, target, 0), "positive"),
    ]:
        with pytest.raises(SixdofError, match=message):
            solver(*arguments)


@pytest.mark.parametrize("solver", [register, fit_umeyama])
def test_a_noisy_line_fixes_no_rotation(solver):
    random = np.random.default_rng(0)
    line = np.outer(np.arange(100), (1, 2, 3))
    with pytest.raises(RegistrationError, match="line"):
        solver(
            line + random.normal(0, 0.3, line.shape), line + random.normal(0, 0.3, line.shape), 2
        )


@pytest.mark.parametrize("solver", SOLVERS)
@given(random=seeds)
def test_a_mirror_image_never_gives_a_reflection(solver, random):
    source = random.normal(0, 50, (60, 3))
    found = solver(source, source * (1, 1, -1), 20, strict=False)
    assert not found.solved or (np.linalg.det(found.R) > 0.999 and np.min(found.s) > 0)


def test_a_batch_equals_its_problems_alone_and_marks_its_failures():
    random = np.random.default_rng(3)
    problems = [problem(random, 300, wrong, 1.3, 0.5) for wrong in (0.5, 1, 0.8)]
    sources, targets, _ = map(list, zip(*problems, strict=True))
    with pytest.raises(RegistrationError, match="problem 1"):
        register(sources, targets, 2)
    batch = register(sources, targets, 2, strict=False)
    assert batch.solved.tolist() == [True, False, True]
    assert np.isnan(batch.R[1]).all()
    alone = register(np.asfortranarray(sources[2]), targets[2], 2)
    assert (batch.R[2] == alone.R).all()
    assert (batch.inliers[2] == alone.inliers).all()


def test_clouds_of_any_layout_give_one_result_and_unusable_ones_an_error():
    source, target = problem(np.random.default_rng(0), 80, 0.3, noise=0.2)[:2]
    expected = register(source, target, 1).R
    for change in (np.float32, np.asfortranarray, np.ndarray.tolist, lambda x: x.repeat(2, 0)[::2]):
        np.testing.assert_allclose(
            register(change(source), change(target), 1).R, expected, atol=1e-4
        )
    for change in (lambda x: x * np.nan, lambda x: x[:0]):
        with pytest.raises(sixdof.RegistrationError):
            register(change(source), change(target), 1)


def test_many_threads_may_call_at_once():
    from sixdof.parallel import run_jobs

    problems = [problem(np.random.default_rng(k % 4), 80, k % 2, noise=0.2) for k in range(100)]
    found = run_jobs(lambda one: register(*one[:2], 1, strict=False), problems, 32)
    assert [bool(one.solved) for one in found] == [True, False] * 50
    assert len({one.R.tobytes() for one in found[::4]}) == 1


@pytest.mark.parametrize("noise", [3, 10])
def test_the_real_coordinate_map_is_registered_to_under_four_degrees(data, noise):
    frame = sixdof.NocsDataset(data / "nocs/dataset")[0]
    points, errors = frame.camera.backproject(frame.depth_mm), []
    for one, box, _ in sixdof.true_boxes(frame):
        seen = one.mask & (frame.depth_mm > 0)
        errors.append(degrees(register(frame.coordinates[seen], points[seen], noise), box.pose))
    assert np.mean(errors) < 4


@pytest.mark.parametrize("solver", [register, fit_ransac])
def test_repeats_and_chance_triples_are_no_evidence(solver):
    random = np.random.default_rng(4)
    for count, repeats in [(6, 1), (18, 1), (30, 2), (30, 5)]:
        for _ in range(8):
            points = random.uniform(-50, 50, (2, count, 3)).repeat(repeats, 1)
            assert not solver(
                *points + random.normal(0, 0.3, points.shape), 4, count < 10, strict=False
            ).solved
    source, target, pose = problem(random, 500, 0.8, noise=0.5)
    source[:200], target[:200] = 0, 0
    assert degrees(solver(source, target, 2), pose) < 1
    source, target, pose = problem(random, 6, 1 / 3, noise=1e-3)
    assert solver(source, target, 2).inliers.sum() == 4


@pytest.mark.parametrize("solver", [register, fit_ransac])
@given(random=seeds)
def test_weights_choose_between_two_instances(solver, random):
    (a, b, pose), (c, d, _) = problem(random, 100, noise=0.3), problem(random, 200, noise=0.3)
    found = solver(np.r_[c, a], np.r_[d, b], 2, weights=[1e-6] * 200 + [1] * 100)
    assert degrees(found, pose) < 1


def test_a_plane_has_no_three_scales_and_noise_is_in_the_targets_units():
    source = sixdof.Pose.from_axis_angle((1, 0, 0), 40).apply(SURFACE[:50] * (1, 1, 0))
    with pytest.raises(RegistrationError, match="plane"):
        fit_anisotropic(source, source * (1, 2, 3))
    with pytest.raises(RegistrationError, match="target's units"):
        register(source / 1000, source / 1000, 4)
