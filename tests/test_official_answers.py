"""Agreement with what the official tools give on real submissions."""

import csv
import json
import shutil

import numpy as np
import pytest

import sixdof

pytestmark = pytest.mark.filterwarnings("ignore::sixdof.errors.SixdofWarning")


@pytest.fixture(scope="module")
def expected(data):
    return json.loads((data / "expected/scores.json").read_text())


@pytest.mark.parametrize(
    "name", ["megapose_lmo-test.csv", "megapose_tless-test.csv", "vidal_tless-test.csv"]
)
def test_localization_scores(cli, data, expected, name):
    scores = cli("eval", data / "results" / name, "--dataset", data / "replay", "--json").json
    for key, value in expected[name]["localization"].items():
        assert scores[key] == pytest.approx(
            value, abs=2e-4 if key.endswith(("vsd", "recall")) else 1e-9
        )


def test_all_of_lmo_scores_the_same_on_one_thread_and_on_many(data):
    one, many = (
        sixdof.Scorer(data / "replay/lmo", threads=threads).score(
            data / "results/megapose_lmo-test.csv"
        )
        for threads in (1, 8)
    )
    assert (one, one.targets) == (many, 1445)


@pytest.mark.parametrize("name", ["lmo", "tless"])
def test_pair_errors(data, name):
    errors = sixdof.Scorer(data / "replay" / name).errors(
        data / f"results/megapose_{name}-test.csv"
    )
    with (data / f"expected/megapose_{name}-test_errors.csv").open() as file:
        names, *lines = csv.reader(file)
    rows = {tuple(map(int, row[:5])): row[5:] for row in lines}
    ours = np.array([errors[name] for name in names]).T
    official = np.array([rows[tuple(row[:5])] for row in ours], float)
    assert len(official) > 0.9 * len(rows)  # Theirs also has the instances that cannot be matched.
    np.testing.assert_allclose(ours[:, 5:7], official[:, :2], rtol=1e-8)
    assert np.abs(ours[:, 7:] - official[:, 2:]).mean() < 1e-4


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("megapose_lmo-test.csv", "detection"),
        ("megapose_tless-test.csv", "detection"),
        ("maskrcnn_lmo-test.json", "bbox"),
        ("maskrcnn_lmo-test.json", "segm"),
    ],
)
def test_average_precisions(cli, data, expected, tmp_path, name, task):
    options = ["--dataset", data / "replay", "--task", task, "--eval-path", tmp_path]
    assert cli("eval", data / "results" / name, *options).status == 0
    (written,) = tmp_path.glob("*/scores_*.json")
    assert json.loads(written.read_text()) == pytest.approx(expected[name][task], abs=1e-6)


def test_derived_coco_ground_truth(data, expected, tmp_path):
    root = tmp_path / "lmo"
    shutil.copytree(
        data / "replay/lmo", root, ignore=shutil.ignore_patterns("*coco*", "*gt_info*", "rgb")
    )
    scorer = sixdof.CocoScorer(root)
    for kind, official in expected["maskrcnn_lmo-test.json"].items():
        assert scorer.score(data / "results/maskrcnn_lmo-test.json", kind).ap == pytest.approx(
            official["AP"], abs=2e-4
        )


@pytest.mark.parametrize(
    ("source", "answers", "tolerance"),
    [("scoring/inputs.json", "expected", 1e-6), ("results_spd", "real_expected", 0.0111)],
)
def test_nocs(data, source, answers, tolerance):
    """The real results' scores tie, and the published code breaks ties by chance."""
    official = json.loads((data / f"nocs/scoring/{answers}.json").read_text())
    scores = sixdof.score_nocs(data / "nocs" / source, dense=True)
    usual = sixdof.score_nocs(data / "nocs" / source)
    for variant, metrics in official["ap"].items():
        for metric, by_class in metrics.items():
            ours = usual.ap[variant][metric]
            assert ours["mean"] == pytest.approx(by_class["mean"], abs=tolerance)
            assert tolerance > 1e-6 or ours == pytest.approx(by_class, abs=tolerance)
    curve = [scores.ap["nocs"][f"iou{k}"]["mean"] for k in range(101)]
    assert curve == pytest.approx(official["nocs_mean_iou_ap_curve"], abs=tolerance)

    ours = sixdof.score_nocs(data / "nocs" / source, symmetric=[], class_names="abcdef").pairs
    row_of = {
        key: k
        for k, key in enumerate(
            zip(ours["image"], ours["pred_index"], ours["gt_index"], strict=True)
        )
    }
    for pair in official["pairs"]:
        k = row_of[pair["image_index"], pair["pred_index"], pair["gt_index"]]
        assert ours["iou_exact"][k] == pytest.approx(pair["iou_oriented_no_symmetry"], abs=1e-6)
        for name, key in (
            ("iou_nocs", "iou_nocs"),
            ("iou_catre", "iou_catre"),
            ("degrees", "rot_deg"),
        ):
            assert usual.pairs[name][k] == pytest.approx(pair[key], abs=1e-4)


@pytest.mark.parametrize(
    "name", ["real/lm", "real/lmo", "real/icbin", "real/ycbv", "replay/lmo", "replay/tless"]
)
def test_ground_truth_scores_one(data, name):
    dataset, rows = sixdof.Dataset(data / name), []
    for scene_id in dataset.scene_ids:
        scene = dataset.scene(scene_id)
        for im_id in scene.im_ids:
            obj_ids, poses = scene.annotations(im_id)
            instances = zip(obj_ids, scene.visible_fractions(im_id, len(poses)), poses, strict=True)
            rows += [sixdof.Estimate(scene_id, im_id, *instance) for instance in instances]
    assert sixdof.score(rows, dataset).ar == 1
