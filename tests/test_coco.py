import gzip
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from support import cubes, seeds, shift

import sixdof
from sixdof import CocoScorer, SixdofError, SixdofWarning
from sixdof.evaluate.overlap import mask_ious
from sixdof.formats.rle import decode_runs, encode_runs, parse_runs


def block(x, y, width, height):
    mask = np.zeros((120, 160), bool)
    mask[y : y + height, x : x + width] = True
    return mask


def shape(box, visible=None):
    runs = encode_runs(block(*(visible or box)))
    return {
        "image_id": 0,
        "category_id": 1,
        "bbox": box,
        "segmentation": {"counts": runs, "size": [120, 160]},
    }


def detection(box, score=1.0, **changes):
    return shape(box) | {"scene_id": 0, "score": score} | changes


BIG, HALF, FAINT = [10, 10, 60, 40], [10, 10, 30, 40], [100, 80, 20, 20]


@pytest.fixture
def root(tmp_path):
    """A half-hidden instance, and one that is 5% visible."""
    root = cubes(tmp_path / "cubes", [shift(z=400)], [1])
    annotations = [shape(BIG, HALF) | {"area": 1200}, shape(FAINT) | {"area": 400, "ignore": True}]
    content = {"images": [{"id": 0, "width": 160, "height": 120}], "annotations": annotations}
    (root / "test/000000/scene_gt_coco.json").write_text(json.dumps(content))
    return root


def test_ignored_ground_truth_is_not_missed_and_absorbs_one_detection(root):
    scorer = CocoScorer(root)
    assert scorer.score([detection(HALF)]).ap == 1
    assert scorer.score([detection(FAINT, 3), detection(HALF)]).ap == 1
    assert scorer.score([detection(FAINT, 3), detection(FAINT, 2), detection(HALF)]).ap == 0.5


def test_a_derived_instance_that_barely_shows_may_be_missed(tmp_path):
    root = cubes(tmp_path / "cubes", [shift(0, 0, 300), shift(15.5, 0, 480)])
    shutil.rmtree(root / "test/000000/depth")
    sixdof.annotate_dataset(root, image_size=(160, 120))
    _, behind = json.loads((root / "test/000000/scene_gt_info.json").read_text())["0"]
    front, _ = json.loads((root / "test/000000/scene_gt_coco.json").read_text())["annotations"]
    assert 0 < behind["visib_fract"] < 0.1
    found = [front | {"scene_id": 0, "score": 1}]
    assert [CocoScorer(root).score(found, kind).ap for kind in ("bbox", "segm")] == [1, 1]


def test_amodal_and_modal_boxes_and_size_classes(root):
    amodal = CocoScorer(root).score([detection(HALF)], "bbox").metrics
    assert (amodal["AP50"], amodal["AP75"], amodal["AP"]) == (1, 0, 0.1)  # An IoU of exactly 0.5.
    assert (amodal["AP_small"], amodal["AP_medium"], amodal["AP_large"]) == (-1, 0.1, -1)
    assert CocoScorer(root, modal=True).score([detection(HALF)], "bbox").ap == 1


def test_packed_files_and_official_names(cli, root, tmp_path):
    path = tmp_path / "m_cubes-test.json.gz"
    path.write_bytes(gzip.compress(json.dumps([detection(HALF, time=2)]).encode()))
    options = ["--dataset", root, "--task", "bbox", "--bbox-type", "modal", "--eval-path", tmp_path]
    assert "COCO modal boxes" in cli("eval", path, *options).out
    written = json.loads((tmp_path / "m_cubes-test/scores_bop22_coco_bbox_modal.json").read_text())
    assert (len(written), written["AP"], written["average_time_per_image"]) == (13, 1, 2)
    assert "pass --task bbox or segm" in cli("eval", path, "--dataset", root).error
    path.write_bytes(gzip.compress(b" " * 10**8))
    assert "unpacks to over" in cli("eval", path, *options).error


def test_the_string_form_of_run_lengths():
    """The string is what pycocotools gives for this mask."""
    assert parse_runs("j<X1`205kNiPb0", 120, 160).tolist() == encode_runs(
        block(3, 50, 2, 40) | block(5, 55, 1, 3)
    )


@given(seeds)
def test_run_lengths_round_trip_and_give_the_iou(random):
    a, b = masks = random.random((2, 7, 5)) < random.random((2, 1, 1))
    runs = [parse_runs(encode_runs(mask), 7, 5) for mask in masks]
    np.testing.assert_array_equal(decode_runs(runs[0], 7, 5), a)
    ious, areas = mask_ious(runs, np.array([[0, 1]]))
    assert (ious[0], *areas) == ((a & b).sum() / max((a | b).sum(), 1), a.sum(), b.sum())


def test_degenerate_detections_have_a_defined_result(root):
    scorer = CocoScorer(root)
    assert scorer.score([detection([10, 10, 0, 0], 2), detection(BIG)], "bbox").ap == 0.5
    assert scorer.score([detection(HALF, 2, category_id=9), detection(HALF)]).ap == 1
    with pytest.warns(SixdofWarning, match="no entry has a segm"):
        assert scorer.score([detection(HALF, segmentation={})]).ap == -1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bbox": [1, 2, -3, 4]}, "expected x, y, width and height"),
        ({"score": float("nan")}, r"\[0\].score"),
        ({"segmentation": {"counts": [5, 5], "size": [120, 160]}}, "entry 0: .*do not add up"),
        ({"segmentation": {"counts": "é", "size": [120, 160]}}, "entry 0: .*not a COCO"),
        ({"segmentation": {"counts": [4], "size": [2, 2]}}, r"entry 0: .*size \[2, 2\]"),
        ({"segmentation": [[1, 1, 5, 1, 5, 5]]}, "polygon"),
    ],
)
def test_bad_detections_are_named(root, changes, message):
    with pytest.raises(SixdofError, match=message):
        CocoScorer(root).score([detection(HALF) | changes])


def test_missing_ground_truth_is_derived_and_matches_the_estimators_output(dataset):
    found = sixdof.estimate_dataset(dataset, coco=True).coco
    for kind in ("bbox", "segm"):
        scores = CocoScorer(dataset).score(found, kind)
        assert scores.metrics["AP75"] == 1
        assert "renders of the annotated poses" in scores.notes[0]


def test_a_data_sets_own_masks_come_before_renders(tmp_path):
    root = cubes(tmp_path / "cubes", [shift(z=400)], [1])
    sixdof.write_image(
        root / "test/000000/mask_visib/000000_000000.png", block(*HALF).astype(np.uint8) * 255
    )
    assert CocoScorer(root).score([detection(HALF)]).ap == 1
