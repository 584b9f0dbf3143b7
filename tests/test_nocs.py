import json
import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial import ConvexHull, HalfspaceIntersection
from support import random_pose, seeds, shift

from sixdof import Pose, SixdofError, SixdofWarning, box_iou, score_nocs

BOTTLE, CAMERA, MUG = 1, 3, 6
HERE = shift(z=1)


def image(truth, predictions, size=(0.1, 0.1, 0.1), handle=1):
    """`truth` and `predictions` (by falling score) are lists of class and pose in metres."""
    entry = {
        "gt_handle_visibility": np.full(len(truth), handle),
        "pred_scores": -np.arange(len(predictions)),
    }
    for side, items in (("gt", truth), ("pred", predictions)):
        entry[f"{side}_class_ids"] = np.array([class_id for class_id, _ in items], np.int32)
        entry[f"{side}_RTs"] = Pose.stack([pose for _, pose in items]).as_matrix()
        entry[f"{side}_scales"] = np.tile(size, (len(items), 1))
    return entry


def half_space_iou(boxes):
    planes = np.array(
        [
            [*(s * axis), -s * axis @ pose.t - side / 2]
            for pose, size in boxes
            for axis, side in zip(pose.R.T, size, strict=True)
            for s in (1, -1)
        ]
    )
    ball = linprog(
        (0, 0, 0, -1), np.c_[planes[:, :3], np.ones(12)], -planes[:, 3], bounds=(None, None)
    ).x
    shared = (
        ConvexHull(HalfspaceIntersection(planes, ball[:3]).intersections).volume
        if ball[3] > 1e-6
        else 0
    )
    return shared / (sum(np.prod(size) for _, size in boxes) - shared)


@given(seeds, st.sampled_from([1, 15, 40]))
def test_box_iou_equals_the_half_space_intersection(random, spread):
    boxes = [(random_pose(random, spread=spread), random.uniform(10, 80, 3)) for _ in range(2)]
    assert box_iou(*boxes[0], *boxes[1]) == pytest.approx(half_space_iou(boxes), abs=1e-8)


@given(
    seeds, st.sampled_from([(0, 1), (1, 1 / 3), (2, 0), (1e-13, 1)]), st.sampled_from([0, 1e-9, 90])
)
def test_box_iou_with_shared_faces(random, case, angle):
    pose = random_pose(random)
    other = pose @ Pose.from_axis_angle((1, 0, 0), angle, (case[0], 0, 0))
    assert box_iou(pose, (2, 3, 3), other, (2, 3, 3)) == pytest.approx(case[1], abs=1e-5)


def test_disjoint_cubes_pass_the_published_iou_but_not_the_exact_one():
    scores = score_nocs([image([(CAMERA, HERE)], [(CAMERA, shift(0.12, 0, 1))])])
    assert (scores.pairs["iou_nocs"][0], scores.pairs["iou_exact"][0]) == pytest.approx(
        (0.82, 0), abs=0.005
    )
    assert [scores.ap[v]["iou75"]["mean"] for v in ("exact", "nocs", "catre_iou")] == [0, 1, 0]


def test_the_published_gate_hides_misses():
    ap = score_nocs([image([(CAMERA, HERE)], [(CAMERA, HERE)]), image([(CAMERA, HERE)], [])]).ap
    assert [ap[v]["5deg2cm"]["mean"] for v in ("exact", "nocs", "nocs_all_detections")] == [
        0.5,
        1,
        0.5,
    ]


@pytest.mark.parametrize(
    ("class_id", "handle", "expected"), [(BOTTLE, 1, 1), (MUG, 0, 1), (MUG, 1, 0), (CAMERA, 0, 0)]
)
def test_turns_about_y_count_only_where_they_show(class_id, handle, expected):
    spun = HERE @ Pose.from_axis_angle((0, 1, 0), 63)
    scores = score_nocs([image([(class_id, HERE)], [(class_id, spun)], (0.1, 0.2, 0.05), handle)])
    assert (scores.ap["exact"]["5deg2cm"]["mean"], scores.pairs["iou_exact"][0] > 1 - 1e-6) == (
        expected,
        expected,
    )


def test_an_exact_half_turn_is_wrong_not_nan():
    poses = [random_pose(np.random.default_rng(k), 1, 0.1) for k in range(100)]
    flip = Pose.from_axis_angle((1, 0, 0), 180)
    scores = score_nocs([image([(CAMERA, pose)], [(CAMERA, pose @ flip)]) for pose in poses])
    assert scores.ap["nocs"]["15deg15cm"]["mean"] == 0


def test_size_may_stand_in_the_matrix_or_beside_it():
    pose = random_pose(np.random.default_rng(0), 1, 0.1)
    entry = image([(CAMERA, pose)], [(CAMERA, pose)], (0.1, 0.2, 0.3))
    entry["pred_RTs"], entry["pred_scales"] = (
        entry["pred_RTs"] * (0.1, 0.2, 0.3, 1),
        np.ones((1, 3)),
    )
    exact = score_nocs([entry]).ap["exact"]
    assert exact["iou75"]["mean"] == exact["5deg2cm"]["mean"] == 1


def test_own_categories_and_a_class_without_ground_truth(cli, tmp_path):
    spun = HERE @ Pose.from_axis_angle((0, 1, 0), 40)
    entry = image([(1, HERE), (7, HERE)], [(1, spun), (7, spun), (2, HERE)])
    (tmp_path / "r.json").write_text(json.dumps([entry], default=np.ndarray.tolist))
    command = ["eval", tmp_path / "r.json", "--task", "nocs"]
    assert "outside 0 to 6; name your own with --classes" in cli(*command).error
    command += ["--classes", "a,b,c,d,e,f,pipe", "--symmetric", "Pipe", "--recall-at", "50deg,1mm"]
    exact = cli(*command, "--json").json["ap"]["exact"]
    assert [exact["5deg2cm"][name] for name in ("a", "b", "pipe", "mean")] == [0, None, 1, 0.5]
    assert exact["50deg0.1cm"]["mean"] == 1
    assert "No ground truth of b, c" in cli(*command).out


def test_class_ids_that_count_from_zero_are_named():
    with pytest.raises(SixdofError, match="ids count from 1"):
        score_nocs([image([(0, HERE), (1, HERE)], [])], class_names=["pipe", "valve"])


@pytest.mark.parametrize(
    ("key", "factor", "iou"),
    [("pred_scales", 0, 0), ("pred_RTs", (0, 0, 0, 1), 0), ("pred_RTs", (-1, 1, 1, 1), 1)],
)
def test_flat_and_mirrored_predictions_have_a_defined_result(key, factor, iou):
    entry = image([(BOTTLE, HERE)], [(BOTTLE, HERE)])
    with pytest.warns(SixdofWarning, match="1 of 1 predictions are flat or mirrored"):
        scores = score_nocs([entry | {key: entry[key] * factor}])
    assert scores.ap["exact"]["iou10"]["mean"] == iou
    assert scores.ap["exact"]["15deg15cm"]["mean"] == (key == "pred_scales")
    assert not any(np.isnan(column).any() for column in scores.pairs.values())


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("pred_RTs", lambda x: x * np.nan, "pred_RTs holds NaN"),
        ("pred_RTs", lambda x: x.swapaxes(1, 2), "0 0 0 1"),
        ("pred_RTs", lambda x: shift(z=1000).as_matrix()[None], "millimetres"),
        ("pred_scores", lambda x: [1, 2], r"shape \(2,\), expected \(1,\)"),
        ("gt_scales", lambda x: x * 0, "a true box is flat"),
    ],
)
def test_bad_entries_are_named(key, change, message):
    entry = image([(BOTTLE, HERE)], [(BOTTLE, HERE)])
    with pytest.raises(SixdofError, match=f"image 0: .*{message}"):
        score_nocs([entry | {key: change(entry[key])}])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_any_protocol_and_a_folder_of_them(tmp_path, protocol):
    entries = [image([(MUG, HERE)], [(MUG, shift(0.03 * k, 0, 1))] * k) for k in range(3)]
    entries[1] |= {
        "pred_scores": [np.float32(0.5)],
        "path": np.array(["a"]),
        "masks": np.array([None]),
    }
    entries[2] |= {
        "pred_RTs": np.asfortranarray(entries[2]["pred_RTs"]),
        "gt_scales": np.full((1, 3), 0.1, ">f8"),
    }
    (tmp_path / "all.pkl").write_bytes(pickle.dumps(entries, protocol))
    for k, entry in enumerate(entries):
        (tmp_path / f"results_{k}.pkl").write_bytes(pickle.dumps(entry, protocol))
    assert score_nocs(tmp_path) == score_nocs(tmp_path / "all.pkl") == score_nocs(entries)


def test_pickles_may_share_their_parts(tmp_path):
    entries = [image([(MUG, HERE)], [(MUG, HERE)])] * 50
    (tmp_path / "all.pkl").write_bytes(pickle.dumps(entries))
    assert score_nocs(tmp_path / "all.pkl") == score_nocs(entries)


def test_a_pickle_never_runs_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for value in (MakesAFolder(), np.array([MakesAFolder()])):
        (tmp_path / "r.pkl").write_bytes(pickle.dumps({"pred_scores": value}))
        with pytest.raises(SixdofError, match=r"r\.pkl: .*mkdir, which could run code"):
            score_nocs(tmp_path / "r.pkl")
    assert not (tmp_path / "ran").exists()


def test_damaged_and_self_repeating_pickles_are_refused(tmp_path):
    nested = [0]
    for _ in range(60):
        nested = [nested, nested]
    for content in (pickle.dumps(image([], []))[:-20], pickle.dumps({"gt_class_ids": nested})):
        (tmp_path / "r.pkl").write_bytes(content)
        with pytest.raises(SixdofError, match=r"r\.pkl: "):
            score_nocs(tmp_path / "r.pkl")
